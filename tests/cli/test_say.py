import asyncio
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from websockets.asyncio.server import serve

from tests.decoding import decoded
from tests.doubles import FakeBackend, levels
from tests.hearing import assert_says
from tests.recordings import samples_in, speech_like, wav
from tests.serving import serving
from voxwire.audio.pcm import to_s16le
from voxwire.cli import main

SAY = [sys.executable, "-m", "voxwire", "say"]


@pytest.fixture
def no_server(monkeypatch):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setattr("voxwire.cli.flags.DEFAULT_URL", url := f"http://127.0.0.1:{ours.getsockname()[1]}")
        yield url


def test_it_uses_the_server_that_is_running(piper_url, tmp_path, monkeypatch):
    monkeypatch.setattr("voxwire.cli.flags.DEFAULT_URL", piper_url)
    monkeypatch.setattr("voxwire.cli.speakers.in_process", None)
    assert main(["say", "Hello there, how are you?", "-o", str(tmp_path / "out.mp3")]) == 0
    samples, rate = samples_in((tmp_path / "out.mp3").read_bytes())
    assert_says("Hello there, how are you?", to_s16le(samples), sample_rate=rate, error_rate_below=0.21)


def test_a_telephone_file_is_at_8_khz(piper_url, tmp_path):
    for name in ("a.wav", "a.ulaw"):
        assert main(["say", "Hello there.", "--seed", "1", "--url", piper_url, "-o", str(tmp_path / name)]) == 0
    samples = decoded([(tmp_path / "a.ulaw").read_bytes()], "mulaw", 8000)
    wide, rate = samples_in((tmp_path / "a.wav").read_bytes())
    assert (samples.size / 8000, samples.std()) == pytest.approx((wide.size / rate, wide.std()), rel=0.05)


def test_without_one_it_loads_the_model_unless_one_was_named(local, no_server, capsys):
    assert main(["say", "10 20", "-o", "a.pcm"]) == 0
    assert levels(Path("a.pcm").read_bytes()) == [10, 20]
    assert "so the model is loaded here" in capsys.readouterr().err
    assert main(["say", "Hi", "-o", "a.wav", "--url", no_server]) == 1
    assert "voxwire serve" in capsys.readouterr().err


async def test_a_server_that_answers_is_not_said_to_be_absent(local, capsys):
    Path("a.wav").write_bytes(wav())
    async with (
        serving(FakeBackend(clones=True)) as url,
        serve(lambda socket: socket.send("{}"), "127.0.0.1", 0) as other,
    ):
        for flags, cause in [
            (["10 20. 30 40. CRASH", "-ra", "a.wav", "--url", url], "broke off the speech"),
            (["10", "--url", f"{url}/wrong"], "HTTP 40"),
            (["10", "--url", f"127.0.0.1:{other.sockets[0].getsockname()[1]}"], "does not speak voxwire's protocol"),
        ]:
            assert await asyncio.to_thread(main, ["say", *flags, "-o", "a.pcm"]) == 1
            printed = capsys.readouterr().err
            assert (cause in printed, "running there" in printed) == (True, False), printed


def test_standard_input_is_spoken_into_a_pipe_as_it_comes_until_the_reader_leaves(piper_url):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*SAY, "--url", piper_url], **pipes) as say:
        say.stdin.write("A café is here. An".encode())
        say.stdin.flush()
        assert say.stdout.read(1000).startswith(b"RIFF\xff\xff\xff\xffWAVE")
        say.stdout.close()
        say.stdin.write(b"d more.")
        say.stdin.close()
        assert (say.wait(30), say.stderr.read()) == (141, b"")


