import asyncio
import json
import logging
import socket
import threading
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import websockets

from tests.doubles import FakeBackend, levels, words
from tests.serving import eventually, health, http_client, is_idle, serving, wire
from voxwire.config import Config
from voxwire.server.app import Application
from voxwire.server.process import Server


async def test_ready_says_what_the_server_can_do(url):
    async with wire(url) as client:
        ready = client.log[0]
    assert (ready["model"], ready["sample_rate"], ready["realtime"]) == ("fake", 48000, True)
    assert "inference_timesteps" in ready["supports"]
    assert "cfg_value" not in ready["supports"]
    assert ready["limits"] == {"max_text_chars": 100_000, "max_message_bytes": 2**21, "max_queued_utterances": 64}


async def test_utterances_are_spoken_in_order_each_with_its_timing(url):
    async with wire(url) as client:
        await client.send("speak", id="a", text="1 2 3. 4 5.")
        await client.send("speak", text="6 7", voice=None)
        first, second = await client.until("done"), await client.until("done")
    assert client.log[1] == {"type": "start", "id": "a", "sample_rate": 48000, "format": "s16le", "ai_generated": True}
    assert (levels(client.audio("a")), levels(client.audio(second["id"]))) == ([1, 2, 3, 4, 5], [6, 7])
    assert (first["reason"], first["audio_ms"], "error" in first) == ("complete", 800, False)
    timing = first["timing"]
    assert 0 <= timing["queue_ms"] <= timing["first_packet_ms"] == timing["first_sound_ms"]
    assert timing["rtf"] > 0
    assert set(timing) == {"queue_ms", "first_packet_ms", "first_sound_ms", "rtf", "underruns"}


async def test_first_sound_counts_what_is_left_of_the_leading_silence(url):
    async with wire(url) as client:
        await client.send("speak", text="0 0 9")
        timing = (await client.until("done"))["timing"]
    assert timing["first_sound_ms"] - timing["first_packet_ms"] == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 24000, 32000, 44100, 48000])
