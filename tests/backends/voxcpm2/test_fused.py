"""The fused kernels, as far as a machine without a GPU can show them."""

import os
import re
import subprocess
import sys
import sysconfig
from types import SimpleNamespace
from typing import get_args
from unittest import mock

import pytest
import torch

from tests import ROOT
from voxwire.backends.voxcpm2 import loading
from voxwire.backends.voxcpm2.fast_paths import FastPaths
from voxwire.backends.voxcpm2.kernels import Kernels
from voxwire.backends.voxcpm2.link import Link
from voxwire.backends.voxcpm2.passes import ReplayedPasses
from voxwire.backends.voxcpm2.slots import MAX_PIECE_POSITIONS, Slots
from voxwire.base.model_settings import FusionName, VoxCPM2Config
from voxwire.tools.bench.count_kernels import intercepting_launches
from voxwire.tools.bench.random_model import random_networks

if sys.platform != "linux":
    pytest.skip("Triton exists only for Linux", allow_module_level=True)

import triton
from triton.backends.compiler import GPUTarget

from voxwire.backends.voxcpm2.fusions import FUSIONS, Sampler

pytestmark = pytest.mark.computing(is_long=True)

# The most that one block may have, from the CUDA programming guide's table of compute capabilities.
SHARED_MEMORY_KB = {80: 163, 89: 99, 90: 227, 120: 99}


@pytest.fixture
def networks():
    return random_networks("tiny", torch.device("cpu"), torch.float32, VoxCPM2Config())


def test_each_operation_has_a_kernel_and_a_switch():
    assert tuple(FUSIONS) == get_args(FusionName)
    assert {fusion.plain for fusion in FUSIONS.values()} == set(vars(Kernels()).values())


@pytest.mark.parametrize("unfused", [[], ["add_norm", "vae_windows"]])
def test_on_cuda_every_kernel_is_on_unless_it_is_switched_off(networks, monkeypatch, unfused):
    """Whatever needs the device is a mock."""
    for name in ("Slots", "CudaLink", "cuda", "torch", "VoxCPM2Backend"):
        monkeypatch.setattr(loading, name, mock.MagicMock())
    monkeypatch.setattr(FastPaths, "fuse", fuse := mock.Mock())
    networks.device = torch.device("cuda")
    loading.assemble(networks, None, VoxCPM2Config(unfused=unfused, cuda_graphs=False), None, "")
    fuse.assert_called_once_with(networks, [name for name in FUSIONS if name not in unfused])


def test_in_the_interpreter_the_kernels_equal_the_plain_path_singly_and_in_the_model(tiny_checkpoint):
    command = [sys.executable, "-m", "tests.backends.voxcpm2.triton_checks", tiny_checkpoint]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
@torch.inference_mode()
def launches():
    """Those of the served passes and those of the check at start, at the published widths and in both precisions."""
    served, checked, meta = [], [], torch.device("meta")
    for dtype in (torch.bfloat16, torch.float32):
        networks = random_networks("shallow", meta, dtype, VoxCPM2Config())
        for fusion in FUSIONS.values():
            fusion.switch_on(networks.kernels)
            with intercepting_launches(checked.append):
                for sample in fusion.samples(Sampler(networks.architecture, meta, dtype)):
                    fusion.fused(*sample.arguments)
        passes = ReplayedPasses(Slots(networks, 1024, 8448), Link(meta), MAX_PIECE_POSITIONS, lambda run: run)
        with intercepting_launches(served.append):
            for bucket, recorded in passes.recorded.items():
                if bucket.rows in (1, 3, 8, 128):
                    recorded.eager()
    return served, checked


