"""The Wyoming port, driven by the `wyoming` package as Home Assistant drives it."""

import asyncio
import contextlib
import json
import re
import socket
import time

import pytest
from wyoming.audio import AudioChunk, AudioStart
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.event import Event, async_read_event
from wyoming.info import Describe, Info, SelectProgram
from wyoming.ping import Ping, Pong
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from tests.doubles import FakeBackend, levels, words
from tests.hearing import assert_says
from tests.serving import eventually, is_idle, served, wire
from voxwire.base.errors import SetupError
from voxwire.config import Config
from voxwire.config.loading import load_config
from voxwire.server.exposure import listen_for_wyoming

ON = {"port": 0}


@pytest.fixture
async def server(backend):
    async with served(backend, wyoming=ON, limits={"max_message_bytes": 4096, "max_text_chars": 2000}) as server:
        yield server
    assert not backend.streams


@contextlib.asynccontextmanager
async def asking(server, *messages):
    async with AsyncClient.from_uri(server.wyoming_url) as client:
        await send(client, *messages)
        yield client


async def send(client, *messages):
    for message in messages:
        await client.write_event(message if isinstance(message, Event) else message.event())


async def until(client, last_type=None):
    """The events up to that one, or up to the end of the connection."""
    events = []
    async with asyncio.timeout(60):
        while event := await client.read_event():
            events.append(event)
            if event.type == last_type:
                return events
    assert last_type is None, events[-1:]
    return events


def audio(events):
    return b"".join(AudioChunk.from_event(event).audio for event in events if event.type == "audio-chunk")


def outline(events):
    """Each event but the audio, with an error's code in place of its type."""
    kept = [event for event in events if event.type != "audio-chunk"]
    return [Error.from_event(event).code if event.type == "error" else event.type for event in kept]


@contextlib.asynccontextmanager
async def raw(server):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(server.wyoming_url.rpartition(":")[2]))
    with contextlib.closing(writer):
        yield reader, writer


async def test_streamed_text_is_heard_once_and_hanging_up_interrupts(piper_server):
    first, second = "Good morning and welcome home. ", "I have locked the front door."
    async with asking(piper_server, Describe()) as client:
        (program,) = Info.from_event(await client.read_event()).tts
    assert program.installed
    assert program.supports_synthesize_streaming
    assert {voice.name: voice.languages for voice in program.voices}["en_US-ljspeech-medium"] == ["en_US"]

    voice = SynthesizeVoice(name="en_US-ljspeech-medium")
    chunks = [SynthesizeChunk(token) for token in re.findall(r"\S+\s*", first + second)]
    async with asking(piper_server, SynthesizeStart(voice), *chunks[:6]) as client:
        events = await until(client, "audio-chunk")  # before the text has ended
        await send(client, *chunks[6:], Synthesize(first + second, voice), SynthesizeStop())
        events += await until(client, "synthesize-stopped")
    assert outline(events) == ["audio-start", "audio-stop", "synthesize-stopped"]
    start = AudioStart.from_event(events[0])
    assert (start.rate, start.width, start.channels) == (22050, 2, 1)
    # Wyoming has no seed. A lost sentence is 0.45.
    await asyncio.to_thread(assert_says, first + second, audio(events), sample_rate=start.rate, error_rate_below=0.21)

    async with asking(piper_server, SynthesizeStart(voice), SynthesizeChunk(first * 2000)) as client:
        await until(client, "audio-chunk")
        assert not await is_idle(piper_server.url)
    await eventually(lambda: is_idle(piper_server.url), timeout_s=5)

    async with asking(piper_server, Synthesize("Hallo.", SynthesizeVoice(language="de_DE"))) as client:
        (error,) = await until(client)
    assert "no loaded voice speaks the language 'de_DE'" in error.data["text"]


async def test_requests_on_one_connection_are_spoken_in_order(server):
    streamed = SynthesizeStart(), SynthesizeChunk("2"), SynthesizeChunk("0 30."), Synthesize("20 30."), SynthesizeStop()
    only_repeated = SynthesizeStart(), Synthesize("40."), SynthesizeStop()
    blank = Synthesize(" "), SynthesizeStart(), SynthesizeStop()
    async with asking(server, SelectProgram("voxwire"), Synthesize("10."), *streamed, *only_repeated, *blank) as client:
        events = [event for _ in range(3) for event in await until(client, "synthesize-stopped")]
    whole, stream = ["audio-start", "audio-stop"], ["audio-start", "audio-stop", "synthesize-stopped"]
    assert outline(events) == whole + stream + stream + whole + stream
    assert levels(audio(events)) == [10, 20, 30, 40]


async def test_a_long_message_does_not_wait_for_its_playback(server):
    async with asking(server, Synthesize(words(60))) as client, asyncio.timeout(20):
        assert len(audio(await until(client, "audio-stop"))) > 59 * 96000


