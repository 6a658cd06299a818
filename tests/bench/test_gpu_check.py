import subprocess
import sys
from dataclasses import replace

import torch

from tests.conftest import ROOT
from voxwire.backends.voxcpm2.loading import assemble
from voxwire.bench.gpu_check import crowd_agreement_db
from voxwire.bench.random_model import random_networks, tokenize
from voxwire.settings import VoxCPM2Config

# torch's own dependencies stay.
WITH_TORCH_ALONE = """
import importlib.metadata, runpy, sys
kept = "voxwire torch numpy safetensors"
kept += " typing_extensions sympy mpmath networkx jinja2 markupsafe fsspec filelock setuptools"
for module, (package, *_) in importlib.metadata.packages_distributions().items():
    if package.lower() not in kept.split():
        sys.modules[module] = None
assert sys.modules["pydantic"] is None
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_it_runs_with_only_torch_numpy_and_safetensors():
    flags = ["--device=cpu", "--tiny", "--listeners=1", "--seconds=0.5", "--no-capacity"]
    command = [sys.executable, "-c", WITH_TORCH_ALONE, ROOT / "scripts" / "check_gpu.py", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Alone: first packet p50" in result.stdout
    assert result.stdout.endswith("Every check passed.\n")


def test_the_crowd_shows_attention_that_reads_another_streams_cache():
    config = VoxCPM2Config(context_positions=256)
    broken, plain = (
        assemble(random_networks("tiny", torch.device("cpu"), torch.float32, config), tokenize, config, 5, "")
        for _ in range(2)
    )
    attend = broken.networks.kernels.attend_cached
    broken.networks.kernels.attend_cached = lambda q, k, v, place: attend(
        q, k, v, replace(place, slots=place.slots.roll(1))
    )
    assert crowd_agreement_db(broken, plain) < 20
