"""The GPU's path, as far as a CPU can show it."""

import logging
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tests.backends.voxcpm2.crowd import CASES, alone, worst_agreement_db
from tests.backends.voxcpm2.tape import LateLink, capture
from tests.conftest import ROOT
from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options, Voice
from voxwire.backends.voxcpm2 import kernels
from voxwire.backends.voxcpm2.backend import VoxCPM2Backend
from voxwire.backends.voxcpm2.cuda import count_slots
from voxwire.backends.voxcpm2.fast_paths import FastPaths
from voxwire.backends.voxcpm2.passes import Bucket, ReplayedPasses
from voxwire.backends.voxcpm2.slots import Slots
from voxwire.backends.voxcpm2.tokenizer import TextTokenizer
from voxwire.errors import SetupError
from voxwire.settings import VoxCPM2Config
from voxwire.text.segments import Segment


@pytest.fixture
def replaying(load, tiny_checkpoint):
    @torch.inference_mode()
    def replaying(slots, capture=capture):
        runtime, fast_paths = load(slots, context_positions=256).runtime, FastPaths()
        link = LateLink(torch.device("cpu"))
        passes = fast_paths.record(runtime.slots, link, runtime.piece_positions, capture)
        tokenize, config = TextTokenizer(tiny_checkpoint).encode, VoxCPM2Config(context_positions=256)
        return VoxCPM2Backend(replace(runtime, passes=passes, link=link), tokenize, config, "", fast_paths), fast_paths

    return replaying


def test_recordings_replayed_on_padded_buckets_equal_the_eager_path_as_streams_come_and_go(
    load, replaying, monkeypatch
):
    backend, fast_paths = replaying(slots=7)
    assert (fast_paths.active, fast_paths.warnings) == (["CUDA graphs"], [])
    for name in ("prefill", "advance", "solve", "decode"):
        monkeypatch.setattr(backend.runtime.slots, name, None)
    worst_db, sizes = worst_agreement_db(backend, load(context_positions=256), seed=0)
    assert worst_db > 100
    assert 5 in sizes
    assert Bucket("solve", 5) not in backend.runtime.passes.recorded


def test_the_next_step_has_begun_when_a_patch_is_returned(replaying):
    backend, _ = replaying(slots=1)
    stream = backend.open(Segment("Sure"), backend.prepare_voice(Voice()), Options(0))
    backend.step([stream])
    assert backend.step([stream])[0].samples.size
    assert stream.position == len(stream.prompt.tokens) + 1


@pytest.mark.parametrize("bucket", [Bucket("prefill", 2, 16), *(Bucket(n, 2) for n in ("advance", "solve", "decode"))])
@torch.inference_mode()
def test_each_pass_traces_as_one_graph(load, bucket):
    """The tracer raises if a value is read on the host."""
    runtime = load(2, context_positions=128).runtime
    eager = ReplayedPasses(runtime.slots, runtime.link, 16, lambda run: run).recorded[bucket].eager
    operations = [str(node.target) for node in make_fx(eager)().graph.nodes]
    assert any("linear" in operation for operation in operations)
    assert any("index_put" in operation for operation in operations)


def stale_inputs(run):
    """A recording that reads copies, and so never sees new inputs."""
    return capture(partial(run.func, *(x.clone() if isinstance(x, torch.Tensor) else x for x in run.args)))


def one_dead_graph(run):
    return (lambda: None) if run.func.__name__ == "solve" and len(run.args[0]) == 1 else capture(run)


@pytest.mark.parametrize(
    ("broken", "cause"), [(stale_inputs, "matches the plain path to"), (one_dead_graph, "solve of 1×1 matches")]
)
def test_a_wrong_graph_is_reported_and_the_model_runs_eagerly(load, replaying, caplog, broken, cause):
    backend, fast_paths = replaying(slots=2, capture=broken)
    (warning,) = fast_paths.warnings
    assert warning.startswith("CUDA graphs FAILED, so the model runs eagerly")
    assert cause in warning
    assert [(r.levelno, r.message) for r in caplog.records] == [(logging.ERROR, warning)]
    assert agreement_db(alone(load(), CASES[0]), alone(backend, CASES[0])) > 100


def test_a_pass_that_waits_for_the_host_fails_its_capture(replaying, monkeypatch):
    monkeypatch.setattr(Slots, "solve", lambda _, slots: int(slots[0]))
    assert "not permitted while capturing" in replaying(slots=1)[1].warnings[0]


def test_compiled_kernels_give_the_same_audio(load, monkeypatch):
    # Inductor would take a minute to build its C++. What is ours is that each kernel compiles whole, for any shape.
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    backend = load(compile=True)
    assert "torch.compile" in backend.capabilities.description
    assert backend.networks.kernels.gate is not kernels.gate
    assert agreement_db(alone(load(), CASES[0]), alone(backend, CASES[0])) > 100


def test_a_compiler_that_is_wrong_is_reported_and_not_used(load, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda kernel, **_: lambda *inputs: -kernel(*inputs))
    backend = load(compile=True)
    assert backend.capabilities.warnings[0].startswith("torch.compile FAILED")
    assert backend.networks.kernels == kernels.Kernels()


@pytest.mark.parametrize(("check", "interpret"), [("agrees", "1"), ("compiles", "0")])
@pytest.mark.skipif(sys.platform != "linux", reason="Triton exists only for Linux")
def test_fused_attention(tiny_checkpoint, tmp_path, check, interpret):
    """Triton decides at import whether it interprets, so each check has its own process."""
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.backends.voxcpm2.triton_checks", check, tiny_checkpoint]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_slots_fill_their_share_of_the_free_memory():
    half, most = (count_slots(20 << 30, 66 << 20, share, None) for share in (0.5, 0.8))
    assert (half, most) == (101, 169)
    assert count_slots(20 << 30, 66 << 20, 0.1, wanted=200) == 200
    with pytest.raises(SetupError, match=r"room for 215 slots of 94 MB: lower engine\.slots"):
        count_slots(20 << 30, 66 << 20, 0.8, wanted=300)
    with pytest.raises(SetupError, match=r"room for 0 slots .* raise voxcpm2\.memory_share"):
        count_slots(1 << 30, 66 << 20, 0.8, None)