@pytest.mark.parametrize(
    ("asked", "unknown", "speaks"),
    [
        ({"name": "Other"}, "error", "other"),
        ({"name": "amy"}, "error", "other"),
        ({"name": "default", "speaker": "anna"}, "error", "anna"),
        ({"name": "crowd", "speaker": "ben"}, "error", "crowd:ben"),
        ({"name": "crowd", "speaker": "anna"}, "error", None),
        ({"name": "nobody"}, "error", None),
        ({"name": "nobody"}, "default", "default"),
    ],
)
async def test_choosing_a_voice(backend, asked, unknown, speaks):
    object.__setattr__(backend.capabilities, "voices", ("default", "other", "anna", "crowd", "crowd:ben"))
    async with (
        served(backend, wyoming=ON, voices={"unknown": unknown, "aliases": {"amy": "other"}}) as server,
        asking(server, Synthesize("Hi.", SynthesizeVoice(**asked))) as client,
    ):
        events = await until(client, "audio-stop" if speaks else None)
    assert backend.options[-1][0] == speaks if speaks else outline(events) == ["unknown_voice"]


async def test_callers_have_the_voices_and_limits_of_the_chosen_key(tmp_path, http):
    keys = {"home": {"secret": "h" * 32, "max_connections": 1}, "work": {"secret": "w" * 32}}
    wyoming = ON | {"allow_no_key": True, "key": "home", "languages": ["de-CH", "fr"]}
    async with served(FakeBackend(clones=True), wyoming=wyoming, keys=keys, data_dir=str(tmp_path)) as server:
        for name, key in keys.items():
            form = {"name": (None, f"at {name}"), "type": (None, "prompt"), "prompt": (None, "calm")}
            headers = {"Authorization": f"Bearer {key['secret']}"}
            (await http.post(f"{server.url}/v1/audio/voices", files=form, headers=headers)).raise_for_status()
        async with asking(server, Describe()) as client:
            voices = Info.from_event(await client.read_event()).tts[0].voices
            async with asking(server, Describe()) as second:
                assert outline(await until(second)) == ["rate_limited"]
    assert {voice.name: voice.languages for voice in voices} == {
        name: ["de_CH", "fr"] for name in ("default", "other", "at home")
    }


def line(type_, **fields):
    return json.dumps({"type": type_, **fields}).encode() + b"\n"


