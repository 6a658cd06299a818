"""What makes a second start quick: the cache of graphs, and the imports that are left out."""

import ctypes.util
import os
import subprocess
import sys

import pytest

from voxwire.backends.piper.prepared import Prepared, cached_graphs
from voxwire.tools.bench.process import running_server

pytestmark = pytest.mark.computing(is_long=False)


@pytest.fixture
def load(tmp_path):
    """Returns the graph that a start finds, which holds the number of the build that wrote it."""
    builds = []

    def prepare(folder):
        builds.append(folder)
        (folder / "graph.onnx").write_text(f"build {len(builds)}")
        return Prepared(layout=None, peak=0.5, warning="slow")

    def load(voice="a", cache_dir=tmp_path, prepare=prepare):
        with cached_graphs(cache_dir, [voice], prepare) as (folder, prepared):
            assert (prepared.peak, prepared.warning) == (0.5, "slow")
            return (folder / "graph.onnx").read_text()

    return load


def test_graphs_are_built_once_for_each_voice_and_version(load, monkeypatch):
    assert [load("a"), load("b"), load("a")] == ["build 1", "build 2", "build 1"]
    monkeypatch.setattr("onnxruntime.__version__", "0.1")
    assert load("a") == "build 3"


@pytest.mark.parametrize("name", ["graph.onnx", "prepared.json", "checksum"])
@pytest.mark.parametrize("content", [None, b"", b"\xffuild 1"])
def test_a_damaged_entry_is_built_again(load, tmp_path, caplog, name, content):
    load()
    (file,) = tmp_path.rglob(name)
    file.unlink() if content is None else file.write_bytes(content)
    assert [load(), load()] == ["build 2", "build 2"]
    assert caplog.text.count("is damaged") == 1


def test_of_two_servers_that_build_at_once_the_first_to_finish_wins(load, tmp_path):
    def overtaken(folder):
        load()
        (folder / "graph.onnx").write_text("late")
        return Prepared(layout=None, peak=0.1, warning=None)

    assert load(prepare=overtaken) == "build 1"
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_a_cache_that_cannot_be_written_costs_only_time(load, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert [load(cache_dir=tmp_path / "file") for _ in range(2)] == ["build 1", "build 2"]
    assert "Set piper.cache_dir" in caplog.text


def test_a_new_entry_removes_those_unused_for_a_month(load, tmp_path):
    load("old"), load("used")
    for entry in tmp_path.glob("*/*"):
        os.utime(entry, (0, 0))
    assert [load("used"), load("new"), load("used"), load("old")] == ["build 2", "build 3", "build 2", "build 4"]


def test_a_second_start_serves_without_torch_or_onnx(piper_url, tmp_path):
    for module in ("torch", "onnx"):
        (tmp_path / f"{module}.py").write_text("import os; os._exit(9)")
    device = "cpu" if ctypes.util.find_library("cuda") else "auto"  # Only torch can say if a GPU is usable.
    barred = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "VOXWIRE_DEVICE": device}
    with running_server([], barred) as server:
        command = [sys.executable, "-m", "voxwire", "say", "It is 5.", "--url", server.url, "-o", tmp_path / "a.wav"]
        subprocess.run(command, env=os.environ | barred, check=True)
    assert (tmp_path / "a.wav").stat().st_size > 20_000
