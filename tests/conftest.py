import copy
import gc
import os
import runpy
import socket
import sys
from unittest import mock

import pytest
from filelock import FileLock
from hypothesis import settings

from tests import ROOT
from tests.doubles import FakeBackend
from tests.serving import ONE_THREAD, PATIENT, http_client, serving
from voxwire.engine.warm_up import warm_up
from voxwire.tools.bench.process import running_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")

_COSTS = {}  # of the models that `warmed_once` has measured


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imported libraries are millions of objects, which the garbage collector would walk again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # Tests import more libraries later.
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Most tests wait for audio to play. Those marked `computing` do not, and each file of them runs beside the rest.

    The others run in three queues: "processes" for those that start some, "clients" for browsers and other people's
    SDKs, and "listening" for the rest. An `xdist_group` marker names the first two.
    """
    items.sort(key=place_of)
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            queue = "clients" if "browser" in item.fixturenames else "listening"
            file = item.path.relative_to(ROOT).as_posix()
            item.add_marker(pytest.mark.xdist_group(file if is_computing(item) else queue))


def pytest_runtest_setup(item):
    if is_computing(item) and "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "nice"):
        os.nice(max(0, 10 - os.nice(0)))


def place_of(item):
    """Long files come early, so that the workers end together."""
    if not (marker := item.get_closest_marker("computing")):
        return 0
    return 1 if marker.kwargs.get("is_long") else 2


def is_computing(item):
    return place_of(item) > 0


@pytest.fixture(scope="session", autouse=True)
def no_real_voices(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_spinning():
    """ONNX Runtime's threads spin while they wait for each other, which on a busy machine is most of their time."""
    import onnxruntime  # Only after voxwire, which turns its telemetry off.

    def options(plain=onnxruntime.SessionOptions):
        (made := plain()).add_session_config_entry("session.intra_op.allow_spinning", "0")
        return made

    with mock.patch.object(onnxruntime, "SessionOptions", options):
        yield


@pytest.fixture
async def http():
    async with http_client() as client:
        yield client


@pytest.fixture
def spare_port():
    """A port that refuses connections until the test serves on it. It stays bound, so no other server gets it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":  # Only Linux lets a server share the port with this socket.
            holder.close()
        yield port


@pytest.fixture(scope="session")
def plain_clip_reading():
    """The voxcpm package reads clips with librosa, whose import compiles much that it never runs here."""
    import librosa
    import soundfile
    import soxr

    def load(path, sr, mono):
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        return samples.mean(1) if rate == sr else soxr.resample(samples.mean(1), rate, sr), sr

    with mock.patch.dict(vars(librosa), load=load):
        yield


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory, plain_clip_reading):
    run_folder = tmp_path_factory.getbasetemp()
    folder = (run_folder.parent if "PYTEST_XDIST_WORKER" in os.environ else run_folder) / "tiny"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with mock.patch("sys.argv", ["", str(folder)]):
                runpy.run_path(str(ROOT / "scripts" / "random_checkpoint.py"), run_name="__main__")
    return folder


@pytest.fixture(scope="session")
def tiny_omnivoice(tmp_path_factory):
    """Its settings."""
    from tests.backends.tiny_omnivoice import write_tiny_omnivoice

    write_tiny_omnivoice(folder := tmp_path_factory.mktemp("omnivoice"))
    return {"model": "omnivoice", "checkpoint": str(folder), "omnivoice": {"whisper": "openai/whisper-base"}}


@pytest.fixture(scope="session")
def piper_server():
    """`voxwire serve`, as a user starts it."""
    with running_server(["--model", "piper", "--wyoming-port", "0"], PATIENT | ONE_THREAD) as server:
        yield server


@pytest.fixture(scope="session")
def piper_url(piper_server):
    return piper_server.url


@pytest.fixture
def brief_trials(monkeypatch):
    """The searches for the peers' best speeds run, but on little."""
    monkeypatch.setattr("voxwire.tools.bench.peers.PROMPTS", ["Hi."] * 5)
    monkeypatch.setattr("voxwire.tools.bench.peers.thread_counts", lambda: {1})
    monkeypatch.setattr("voxwire.tools.bench.peers.usable_cores", lambda: 1)


@pytest.fixture
def warmed_once(monkeypatch):
    """For tests that start a real model again and again. Its steps are measured at the first start only."""

    def costs_of(backend, clock):
        if (model := backend.capabilities.description) not in _COSTS:
            _COSTS[model] = warm_up(backend, clock)
        return copy.deepcopy(_COSTS[model])

    monkeypatch.setattr("voxwire.engine.thread.warm_up", costs_of)


@pytest.fixture
def backend():
    return FakeBackend()


@pytest.fixture
def local(monkeypatch, tmp_path):
    """The model of the library, `say` and `batch`, which are run in an empty folder."""
    backend = FakeBackend(clones=True, slots=8)
    monkeypatch.setattr("voxwire.library.speaker.load_backend", lambda _: backend)
    monkeypatch.chdir(tmp_path)
    settings = {"TEXT_NORMALIZE": "false", "TEXT_SENTENCE_PAUSE_MS": "0", "DATA_DIR": str(tmp_path / "data")}
    for name, value in settings.items():
        monkeypatch.setenv(f"VOXWIRE_{name}", value)
    return backend


@pytest.fixture
async def url(backend, tmp_path):
    async with serving(backend, data_dir=str(tmp_path / "data")) as url:
        yield url
    assert not backend.streams