SPEAK = line("synthesize", data={"text": "Open the door."})
START = line("synthesize-start")
FAULTS = [
    (b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\n\r\n\n" + SPEAK, "not HTTP"),
    (b"\x16\x03\x01\x02\x00", "not HTTP or TLS"),
    (b"{nonsense\n" + SPEAK, "not valid JSON"),
    (b'{"type": "\xff"}\n', "not UTF-8"),
    (b'{"type": 5}\n', "needs a type"),
    (line("synthesize", data=[]), "data that is an object"),
    (line("synthesize", data_length=-1), "data_length must be"),
    (line("synthesize", payload_length=True), "payload_length must be"),
    (line("synthesize", data_length=2) + b"[]", "must be a JSON object"),
    (line("synthesize", data_length=10**12), "the limit is 4096"),
    (line("audio-chunk", payload_length=4096) + bytes(1_000_000), "the limit is 4096"),
    (b'{"type": "' + b"a" * 5000, "over the limit of 4096"),
    (b'{"data": ' + b"[" * 1000 + b"\n", "nested"),
    (line("synthesize"), "text is required"),
    (line("synthesize", data={"text": 5}), "text: should be a valid string"),
    (line("synthesize", data={"text": "a", "voice": "amy"}), "voice: should be"),
    (line("synthesize", data={"text": "a", "voice": {"name": "\ud800"}}), "voice.name"),
    (line("synthesize", data={"text": "a", "text_format": "html"}), "text_format"),
    (line("synthesize", data={"text": "a" * 2001}), "the limit is 2000"),
    (START + 2 * line("synthesize-chunk", data={"text": " " * 1001}), "the limit is 2000"),
    (START + line("synthesize-chunk", data={"text": None}), "text is required"),
    (START + START, "before the last one's synthesize-stop"),
    (line("synthesize-chunk", data={"text": "a"}), "no synthesize-start"),
    (line("synthesize-stop"), "no synthesize-start"),
    (line("select-program", data={"name": "piper"}), "the only program"),
]


async def test_bad_input_is_explained_and_ends_only_its_own_connection(server, backend, http):
    async with asking(server, SynthesizeStart(), SynthesizeChunk("10 ")) as bystander:
        already_opened = len(backend.opened)
        for content, cause in FAULTS:
            async with raw(server) as (reader, writer), asyncio.timeout(10):
                writer.write(content)
                assert cause in Error.from_event(await async_read_event(reader)).text
                assert await reader.read() == b""
        await send(bystander, SynthesizeChunk("20."), SynthesizeStop())
        assert levels(audio(await until(bystander, "synthesize-stopped"))) == [10, 20]
    assert backend.opened[already_opened:] == ["10 20."]
    metrics = (await http.get(f"{server.url}/metrics")).text
    assert sum(map(float, re.findall(r'errors_total{.*"wyoming"} (.*)', metrics))) == len(FAULTS)


async def test_an_unknown_event_is_refused_and_the_connection_goes_on(server):
    async with asking(server, Event("transcribe", {"a": 1}, payload=SPEAK), Synthesize("10.")) as client:
        events = await until(client, "audio-stop")
        await send(client, Ping("héllo"))
        assert Pong.from_event(await client.read_event()).text == "héllo"
    assert (outline(events), levels(audio(events))) == (["unsupported", "audio-start", "audio-stop"], [10])


async def test_an_event_may_come_a_byte_at_a_time(server):
    async with raw(server) as (reader, writer):
        for byte in line("ping", data={"text": "a"}, data_length=13) + b'{"text": "b"}':
            writer.write(bytes([byte]))
            await asyncio.sleep(0.001)
        assert Pong.from_event(await async_read_event(reader)).text == "b"


async def test_failed_speech_is_not_passed_off_as_whole(server):
    async with asking(server, Synthesize("Go on. CRASH.")) as client:
        assert outline(await until(client)) == ["audio-start", "internal"]


async def test_silent_and_idle_connections_are_dropped(backend):
    limits = {"header_timeout_s": 0.2, "idle_timeout_s": 0.6, "text_timeout_s": 0.2}
    async with (
        served(backend, wyoming=ON, limits=limits) as server,
        asking(server) as silent,
        asking(server, Ping()) as idle,
        asking(server, SynthesizeStart()) as stalled,
    ):
        ends = [outline(await until(client)) for client in (silent, idle, stalled)]
    assert ends == [[], ["pong", "timeout"], ["timeout"]]


async def test_connections_share_the_servers_limit_and_silent_ones_crowd_nobody_out(backend):
    async with (
        served(backend, wyoming=ON, limits={"max_connections": 2, "header_timeout_s": 600.0}) as server,
        asking(server) as oldest,
        asking(server),
        wire(server.url),
        asking(server, Ping()) as admitted,
    ):
        assert outline(await until(admitted, "pong")) == ["pong"]
        assert await until(oldest) == []
        async with asking(server, Ping()) as refused:
            assert outline(await until(refused)) == ["overloaded"]


async def test_a_client_that_stops_reading_loses_its_slot_and_then_its_connection(backend, http):
    async def has_sessions():
        return "voxwire_sessions 0.0" not in (await http.get(f"{server.url}/metrics")).text

    async def has_none():
        return not await has_sessions()

    async with served(backend, wyoming=ON, engine={"read_timeout_s": 0.3}) as server, raw(server) as (_, writer):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        writer.write(line("synthesize", data={"text": words(1000)}))
        await eventually(has_sessions)
        await eventually(has_none)
        await eventually(lambda: not backend.streams)


async def test_a_flood_is_held_to_its_share_while_the_model_works():
    async def count_pongs():
        nonlocal pongs
        while await reader.readline():
            pongs += 1

    backend, pongs, pings = FakeBackend(fixed_s=0.05), 0, 50_000
    async with served(backend, wyoming=ON) as server, asking(server, Synthesize(words(30))) as listener:
        await until(listener, "audio-chunk")
        async with raw(server) as (reader, writer):
            counting, began_s = asyncio.create_task(count_pongs()), time.monotonic()
            writer.write(line("ping") * pings)
            for _ in range(8):
                await until(listener, "audio-chunk")
            counting.cancel()
            writer.transport.abort()
    # Each ping is charged at least 80 µs, against 50 ms of savings and 5% of the time, earned and lent.
    assert 0 < pongs < (0.05 + 0.1 * (time.monotonic() - began_s)) / 80e-6


@pytest.mark.parametrize("drain_s", [0, 30])
async def test_a_shutdown_lets_accepted_text_finish_only_while_it_drains(server, drain_s):
    async with asking(server, SynthesizeStart(), SynthesizeChunk("10 "), Ping()) as client:
        await until(client, "pong")
        server.stop(drain_s)
        if drain_s:
            async with asking(server, Synthesize("Too late.")) as late:
                assert outline(await until(late)) == ["overloaded"]
            await send(client, SynthesizeChunk("20."), SynthesizeStop())
        events = await until(client)
    finished = ["audio-start", "audio-stop", "synthesize-stopped"] if drain_s else []
    assert (outline(events), levels(audio(events))) == ([*finished, "overloaded"], [10, 20] if drain_s else [])


@pytest.mark.parametrize(
    "settings",
    [
        {"host": "0.0.0.0", "allow_no_key": True, "wyoming": ON},
        {"wyoming": ON | {"host": "0.0.0.0"}},
        {"api_key": "k" * 32, "wyoming": ON},
    ],
)
def test_the_port_is_not_opened_where_a_key_is_expected(settings):
    with pytest.raises(SetupError, match="--wyoming-allow-no-key"):
        listen_for_wyoming(Config.model_validate(settings))


def test_the_port_is_off_by_default_and_its_mistakes_are_named():
    assert listen_for_wyoming(Config()) is None
    with pytest.raises(SetupError, match=r"wyoming\.key"):
        load_config(None, {}, {"wyoming": {"key": "nobody"}})
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SetupError, match="--wyoming-port"):
        listen_for_wyoming(Config.model_validate({"wyoming": {"port": taken.getsockname()[1]}}))
