import asyncio
import json
import re
import socket

import pytest
import torch

from tests import recordings
from tests.backends.mock_servers import VllmOmni, mock_server
from tests.serving import served
from voxwire.cli import main
from voxwire.tools.bench import start

pytestmark = pytest.mark.xdist_group("processes")

BRIEF = ["--prompts", "1", "--rounds", "1"]
SHORT = ["--max-audio-ms", "160"]


@pytest.fixture(autouse=True)
def brief_runs(brief_trials, monkeypatch):
    """The machine and the server are measured, but on little."""
    monkeypatch.setattr("voxwire.tools.bench.machine._ROUNDS", 1)
    monkeypatch.setattr("voxwire.tools.bench.machine._MEASURE_S", 0)
    monkeypatch.setattr("voxwire.tools.bench.machine._STREAMED_BYTES", 1 << 20)
    monkeypatch.setattr("voxwire.cli.bench.PROMPTS", ["Good morning to you."])
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def test_ours_stands_beside_stock_piper_and_the_bare_backend(piper_url, capsys):
    assert main(["bench", "--url", piper_url, "--model", "piper", "--direct", "--listeners", "2", *BRIEF]) == 0
    report = capsys.readouterr().out
    for name in (r"stock Piper \(.*\)", "websocket, 1 listener", "websocket, 2 listeners"):
        assert re.search(rf"^{name} +(\d+ / \d+ / \d+ +){{2}}\d+ +\d\.\d+ ", report, re.M)
    assert "× sooner than stock Piper" in report
    assert re.search(r"The server adds -?\d+\.\d ms", report)


def test_its_own_server_speaks_a_stored_voice_beside_the_voxcpm_package(tiny_checkpoint, tmp_path, capsys):
    (clip := tmp_path / "clip.wav").write_bytes(recordings.wav())
    flags = ["--checkpoint", str(tiny_checkpoint), "--device", "cpu", "--max-audio-ms", "320", "--clip", str(clip)]
    assert main(["bench", *flags, "--listeners", "2", *BRIEF, "--json", str(tmp_path / "run.json")]) == 0
    assert capsys.readouterr().out.count("× sooner than voxcpm package") == 2
    run = json.loads((tmp_path / "run.json").read_text())
    assert {request["audio_s"] for series in run["series"] for request in series["requests"]} == {0.32}
    assert run["sampling"] == {"inference_timesteps": 10, "cfg_value": 2.0}
    assert run["server"]["peak_memory_mb"]["ram"] > 100
    assert min(run["peak_rates"].values()) > 0
    assert {"voxwire", "torch", "voxcpm"} <= run["versions"].keys()


def test_webrtc_and_wyoming_stand_beside_the_websocket(capsys):
    with mock_server(VllmOmni) as upstream:
        flags = ["--upstream-url", f"{upstream.url}/v1", "--no-peer", "--listeners", "2", *BRIEF]
        assert main(["bench", "--transport", "webrtc", "--dialect", "wyoming", *flags]) == 0
    report = capsys.readouterr().out
    assert re.search(r"First sound, webrtc, 1 listener: [+-]\d+ ms", report)
    assert re.search(r"First packet, wyoming, 1 listener: [+-]\d+\.\d ms", report)
    assert re.search(r"Setting up a call: \d+ /", report)
    assert re.search(r"webrtc, 2 listeners: \d+\.\d+% of a core", report)


async def test_each_dialect_stands_beside_the_native_protocol(backend, tmp_path, capsys):
    flags = ["--dialect", "elevenlabs", "cartesia", "--transport", "http", "--burst", "2", *BRIEF, *SHORT]
    async with served(backend, api_key=(key := "k" * 32), wyoming={"port": 0, "allow_no_key": True}) as server:
        flags += ["--url", server.url, "--api-key", key, "--fields", '{"voice": "other"}']
        assert await asyncio.to_thread(main, ["bench", *flags]) == 0
        assert {voice for voice, _ in backend.options[-24:]} == {"other"}
        flags = ["--dialect", "wyoming", "--url", server.wyoming_url, "--burst", "2", "--json", str(tmp_path / "run")]
        assert await asyncio.to_thread(main, ["bench", *flags, *BRIEF]) == 0
    compared = re.findall(r"First packet, (.*), 1 listener: [+-]\d+\.\d ms", capsys.readouterr().out)
    assert compared == ["http", "elevenlabs", "cartesia", "elevenlabs over http", "cartesia over http"]
    alone, burst = json.loads((tmp_path / "run").read_text())["series"]
    assert [request["audio_s"] for request in alone["requests"] + burst["requests"]] == pytest.approx([0.64] * 3)