@pytest.mark.parametrize("where", ["here", "on a server"])
async def test_it_takes_the_voxcpm_commands_flags(local, where, monkeypatch, capsys):
    async def say(*flags, stdin=b""):
        Path("in").write_bytes(stdin)
        with Path("in").open() as file:
            monkeypatch.setattr("sys.stdin", file)
            return await asyncio.to_thread(main, ["say", *flags, "--output", "out.pcm", *place])

    def prepare_voice(voice):
        voices.append(voice)
        return voice.name

    backend, voices = local if where == "here" else FakeBackend(clones=True), []
    backend.prepare_voice = prepare_voice
    Path("a.wav").write_bytes(wav())
    Path("b.wav").write_bytes(wav(speech_like(2)))
    Path("b.txt").write_text("Its words.\r\n", "utf-16")
    async with serving(backend if where != "here" else FakeBackend()) as url:
        place = ["--model-path", "any"] if where == "here" else ["--url", url]
        assert await say("-t", "10", "--control", "deep", "--inference-timesteps", "4", "--seed", "3") == 0
        options = backend.options[-1][1]
        assert (options.instructions, options.inference_timesteps, options.seed) == ("deep", 4, 3)
        assert await say("-ra", "a.wav", "-pa", "b.wav", "--prompt-file", "b.txt", stdin=b"(20) 30") == 0
        assert (voices[-1].reference.samples.size, voices[-1].prompt.samples.size) == (144000, 96000)
        assert (voices[-1].prompt_text, levels(Path("out.pcm").read_bytes())) == ("Its words. ", [50, 30])
        for flags, stdin, cause in [
            (["Hi", "--cfg-value", "3", "-ra", "a.wav"], b"", "no option cfg_value"),
            (["10. CRASH"], b"", "the model failed"),
            (["-"], b"caf\xe9 au lait", "not UTF-8"),
            (["..."], b"", "nothing to say"),
            (["Hi", "--voice", "nobody"], b"", "no voice 'nobody'"),
        ]:
            assert await say(*flags, stdin=stdin) == 1
            assert cause in capsys.readouterr().err
        assert levels(Path("out.pcm").read_bytes()) == [50, 30]
        assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-o", "a.xyz"], "cannot write .xyz files"),
        (["-o", "missing/a.wav"], "no folder missing"),
        (["-o", "."], "it is a folder"),
        (["-o", "a.opus", "--sample-rate", "44100"], "opus has no sample rate of 44100"),
        (["-o", "a.wav", "--speed", "9"], "speed"),
        (["-o", "a.wav", "-pa", "a.wav"], "--prompt-text"),
        (["-o", "a.wav", "--url", "unused", "--lora-path", "tuned"], "leave out --lora-path"),
    ],
)
def test_a_mistake_is_named_before_a_model_is_loaded(local, no_server, capsys, flags, cause):
    assert main(["say", "Hi", *flags]) == 1
    assert cause in capsys.readouterr().err
    assert (local.opened, list(Path().iterdir())) == ([], [])


def test_show_text_prints_a_segment_a_line_and_loads_nothing(local, monkeypatch, capsys):
    monkeypatch.setattr("voxwire.cli.say._speech", None)
    assert main(["say", "<think>Hm.</think>Pay $2 [1].<break/> Bye now.", "--show-text", "--normalize"]) == 0
    assert main(["say", "25", "--show-text", "--normalize", "--language", "zh"]) == 0
    assert capsys.readouterr().out == "Pay two dollars.\nBye now.\n二十五\n"
    assert main(["say", "Hi", "--show-text", "-o", "a.wav"]) == 1
    assert "makes no audio" in capsys.readouterr().err


async def test_captions_are_the_same_wherever_the_speech_is_made(local, capsys, monkeypatch):
    def say(*arguments):
        return asyncio.to_thread(main, ["say", *arguments, "--captions", "vtt"])

    Path("clip.wav").write_bytes(wav())
    Path("text").write_text(text := "10 **20,** 30")
    async with serving(FakeBackend(clones=True)) as url:
        for where in (["--device", "cpu"], ["--url", url], ["--url", url, "-ra", "clip.wav"]):
            for source in (text, "-"):
                with Path("text").open() as stdin:
                    monkeypatch.setattr("sys.stdin", stdin)
                    assert await say(source, "-o", "a.pcm", *where) == 0
                assert levels(Path("a.pcm").read_bytes()) == [10, 50, 30]
                assert Path("a.vtt").read_text() == "WEBVTT\n\n00:00:00.000 --> 00:00:00.480\n10 20, 30\n\n"
                Path("a.vtt").unlink()
        assert await say("10 20. 30 40. CRASH", "-o", "a.pcm", "--url", url, "-ra", "clip.wav") == 1
    assert not Path("a.vtt").exists()
    assert await say("10") == 1
    assert "give -o FILE" in capsys.readouterr().err
