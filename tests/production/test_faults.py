import asyncio
import errno
import json
import signal
import sys
import threading

import pytest
import websockets

from tests import ROOT
from tests.doubles import FakeBackend, words
from tests.production.callers import TRANSPORTS, say, speaker, upload
from tests.recordings import speech_like, wav
from tests.serving import eventually, serving, wire

pytestmark = pytest.mark.xdist_group("processes")


class Faulty(FakeBackend):
    """Each word brings a fault of its own."""

    is_poisoned = False

    def step(self, streams):
        said = {self._word(stream) for stream in streams if stream.next_work.audio_s}
        self.is_poisoned |= "POISON" in said
        if "OOM" in said:
            raise MemoryError
        if "HANG" in said:
            threading.Event().wait()
        if self.is_poisoned:
            raise RuntimeError("device-side assert triggered")
        return super().step(streams)

    def close(self, stream):
        if "DIE" in stream.text:
            raise KeyError("the slot table is corrupt")
        super().close(stream)


def serve_faulty():
    from voxwire.cli import main
    from voxwire.server import app

    app.Application.__init__.__defaults__ = (lambda _: Faulty(), *app.Application.__init__.__defaults__[1:])
    sys.exit(main(["serve", "--port", "0"]))


@pytest.fixture
async def start(monkeypatch):
    """`voxwire serve` in a process of its own."""
    processes = []

    async def start(**variables):
        for name, value in ({"TEXT_NORMALIZE": "false", "TEXT_LANGUAGE": "en"} | variables).items():
            monkeypatch.setenv(f"VOXWIRE_{name}", str(value))
        code = "from tests.production.test_faults import serve_faulty; serve_faulty()"
        process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, cwd=ROOT, stderr=-1)
        processes.append(process)
        return process, (await process.stderr.readuntil(b": fake")).split()[-2].decode().rstrip(":")

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def all_are_speaking(http, url, count):
    async def are_speaking():
        return f"voxwire_listeners {count}.0" in (await http.get(f"{url}/metrics")).text

    await eventually(are_speaking)


@pytest.mark.parametrize("word", ["CRASH", "OOM", "NAN"])
async def test_a_fault_ends_only_its_own_utterance_however_often(http, word):
    async with serving(Faulty()) as url, speaker(url, "websocket") as bystander:
        beside = asyncio.create_task(bystander(words(12)))
        assert [await say(url, transport, text=word) for transport in TRANSPORTS * 2] == ["internal"] * 6
        assert await beside == "complete"
        assert [await say(url, "http", text=word) for _ in range(4)] == ["internal"] * 4
        await asyncio.sleep(0.6)  # The watchdog tries a sentence of its own.
        assert (await http.get(f"{url}/health")).status_code == 200


@pytest.mark.parametrize(("word", "cause"), [("HANG", b"is stuck"), ("DIE", b"died of"), ("POISON", b"on everything")])
async def test_a_lost_engine_fails_its_clients_and_the_process(http, start, word, cause):
    process, url = await start(ENGINE_STUCK_TIMEOUT_S=1, ENGINE_MAX_LEAD_S=1)
    waiting = [asyncio.create_task(say(url, transport, text=words(600))) for transport in TRANSPORTS[:2]]
    await all_are_speaking(http, url, 2)
    assert await say(url, "http", text=f"{word} 1. 2") in ("internal", "cut off")
    assert await asyncio.wait_for(asyncio.gather(*waiting), 20) == ["internal"] * 2

    async def is_unhealthy():
        return (await http.get(f"{url}/health")).status_code == 503

    await eventually(is_unhealthy)
    assert cause in await asyncio.wait_for(process.stderr.read(), 20)
    assert await process.wait() == 1


async def test_sigterm_refuses_what_is_new_and_lets_the_rest_finish(http, start):
    process, url = await start(ENGINE_MAX_LEAD_S=1)
    async with wire(url) as streamed, websockets.connect(url.replace("http", "ws") + "/v1/audio/speech/stream") as omni:
        await streamed.send("speak", id="a", text=words(3), more=True)
        for message in ({"type": "session.config"}, {"type": "input.text", "text": words(3)}):
            await omni.send(json.dumps(message))
        playing = [asyncio.create_task(say(url, transport, text=words(4))) for transport in TRANSPORTS[:2]]
        await all_are_speaking(http, url, 4)
        process.send_signal(signal.SIGTERM)
        await process.stderr.readuntil(b"stopping")
        assert (await http.get(f"{url}/health")).status_code == 503
        assert [await say(url, transport) for transport in TRANSPORTS] == ["overloaded"] * 3
        await streamed.send("speak", id="b", text="1")
        assert (await streamed.until("done", id="b"))["error"]["code"] == "overloaded"
        await streamed.send("append", id="a", text="7")
        await streamed.send("end", id="a")
        await omni.send(json.dumps({"type": "input.done"}))
        assert (await streamed.until("done", id="a"))["reason"] == "complete"
        assert "shutting down" in (await streamed.until("error"))["message"]
        events = []
        with pytest.raises(websockets.ConnectionClosed, match="1013"):  # noqa: PT012
            while True:
                events += [json.loads(frame)] if isinstance(frame := await omni.recv(), str) else []
        assert [event["type"] for event in events if event["type"] in ("error", "session.done")] == [
            "session.done",
            "error",
        ]
    assert await asyncio.gather(*playing) == ["complete"] * 2
    assert await asyncio.wait_for(process.wait(), 15) == 0


async def test_at_the_deadline_each_utterance_is_told(http, start):
    process, url = await start(LIMITS_DRAIN_TIMEOUT_S=2)
    texts = words(600), words(600), "1 " + "DRAG " * 20  # HTTP is never paced.
    playing = [asyncio.create_task(say(url, via, text=text)) for via, text in zip(TRANSPORTS, texts, strict=True)]
    await all_are_speaking(http, url, 3)
    process.send_signal(signal.SIGTERM)
    assert await asyncio.gather(*playing) == ["overloaded", "overloaded", "cut off"]
    assert await asyncio.wait_for(process.wait(), 15) == 0


@pytest.mark.parametrize("writes_left", [0, 2, 4])
async def test_a_full_disk_costs_only_the_voice_being_stored(http, url, monkeypatch, tmp_path, writes_left):
    await upload(http, url, ref_text="Old.")
    before, syncs = sorted((tmp_path / "data/voices").iterdir()), iter(range(100))

    def sync(_):
        if next(syncs) >= writes_left:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("voxwire.voices.files.os.fsync", sync)
    refusal = await upload(http, url, content=wav(speech_like(pitch_hz=300)))
    assert (refusal.status_code, "No space left" in refusal.text) == (500, True)
    assert sorted((tmp_path / "data/voices").iterdir()) == before
    assert "Old." in (await http.get(f"{url}/v1/audio/voices")).text
    assert await say(url, "http", voice="mine") == "complete"


async def test_a_damaged_voice_says_so_and_is_not_spoken_by_the_default(http, url, tmp_path):
    await upload(http, url)
    (record,) = (tmp_path / "data/voices").glob("*.json")
    record.write_text("{")
    await upload(http, url, name="whole")
    for transport in TRANSPORTS:
        assert [await say(url, transport, voice=voice) for voice in ("mine", "whole")] == ["internal", "complete"]
    assert record.name in (await http.get(f"{url}/v1/audio/voices")).json()["warnings"][0]
    async with serving(
        Faulty(clones=True), data_dir=str(tmp_path / "data"), voices={"aliases": {"default": "mine"}}
    ) as url:
        assert [await say(url, "http", voice=voice) for voice in ("default", "whole")] == ["internal", "complete"]