def test_arrivals_and_bursts_over_http_are_written_and_drawn(piper_url, tmp_path):
    files = ["--json", str(tmp_path / "run.json"), "--plot", str(tmp_path / "run.svg")]
    loads = ["--rate", "4", "--seconds", "1", "--burst", "3", "--max-audio-ms", "300"]
    assert main(["bench", "--url", piper_url, "--transport", "http", "--no-peer", *loads, *BRIEF, *files]) == 0
    run = json.loads((tmp_path / "run.json").read_text())
    alone, poisson, burst = run["series"]
    assert [len(series["requests"]) for series in (alone, burst)] == [1, 3]
    assert max(request["sent_at_s"] for request in poisson["requests"]) > 0.3
    assert all(0 < r["first_packet_s"] <= r["first_sound_s"] and r["chars"] for r in burst["requests"])
    assert "http, burst of 3" in (tmp_path / "run.svg").read_text()


def test_a_start_is_timed_beside_stock_pipers(piper_url, capsys, monkeypatch):
    for name in ("_server_start_s", "_stock_start_s"):  # The start that only fills the caches is skipped.
        turns = iter([lambda *_: 1000.0, getattr(start, name)])
        monkeypatch.setattr(start, name, lambda *arguments, turns=turns: next(turns)(*arguments))
    assert main(["bench", "--model", "piper", "--start", "--rounds", "1"]) == 0
    ours_s, ratio, stock_s = map(float, re.findall(r"\d+\.\d\d", capsys.readouterr().out))
    assert max(ours_s, stock_s) < 500
    assert ratio == pytest.approx(ours_s / stock_s, rel=0.03)


async def test_mixed_voices_are_taken_in_turn_and_compared_with_the_slowest_alone(url, backend, capsys, monkeypatch):
    monkeypatch.setattr("voxwire.tools.bench.run.search_capacity", lambda holds, guess: 4 if holds(4) else 0)
    flags = ["bench", "--url", url, "--no-peer", "--mix", "default,other", "--seconds", "0.05", "--max-audio-ms", "160"]
    await asyncio.to_thread(main, [*flags, *BRIEF, "--capacity"])
    assert sorted(voice for voice, _ in backend.options[-4:]) == ["default", "default", "other", "other"]
    assert len({voice for voice, _ in backend.options[-8:-4]}) == 1
    assert re.search(
        r"4 listeners over websocket, in 2 voices.*\n  100% of the 4 of \w+ alone", capsys.readouterr().out
    )
    monkeypatch.setattr("voxwire.tools.bench.run.MAX_P95_S", 0)
    assert await asyncio.to_thread(main, [*flags, *BRIEF, "--hold", "2"]) == 1
    assert "Trial: 2 listeners over websocket, in 2 voices, not held" in capsys.readouterr().out


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for transport in ("http", "websocket"):
            assert main(["bench", "--url", address, "--transport", transport]) == 1
        assert main(["bench", "--url", f"tcp://{address}", "--dialect", "wyoming"]) == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--json", "no/such/folder/run.json"], "a folder that exists"),
        (["--start", "--capacity"], "--start starts its own servers"),
        (["--hold", "2", "--capacity"], "give one of the two"),
        (["--plot", "run.txt"], "must end in one of .png"),
        (["--clip", "no such clip.wav"], "no such file"),
        (["--fields", '{"input": "x"}'], "cannot set input"),
        (["--dialect", "nano-vllm"], "needs --url and --transport http"),
        (["--dialect", "cartesia", "nano-vllm"], "or else one other"),
        (["--dialect", "wyoming", "--url", "http://127.0.0.1:1"], "must be like tcp://"),
        (["--dialect", "cartesia", "--url", "tcp://127.0.0.1:1"], "needs --dialect wyoming"),
        (["--dialect", "cartesia", "--fields", '{"seed": 1}'], "only a voice"),
        (["--simulate", "--json", "run.json"], "only prints"),
        (["--host", "--burst", "5"], "not --burst"),
        (["--host", "--model", "piper"], "simulates the model"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(flags, cause, capsys):
    assert main(["bench", *flags]) == 1
    assert cause in capsys.readouterr().err