@pytest.mark.parametrize("chip", SHARED_MEMORY_KB)
def test_each_launch_compiles_within_the_chips_limits_to_a_variant_that_was_checked_at_start(
    launches, chip, tmp_path, monkeypatch
):
    driver = SimpleNamespace(
        get_current_device=lambda: chip,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", chip, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    # Triton itself specialises each launch, by its integers and by its tensors' alignment.
    served, checked = (
        {launch.function.run(*launch.arguments, grid=launch.grid, warmup=True, **launch.options) for launch in each}
        for each in launches
    )
    assert not [kernel.name for kernel in served - checked]
    assert len({kernel.name for kernel in served}) == len(FUSIONS)
    assert max(max(launch.grid[1:], default=1) for launch in launches[0]) < 65536
    for kernel in checked:
        assert kernel.metadata.shared <= SHARED_MEMORY_KB[chip] * 1024, kernel.name
        assert "tf32" not in kernel.asm["ptx"], kernel.name
        assert ("mma" in kernel.asm["ptx"]) == ("attend" in kernel.name and "bf16" in kernel.asm["ttir"]), kernel.name
        (cubin := tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
        assert re.findall(r"STACK:(\d+)", usage) == ["0"], f"{kernel.name} spills registers: {usage}"


def stand_in(monkeypatch, **wrong):
    """Each kernel becomes its plain function, or a wrong one, so that the check itself can be tested anywhere."""
    for name, fusion in FUSIONS.items():
        fused = wrong.get(name, lambda *arguments, plain=fusion.plain: plain(*arguments))
        monkeypatch.setitem(FUSIONS, name, fusion._replace(fused=fused))


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("silu_product", lambda gate_up: 1.01 * Kernels().gate(gate_up)),
        ("solver_step", lambda *_: None),
        ("rope_cache", lambda qkv, rope, k, v, place: Kernels().rotate_and_store(qkv, rope, k, v.clone(), place)),
    ],
)
def test_a_wrong_kernel_is_reported_and_only_it_is_left_out(networks, monkeypatch, name, wrong):
    stand_in(monkeypatch, **{name: wrong})
    (fast_paths := FastPaths()).fuse(networks, FUSIONS)
    (warning,) = fast_paths.warnings
    assert warning.startswith(f"fused {name} FAILED")
    assert "matches the plain path to" in warning
    assert fast_paths.active == [f"fused {other}" for other in FUSIONS if other != name]
    assert set(vars(networks.kernels).values()) & set(vars(Kernels()).values()) == {FUSIONS[name].plain}


def test_compile_leaves_fused_kernels_in_place(networks, monkeypatch):
    stand_in(monkeypatch)
    monkeypatch.setattr(torch, "compile", lambda function, **_: lambda *inputs: function(*inputs))
    (fast_paths := FastPaths()).fuse(networks, [name for name in FUSIONS if name != "vae_windows"])
    before = dict(vars(networks.kernels))
    fast_paths.compile(networks)
    assert [name for name, used in vars(networks.kernels).items() if used is not before[name]] == ["windows"]
    assert fast_paths.summary() == ["7 fused kernels", "torch.compile"]


@pytest.mark.parametrize(
    ("lacking", "expected"),
    [
        ("compiler", "needs a C compiler (gcc or clang), which this machine lacks. On Debian or Ubuntu, run: apt-get"),
        ("named compiler", "CC names 'no-such-cc'"),
        ("headers", f"apt-get install python3.{sys.version_info.minor}-dev"),
        ("triton", "Triton is not installed"),
    ],
)
def test_one_warning_names_what_triton_lacks(networks, monkeypatch, tmp_path, lacking, expected):
    monkeypatch.setenv("CC", "no-such-cc" if lacking == "named compiler" else sys.executable)
    if lacking == "compiler":
        monkeypatch.delenv("CC")
        monkeypatch.setenv("PATH", str(tmp_path))
    if lacking != "headers":
        (tmp_path / "Python.h").touch()
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    if lacking == "triton":
        monkeypatch.setitem(sys.modules, "triton", None)
    (fast_paths := FastPaths()).fuse(networks, FUSIONS)  # No kernel can be launched on a CPU's tensors.
    (warning,) = fast_paths.warnings
    assert expected in warning
    assert networks.kernels == Kernels()