async def test_frames_are_multiples_of_20_ms_and_at_most_200(url, rate):
    async with wire(url) as client:
        await client.send("speak", id="a", text=words(3.2), sample_rate=rate)
        await client.until("done")
    frames = [len(packet) / (2 * rate // 50) for packet in client.packets("a")]
    assert client.events("start")[0]["sample_rate"] == rate
    assert frames[0] >= 4
    assert all(count.is_integer() for count in frames[:-1])
    assert (max(frames) <= 10, sum(frames)) == (True, pytest.approx(160))


async def test_streamed_text_is_spoken_before_it_ends(url, backend):
    async with wire(url) as client:
        backend.opened.clear()
        await client.send("speak", id="a", text="", more=True)
        for piece in ("1", "1 1", "2. 1", "3"):
            await client.send("append", id="a", text=piece)
        await client.until("audio")
        assert backend.opened == ["11 12."]
        await client.send("flush", id="a")
        await eventually(lambda: len(backend.opened) == 2)
        await client.send("append", id="a", text="14")
        await client.send("end", id="a")
        await client.until("done")
    assert levels(client.audio("a")) == [11, 12, 13, 14]


async def test_a_character_may_be_cut_between_appends(url, backend):
    async with wire(url) as client:
        await client.send("speak", id="a", text="Yes \ud83c", more=True)
        await client.send("append", id="a", text="\udf89")
        await client.send("end", id="a")
        await client.until("done")
    assert backend.opened[-1] == "Yes 🎉"


@pytest.mark.parametrize("text", ["", " \n", "… ?!"])
async def test_blank_text_is_complete_with_no_audio(url, text):
    async with wire(url) as client:
        await client.send("speak", id="a", text=text)
        assert await client.receive() == {
            "type": "done",
            "id": "a",
            "reason": "complete",
            "audio_ms": 0,
            "timing": None,
        }


async def test_a_runaway_cuts_only_its_own_segment(url):
    async with wire(url) as client:
        await client.send("speak", id="a", text="1 RUNAWAY. 2 3.")
        assert (await client.until("done"))["reason"] == "length_limit"
    assert levels(client.audio("a")) == [1, 50, 2, 3]


async def test_a_failure_delivers_what_was_made_and_the_session_goes_on(url):
    async with wire(url) as client:
        await client.send("speak", id="a", text="1 2 CRASH 3")
        await client.send("speak", id="b", text="4")
        assert (await client.until("done"))["error"]["code"] == "internal"
        await client.until("done")
    assert (levels(client.audio("a")), levels(client.audio("b"))) == ([1, 2], [4])


async def test_a_late_patch_is_an_underrun_but_late_text_is_not(url, backend):
    async with wire(url) as client:
        await client.send("speak", id="stalls", text="1! ", more=True)
        await client.until("audio")
        await asyncio.sleep(0.4)
        await client.send("append", id="stalls", text="2")
        await client.send("end", id="stalls")
        assert (await client.until("done"))["timing"]["underruns"] == 0
        backend.fixed_s = 0.5
        await client.send("speak", text="1 2 3")
        assert (await client.until("done"))["timing"]["underruns"] == 2


async def test_each_utterance_logs_one_line_without_its_text(url, caplog):
    with caplog.at_level(logging.INFO, "voxwire"):
        async with wire(url) as client:
            await client.send("speak", id="a\nforged", text="secret")
            await client.until("done")
    (line,) = [record.getMessage() for record in caplog.records if "forged" in record.getMessage()]
    assert "first_packet_ms=" in line
    assert "\n" not in line
    assert "secret" not in line


async def test_health_and_streams_refuse_until_the_model_is_warm():
    loaded = threading.Event()
    config = Config(port=0)
    server = Server(config, Application(config, lambda _: loaded.wait() and FakeBackend()))
    task = asyncio.create_task(server.serve())
    async with http_client() as http:
        assert (await http.get(f"{server.url}/health")).status_code == 503
        async with websockets.connect(server.url.replace("http", "ws") + "/v1/stream") as early:
            assert "not warm" in json.loads(await early.recv())["message"]
        loaded.set()
        await server.ready.wait()
        response = await http.get(f"{server.url}/health")
    server.stop()
    await task
    assert (response.status_code, response.json()["status"], response.json()["realtime"]) == (200, "healthy", True)


async def test_a_slow_model_says_so():
    async with serving(FakeBackend(fixed_s=0.17)) as url, wire(url) as client:
        assert client.log[0]["realtime"] is (await health(url))["realtime"] is False


async def test_a_client_that_does_not_read_loses_only_its_own_slot(backend):
    async def has_stopped_for_good():
        """A slot is also free for a moment when the engine gets ahead of the text."""
        steps = len(backend.batches)
        await asyncio.sleep(0.3)
        return await is_idle(url) and len(backend.batches) == steps

    async with serving(backend, engine={"read_timeout_s": 1.5}) as url:
        narrow = socket.socket()
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        narrow.connect(("127.0.0.1", urlsplit(url).port))
        async with wire(url, sock=narrow, max_queue=1) as deaf, wire(url) as other:
            await deaf.send("speak", text=words(3000), live=False)
            await deaf.until("start")
            await other.send("speak", text=words(3))
            assert (await other.until("done"))["reason"] == "complete"
            await eventually(has_stopped_for_good)
            done = await deaf.until("done")
    assert done["error"]["code"] == "timeout"
    assert done["audio_ms"] < 300_000


async def test_a_hundred_clients_that_vanish_leave_every_slot_free():
    backend = FakeBackend(slots=100)

    async def vanish():
        async with wire(url) as client:
            await client.send("speak", text=words(600))
            await client.until("audio")
            await everyone_hears.wait()
            client.socket.transport.abort()

    everyone_hears = asyncio.Barrier(100)
    async with serving(backend, engine={"max_lead_s": 1, "queue_timeout_s": 60}) as url:
        await asyncio.gather(*(vanish() for _ in range(100)))
        await eventually(lambda: is_idle(url), timeout_s=10)
        assert not backend.streams
        async with wire(url) as client:
            await client.send("speak", text="1")
            assert (await client.until("done"))["reason"] == "complete"


async def test_health_names_a_fast_path_that_failed(backend):
    backend.capabilities = replace(backend.capabilities, warnings=("CUDA graphs FAILED",))
    async with serving(backend) as url:
        assert (await health(url))["warnings"] == ["CUDA graphs FAILED"]
