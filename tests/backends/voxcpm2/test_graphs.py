"""The GPU's path, as far as a CPU can show it."""

import logging
from dataclasses import replace
from functools import partial
from typing import get_args
from unittest import mock

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

from tests.backends.voxcpm2.crowd import CASES, alone, worst_agreement_db
from tests.backends.voxcpm2.tape import LateLink, capture
from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options, Voice
from voxwire.backends.voxcpm2 import kernels
from voxwire.backends.voxcpm2.backend import VoxCPM2Backend
from voxwire.backends.voxcpm2.cuda import GraphCapture, count_slots
from voxwire.backends.voxcpm2.fast_paths import FastPaths
from voxwire.backends.voxcpm2.loading import slot_positions
from voxwire.backends.voxcpm2.passes import Bucket, Name, ReplayedPasses
from voxwire.backends.voxcpm2.slots import MAX_PIECE_POSITIONS, Slots
from voxwire.backends.voxcpm2.tokenizer import TextTokenizer
from voxwire.base.errors import SetupError
from voxwire.base.model_settings import VoxCPM2Config
from voxwire.text.segments import Segment
from voxwire.tools.bench.random_model import random_networks
from voxwire.tools.verify.cases import Case, hum

pytestmark = pytest.mark.computing(is_long=True)


@pytest.fixture
def load(load):
    return partial(load, inference_timesteps=3)


@pytest.fixture
def replaying(load, tiny_checkpoint):
    @torch.inference_mode()
    def replaying(slots, capture=capture):
        runtime, fast_paths = load(slots, context_positions=256).runtime, FastPaths()
        link = LateLink(torch.device("cpu"))
        passes = fast_paths.record(runtime.slots, link, runtime.piece_positions, capture)
        tokenize = TextTokenizer(tiny_checkpoint).encode
        config = VoxCPM2Config(context_positions=256, inference_timesteps=3)
        return VoxCPM2Backend(replace(runtime, passes=passes, link=link), tokenize, config, "", fast_paths), fast_paths

    return replaying


def test_recordings_replayed_on_padded_buckets_equal_the_eager_path_as_streams_come_and_go(
    load, replaying, monkeypatch
):
    backend, fast_paths = replaying(slots=7)
    assert (fast_paths.active, fast_paths.warnings) == (["CUDA graphs"], [])
    for name in get_args(Name):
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


def test_a_step_is_queued_at_launch_and_waited_for_at_its_finish(load, replaying, monkeypatch):
    backend, _ = replaying(slots=1)
    link, case = backend.runtime.link, CASES[0]
    stream, patches = backend.open(Segment(case.text), backend.prepare_voice(case.voice), case.options), []
    while len(patches) < 3:
        with monkeypatch.context() as launching:
            launching.setattr(link, "wait", None)
            finish = backend.launch([stream])
        with monkeypatch.context() as finishing:
            finishing.setattr(backend.runtime.passes, "run", None)
            patches += finish()
    assert agreement_db(alone(load(), case)[: 2 * 7680], np.concatenate([patch.samples for patch in patches])) > 100


@torch.inference_mode()
def test_a_step_calls_torch_no_more_for_many_streams_than_for_one(load):
    backend, config = load(slots=7, context_positions=128), VoxCPM2Config(context_positions=128)
    link = LateLink(torch.device("cpu"))
    passes = ReplayedPasses(backend.runtime.slots, link, backend.runtime.piece_positions, lambda _: lambda: None)
    runtime = replace(backend.runtime, passes=passes, link=link)
    backend = VoxCPM2Backend(runtime, lambda _: [200], config, "", FastPaths())
    streams = [backend.open(Segment("Sure"), backend.prepare_voice(Voice()), Options(seed)) for seed in range(7)]
    for _ in range(2):
        backend.step(streams)

    def calls(batch):
        with CallCounter() as counted:
            backend.step(batch)
        return counted.calls

    assert 0 < calls(streams) == calls(streams[:1]) < 16


class CallCounter(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.calls += 1
        return operation(*args, **kwargs or {})


def test_on_a_cpu_launch_does_no_work_that_would_hold_back_audio(load):
    backend = load(slots=1)
    stream = backend.open(Segment("Sure"), backend.prepare_voice(Voice()), Options(0))
    finish = backend.launch([stream])
    assert stream.position == 0
    assert len(finish()) == 1
    assert stream.position == len(stream.prompt.tokens)


def test_recordings_of_any_length_are_encoded_from_recorded_buckets(load, replaying):
    backends = replaying(slots=1)[0], load(context_positions=256)
    for seconds in (0.1, 0.3, 1.1):
        case = Case("both", "Sure.", Voice("new", hum(120, seconds, 16000), hum(180, seconds, 16000), "Hi. "))
        assert agreement_db(*(alone(backend, case) for backend in backends)) > 100


@pytest.mark.parametrize(
    "bucket",
    [Bucket("prefill", 2, 16), Bucket("encode", 1, 6), Bucket("prime", 1, 1)]
    + [Bucket(name, 2) for name in ("advance", "begin", "solve", "decode")],
    ids=lambda bucket: bucket.name,
)
@torch.inference_mode()
def test_each_pass_traces_as_one_graph(load, bucket):
    """The tracer raises if a value is read on the host."""
    runtime = load(2, context_positions=128).runtime
    eager = ReplayedPasses(runtime.slots, runtime.link, 16, lambda run: run).recorded[bucket].eager
    operations = [str(node.target) for node in make_fx(eager)().graph.nodes]
    assert any("linear" in operation for operation in operations)
    assert any("index_put" in operation or "copy_" in operation for operation in operations)


def stale_inputs(run):
    """A recording that reads copies, and so never sees new inputs."""
    return capture(partial(run.func, *(x.clone() if isinstance(x, torch.Tensor) else x for x in run.args)))


def one_dead_graph(run):
    return (lambda: None) if run.func.__name__ == "solve" and run.args == (1,) else capture(run)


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
    monkeypatch.setattr(Slots, "decode", lambda _, slots: int(slots[0]))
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


def test_capture_returns_the_first_runs_memory_before_it_fills_the_pool(monkeypatch):
    monkeypatch.setattr(torch, "cuda", cuda := mock.MagicMock())
    GraphCapture(torch.device("cuda"))(cuda.run)
    calls = [name.split(".")[-1] for name, *_ in cuda.mock_calls]
    order = [name for name in calls if name in ("run", "empty_cache", "capture_begin", "capture_end")]
    assert order == ["run", "empty_cache", "capture_begin", "run", "capture_end"]


def test_slots_fill_their_share_of_the_free_memory():
    half, most = (count_slots(20 << 30, 66 << 20, share, None) for share in (0.5, 0.8))
    assert (half, most) == (101, 185)
    assert count_slots(20 << 30, 66 << 20, 0.1, wanted=200) == 200
    with pytest.raises(SetupError, match=r"room for 247 slots of 69 MB: lower engine\.slots"):
        count_slots(20 << 30, 66 << 20, 0.8, wanted=300)
    with pytest.raises(SetupError, match=r"room for 0 slots .* raise voxcpm2\.memory_share"):
        count_slots(1 << 30, 66 << 20, 0.8, None)


def test_an_h100_gets_room_for_over_400_listeners_by_default():
    config = VoxCPM2Config()
    networks = random_networks("full", torch.device("meta"), torch.bfloat16, config)
    slot_bytes = sum(view.nbytes for view in Slots(networks, 0, slot_positions(config, MAX_PIECE_POSITIONS)).views(0))
    weights_bytes = 5.1e9
    assert count_slots((78 << 30) - weights_bytes, slot_bytes, config.memory_share, None) > 800
