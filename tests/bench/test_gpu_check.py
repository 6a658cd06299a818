import json
import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from pytest import approx

from tests import ROOT
from voxwire.backends.voxcpm2.loading import assemble
from voxwire.base.model_settings import VoxCPM2Config
from voxwire.tools.bench.callers import Callers, Script
from voxwire.tools.bench.engine_server import EngineServer
from voxwire.tools.bench.random_model import random_networks, tokenize
from voxwire.tools.gpu_check import passes
from voxwire.tools.gpu_check.loads import Loads, measure_capacity, measure_first_packet, measure_new_voices
from voxwire.tools.gpu_check.parity import MIN_AGREEMENT_DB, crowd_agreement_db
from voxwire.tools.gpu_check.runner import Finding, Report, Stage, run_stages
from voxwire.tools.simulation.device import Device, StepCosts

pytestmark = pytest.mark.computing

# torch's own dependencies stay. Each stage is a fork of this process, and so lacks the same packages.
WITH_TORCH_ALONE = """
import importlib.metadata, runpy, sys
kept = "voxwire torch triton numpy safetensors"
kept += " typing_extensions sympy mpmath networkx jinja2 markupsafe fsspec filelock setuptools"
for module, (package, *_) in importlib.metadata.packages_distributions().items():
    if package.lower() not in kept.split():
        sys.modules[module] = None
assert sys.modules["pydantic"] is None
import voxwire.backends.voxcpm2.fusions  # Only a GPU would import the fused kernels.
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def check_gpu(*flags):
    command = [sys.executable, "-c", WITH_TORCH_ALONE, ROOT / "scripts" / "check_gpu.py", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def results_in(folder):
    lines = (folder / "results.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


def test_every_stage_runs_with_only_torch_triton_numpy_and_safetensors(tmp_path):
    released = ["--device=cpu", "--tiny", "--listeners=1", "--seconds=0.1"]
    result = check_gpu("--all", "--budget=540", "--out", tmp_path, "--rate=1", *released)
    assert result.returncode == 0, result.stdout + result.stderr + (tmp_path / "log.txt").read_text()
    assert "Alone: first packet p50" in result.stdout
    assert result.stdout.endswith("Every check passed.\n")
    assert result.stdout == (tmp_path / "summary.txt").read_text()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["log.txt", "results.jsonl", "summary.txt"]

    def figures(name):
        return [row[name] for row in results_in(tmp_path) if name in row]

    assert len(figures("took_s")) == 8
    exact_db, rounded_db = figures("agreement_db")
    assert float(exact_db) > 80 > rounded_db
    assert {"prefill", "solve", "decode", "advance"} <= figures("passes_ms")[0].keys()
    assert "encode" in figures("voice_passes_ms")[0]
    assert all(figures("kernels"))
    assert {"all on", "add_norm off", "graphs off"} <= set(figures("switch"))
    (first_sound_ms,) = figures("first_sound_p50_ms_by_silent_patches")
    assert [math.isfinite(first_sound_ms[patches]) for patches in "012"] == [True] * 3


def test_a_missing_device_ends_it_at_the_first_stage(tmp_path):
    result = check_gpu("--device=cuda:99", "--compile", "--no-capacity", "--out", tmp_path)
    assert result.returncode == 1
    assert "FAILED: the device cuda:99" in result.stdout
    assert {row["stage"] for row in results_in(tmp_path)} == {"machine"}


def hangs(deadline_s):
    yield Finding("before the hang", {"never_s": math.inf})
    time.sleep(600)


def freezes(deadline_s):
    os.kill(os.getpid(), signal.SIGSTOP)
    yield Finding("never")


def floods_and_crashes(deadline_s):
    os.write(2, b"first words" + b"." * (20 << 20) + b"last words")
    os.kill(os.getpid(), signal.SIGKILL)
    yield Finding("never")


def raises(deadline_s):
    yield Finding(str(1 / 0))


def works(deadline_s):
    yield Finding("done", {"left_s": deadline_s - time.monotonic(), "pid": os.getpid()})


def test_a_stage_that_hangs_or_crashes_costs_only_its_share(tmp_path):
    weights = {hangs: 1, freezes: 0.5, floods_and_crashes: 30, raises: 30, works: 38.5}
    report = Report(tmp_path)
    run_stages([Stage(run.__name__, weight, run) for run, weight in weights.items()], time.monotonic() + 100, report)
    rows = [row for row in results_in(tmp_path) if "took_s" not in row]
    assert [(row["stage"], row["text"].partition(". ")[0]) for row in rows] == [
        ("hangs", "before the hang"),
        ("hangs", "it ran out of time"),
        ("freezes", "it ran out of time"),
        ("floods_and_crashes", "its process ended with the status -9"),
        ("raises", "ZeroDivisionError: division by zero"),
        ("works", "done"),
    ]
    assert list(report.failed_stages) == ["hangs", "freezes", "floods_and_crashes", "raises"]
    assert rows[-1]["left_s"] > 80  # It also gets what the others left unused.
    assert rows[-1]["pid"] != os.getpid()
    log = report.log.read_text()
    assert len(log) < 2 << 20
    assert all(words in log for words in ("in hangs", "first words", "last words", "in raises"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_crowd_shows_attention_that_reads_another_streams_cache(dtype):
    config = VoxCPM2Config(context_positions=256, inference_timesteps=3)
    broken = assemble(random_networks("tiny", torch.device("cpu"), dtype, config), tokenize, config, 5, "")
    attend = broken.networks.kernels.attend_cached
    broken.networks.kernels.attend_cached = lambda q, k, v, place: attend(
        q, k, v, replace(place, slots=place.slots.roll(1))
    )
    assert crowd_agreement_db(broken, "tiny", config) < MIN_AGREEMENT_DB[dtype] - 5


def test_a_graph_that_is_captured_on_first_use_runs_once_for_each_call(monkeypatch):
    def capture(run):
        run()
        return lambda: calls.append("replayed")

    monkeypatch.setattr(passes, "GraphCapture", lambda _: capture)
    calls = []
    replay = passes._on_first_use(torch.device("cuda"))(lambda: calls.append("captured"))
    assert not calls
    for _ in range(3):
        replay()
    assert calls == ["captured", "replayed", "replayed"]


# The loads, on a simulated device whose costs are known: 10 ms to read a sentence, and 20 + 4 ms a stream for a patch.
# So 35 streams would fill each patch's 160 ms, and admission stops at four fifths of that time.


@pytest.fixture
def server():
    device = Device(StepCosts(0.02, 0.004, 0.01, 0, 0))
    return EngineServer(device, device)


def measured(measure, server, budget_s, hold_s=None):
    deadline_s = server.clock.now_s + budget_s
    findings = list(measure(server, Loads(listeners=10, requests_per_s=2, hold_s=hold_s), deadline_s))
    assert server.clock.now_s < deadline_s
    assert not any(finding.failed for finding in findings)
    return findings


def test_first_packets_are_timed_alone_and_under_load(server):
    alone, sound, at_rate, among = (finding.figures for finding in measured(measure_first_packet, server, 40))
    assert alone["first_packet_p50_ms"] == sound["first_sound_p50_ms_by_silent_patches"][0] == approx(34)
    assert at_rate["utterances"] == approx(2 * 17, rel=0.4)
    assert (among["stuttered"], among["refused"]) == (0, 0)
    assert 34 < among["first_packet_p95_ms"] < 200


def test_a_slow_new_voice_shows_in_the_longest_step_and_as_stutter(server, monkeypatch):
    def prepare_slowly(voice):
        server.clock.now_s += 2.0 if voice.prompt else 0.0

    monkeypatch.setattr(server.backend, "prepare_voice", prepare_slowly)
    before, beside, voices = (finding.figures for finding in measured(measure_new_voices, server, 40, hold_s=0.5))
    assert (before["longest_step_ms"] < 100, before["stuttered"]) == (True, 0)
    assert (beside["longest_step_ms"] > 2000, beside["stuttered"] > 0) == (True, True)
    assert voices["first_packet_ms_by_clip_s"][8.3] > 2000


def test_the_search_for_capacity_fits_its_budget_in_anchored_sentences(server, monkeypatch):
    opened, open_stream = [], server.backend.open
    monkeypatch.setattr(server.backend, "prepare_voice", lambda voice: voice)
    monkeypatch.setattr(server.backend, "open", lambda *given: opened.append(given) or open_stream(*given))
    result = measured(measure_capacity, server, 100)[-1].figures
    assert result["is_settled"]
    assert 24 <= result["capacity"] == result["fewest_failed"] - 1 <= 35
    assert {segment.index for segment, *_ in opened} == {0, 1, 2}
    assert all(voice.reference for _, voice, *_ in opened)


def test_a_search_that_runs_out_of_time_says_so(server):
    assert "The search ran out of time" in measured(measure_capacity, server, 25, hold_s=10)[-1].text


def test_a_listener_who_has_run_dry_when_the_load_ends_has_stuttered(server, monkeypatch):
    def stall_and_hang_up():
        server.clock.now_s += 20
        return server.hang_up()

    callers = Callers(server, 0, 0.5, scripts=lambda _: Script("word " * 100), hang_up=stall_and_hang_up)
    assert callers.run([0.0]).stuttered == 1
