import socket
import subprocess
import sys

import pytest

from tests import recordings
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.cli import main

pytestmark = pytest.mark.computing


def test_serve_names_a_port_that_is_taken(capsys):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        assert main(["serve", "--port", str(ours.getsockname()[1])]) == 1
    assert "cannot listen on 127.0.0.1 port" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "voxcpm2", "--checkpoint", "/no/such/folder"], "neither a folder that exists"),
        (["--model", "voxcpm2", "--device", "cuda:99"], "cuda:99 is not available"),
        (["--model", "piper", "--device", "cuda"], "Piper runs on the CPU"),
    ],
)
def test_a_named_model_that_cannot_load_ends_the_server(flags, cause):
    result = subprocess.run(
        [sys.executable, "-m", "voxwire", "serve", "--port", "0", *flags], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_verify_passes_and_fails_as_the_runtime_deserves(tiny_checkpoint, capsys, monkeypatch):
    command = ["verify", "--checkpoint", str(tiny_checkpoint), "--device", "cpu", "--max-patches", "3"]
    assert main(command) == 0
    assert "PASSED" in capsys.readouterr().out
    monkeypatch.setattr(Networks, "quantize", lambda _, hidden: hidden)
    assert main(command) == 1
    assert "FAILED: plain, described, reference, continuation, both" in capsys.readouterr().out


def test_voices_are_added_listed_and_removed(piper_url, tmp_path, capsys):
    def voices(*arguments):
        return main(["voices", *arguments, "--url", piper_url]), "".join(capsys.readouterr())

    (file := tmp_path / "clip.bin").write_bytes(recordings.wav())
    assert voices("add", "声 a", str(file)) == (
        1,
        "voxwire: consent is required: say how the speaker agreed to be cloned\n",
    )
    assert "kept, but piper cannot clone" in voices("add", "声 a", str(file), "--consent", "mine")[1]
    assert voices("add", "calm", "--description", "a calm voice")[0] == 0
    assert [line.split(" (")[0] for line in voices("list")[1].splitlines()] == [
        "default\ten-US",
        "en_US-ljspeech-medium\ten-US",
        "calm\tdescription",
        "声 a\trecording",
    ]
    assert [voices("remove", name)[0] for name in ("声 a", "calm", "calm")] == [0, 0, 1]
