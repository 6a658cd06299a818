"""Real clients of ElevenLabs and Cartesia, with their own voice and model ids. Times are judged by the waveform."""

import asyncio
import base64
import contextlib
import io
import itertools
import ssl
import threading

import aiohttp
import av
import numpy as np
import pytest
import soundfile
from cartesia import AsyncCartesia, AuthenticationError, NotFoundError
from elevenlabs import AsyncElevenLabs, VoiceSettings
from elevenlabs.core.api_error import ApiError
from livekit.agents import APIError, APIStatusError
from pipecat.frames import frames
from pipecat.services.cartesia.tts import CartesiaHttpTTSService
from pipecat.services.elevenlabs.tts import ElevenLabsHttpTTSService
from pipecat.services.tts_service import TextAggregationMode
from pipecat.tests.utils import run_test

from tests.doubles import PATCH_S, FakeBackend, words
from tests.hearing import assert_says
from tests.hosted import clients
from tests.hosted.clients import CARTESIA_VOICE, ELEVENLABS_VOICE, RATE, RAW
from tests.integrations.test_pipecat import audio, of, reply
from tests.production.callers import ONE
from tests.serving import eventually, served, serving, wire

pytestmark = pytest.mark.xdist_group("clients")

STREAMING = [
    clients.cartesia_sdk,
    clients.pipecat_elevenlabs,
    clients.pipecat_cartesia,
    clients.livekit_elevenlabs,
    clients.livekit_cartesia,
]
TOKENS = ["The ticket cost", "s $1", "2 today", ".", " Many", " people", " want to", " buy one."]
TEXT = "".join(TOKENS)
# FakeBackend says each number for 160 ms, at that level. It pauses between sentences, as a real model does.
COUNTING = ["10 2", "0 30 40 50 40 30 20!", " 15 25 35 45 55 45 35 25!", " 10 30."]
PAUSING = {"normalize": False, "sentence_pause_ms": 300}


def samples_of(heard):
    return np.frombuffer(heard.pcm, "<i2") / 32768


def onsets_s(heard):
    """Where sound begins: at the start, and after the longest silence."""
    frame, samples = heard.sample_rate // 100, samples_of(heard)
    loud = np.flatnonzero(samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1) > 0.01)
    return loud[0] / 100, loud[np.argmax(np.diff(loud)) + 1] / 100


def check_heard(heard):
    assert_says(TEXT, heard.pcm, sample_rate=heard.sample_rate, error_rate_below=0.2)


def check_times(heard, counts_from_first_word=False):
    assert [word for word, _ in heard.words] == TEXT.split()
    starts_s, (first_s, second_s) = dict(heard.words), onsets_s(heard)
    offset_s = first_s * counts_from_first_word
    assert [starts_s["The"] + offset_s, starts_s["Many"] + offset_s] == pytest.approx([first_s, second_s], abs=0.1)


def check_counting(heard, text):
    """Each word's level must be in the audio just after the word's start, and still just before its end."""
    assert [word for word, _ in heard.words] == text.split()
    samples = samples_of(heard)
    for word, start_s in heard.words:
        places = [round((start_s + into_s) * heard.sample_rate) for into_s in (0.012, PATCH_S - 0.012)]
        level = int(word.strip("!."))  # MP3 at a low bit rate comes out 5% quieter.
        assert 100 * samples[places] == pytest.approx([level] * 2, rel=0.08, abs=1.5), word


@pytest.mark.parametrize("connect", STREAMING)
async def test_whisper_hears_streamed_text_and_its_words_are_timed(piper_url, connect):
    async with connect(piper_url) as client:
        heard = await client.speak(TOKENS)
    check_heard(heard)
    check_times(heard, isinstance(client, clients.Pipecat))


@contextlib.asynccontextmanager
async def behind_tls(url, tls):
    """Yield an https URL for a server that is already running, which saves loading its model again."""

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tls.files["certificate"], tls.files["private_key"])
    context.num_tickets = 0  # as on the server's own TLS
    with contextlib.closing(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)) as front:
        yield f"https://127.0.0.1:{front.sockets[0].getsockname()[1]}"


async def test_whisper_hears_the_elevenlabs_sdk_over_tls_and_its_words_are_timed(piper_url, tls):
    async with behind_tls(piper_url, tls) as url:
        client = clients.ElevenLabsSdk(url)
        heard, timed = await client.speak(TOKENS), await client.timed(TEXT)
    check_heard(heard)
    check_times(timed)


@pytest.mark.parametrize("connect", [*STREAMING, clients.elevenlabs_sdk])
async def test_an_interruption_frees_the_slot_and_the_next_reply_is_whole_and_exactly_timed(connect, request):
    backend, is_sdk = FakeBackend(slots=4), connect is clients.elevenlabs_sdk
    secure = {"tls": request.getfixturevalue("tls").files} if is_sdk else {}
    async with serving(backend, text=PAUSING, api_key=ONE, **secure) as url, connect(url) as client:
        backend.fixed_s = 0.02
        await client.interrupt(words(120))
        if connect is not clients.livekit_cartesia:  # It sends no cancel, but hangs up when it next speaks.
            await eventually(lambda: not backend.streams)
        assert backend.opened.count("Go on and on.") < 100  # of its 188 sentences
        backend.fixed_s, opened = 0.0005, len(backend.opened)
        text = "".join(COUNTING)
        heard = await (client.timed(text) if is_sdk else client.speak(COUNTING))
        # LiveKit's decoder drops MP3's first, silent frame.
        dropped = bytes(2 * 576 * (connect is clients.livekit_elevenlabs))
        check_counting(heard._replace(pcm=dropped + heard.pcm), text)
        assert not backend.streams
        since = backend.opened[opened:]
        if connect is clients.livekit_cartesia:  # The first reply went on until it hung up.
            since = list(itertools.dropwhile("Go on and on.".__eq__, since))
        assert len(since) < 6


@pytest.mark.parametrize("mode", TextAggregationMode)
@pytest.mark.parametrize("connect", [clients.pipecat_elevenlabs, clients.pipecat_cartesia])
async def test_pipecat_rebuilds_a_reply_that_has_markup(backend, connect, mode):
    text = 'It is **$5**, Dr. Lee 😀.\n\nGo <break time="0.1s"/> now—fast.'
    async with (
        serving(backend, text={"sentence_pause_ms": 0}) as url,
        connect(url, text_aggregation_mode=mode) as client,
    ):
        heard = await client.speak([text[at : at + 3] for at in range(0, len(text), 3)])
        await eventually(lambda: client.bot.history)
    assert client.bot.history[0].split() == text.split()
    starts_s = [start_s for word, start_s in heard.words if word.strip().startswith(("It", "Go", "now"))]
    assert starts_s == pytest.approx([0, 6 * PATCH_S, 7 * PATCH_S + 0.1], abs=0.002)


async def test_pipecats_http_services(backend):
    async with serving(backend, text=PAUSING) as url, aiohttp.ClientSession() as http:
        for kind, base_url in ((ElevenLabsHttpTTSService, "elevenlabs"), (CartesiaHttpTTSService, "cartesia")):
            settings = {"settings": kind.Settings(voice="any"), "sample_rate": RATE, "aiohttp_session": http}
            service = kind(base_url=f"{url}/{base_url}", api_key="any", **settings)
            down, _ = await run_test(service, frames_to_send=reply("10 20 30."), start_timeout=30)
            check_counting(clients.Heard(audio(down), RATE, [("10", 0), ("20", 0.16), ("30.", 0.32)]), "10 20 30.")
            assert " ".join(frame.text for frame in of(frames.TTSTextFrame, down)) == "10 20 30."


@pytest.mark.parametrize(
    ("connect", "settings"),
    [(clients.livekit_elevenlabs, {"encoding": "opus_48000_64"}), (clients.livekit_cartesia, {})],
)
async def test_livekit_speaks_a_whole_text_and_one_with_nothing_to_say(url, connect, settings):
    async with connect(url, **settings) as client:
        assert (await client.tts.synthesize("TONE TONE").collect()).duration == pytest.approx(0.32, abs=0.04)
        assert not samples_of(await client.speak(["…"])).any()


async def test_livekit_is_told_of_errors(backend):
    async with serving(backend, api_key=ONE, voices={"unknown": "error"}) as url:
        async with clients.livekit_cartesia(url) as client:
            with pytest.raises(APIError, match=r"add it to voices\.aliases"):
                await client.speak(["Hello."])
        async with clients.livekit_cartesia(url, api_key="wrong") as client:
            with pytest.raises(APIStatusError, match="401"):
                await client.speak(["Hello."])
        for refused, status in (({"api_key": "wrong"}, "401"), ({"voice_id": "nobody"}, "1008")):
            async with clients.livekit_elevenlabs(url, **refused) as client:
                with pytest.raises(APIStatusError, match=status):
                    await asyncio.wait_for(client.speak(["Hello."]), 20)
        async with clients.livekit_elevenlabs(url, voice_id="other") as client:
            assert [voice.id for voice in await client.tts.list_voices()] == ["default", "other"]
            with pytest.raises(APIError):
                await client.speak(["CRASH."])


def decoded(content):
    with av.open(io.BytesIO(content)) as file:
        seconds = sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
        return file.streams.audio[0].codec_context, seconds


async def test_the_elevenlabs_sdk_over_http(backend):
    voices = {"aliases": {ELEVENLABS_VOICE: "other"}, "unknown": "error"}
    async with serving(backend, api_key=ONE, voices=voices) as url:
        client = AsyncElevenLabs(base_url=f"{url}/elevenlabs", api_key=ONE)
        speech = client.text_to_speech

        async def spoken(method, **more):
            return b"".join([piece async for piece in method(ELEVENLABS_VOICE, text="TONE TONE", **more)])

        codec, seconds = decoded(await spoken(speech.convert, model_id="eleven_multilingual_v2", seed=7))
        assert (codec.name, codec.sample_rate, codec.bit_rate) == ("mp3float", 44100, 128000)
        assert (seconds, backend.options[-1][0], backend.options[-1][1].seed) == (
            pytest.approx(0.35, abs=0.03),
            "other",
            7,
        )
        assert len(await spoken(speech.stream, output_format="ulaw_8000")) == 2560
        wav = await spoken(speech.convert, output_format="wav_16000", voice_settings=VoiceSettings(speed=0.8))
        assert soundfile.info(io.BytesIO(wav)).duration == pytest.approx(0.4, abs=0.03)

        text = " 10 20 😀\n30 …"
        whole = await speech.convert_with_timestamps(ELEVENLABS_VOICE, text=text, output_format="pcm_24000")
        assert "".join(whole.alignment.characters) == text
        assert whole.alignment.character_start_times_seconds[:6] == [0, 0, 0.08, 0.16, 0.16, 0.24]
        check_counting(clients.Heard(base64.b64decode(whole.audio_base_64), RATE, [("10", 0), ("20", 0.16)]), "10 20")

        assert [it.voice_id for it in (await client.voices.get_all()).voices] == ["default", "other", ELEVENLABS_VOICE]
        assert [it.voice_id for it in (await client.voices.search(search="OTH")).voices] == ["other"]
        assert (await client.voices.get(ELEVENLABS_VOICE)).voice_id == ELEVENLABS_VOICE
        assert [(it.model_id, it.can_do_text_to_speech) for it in await client.models.list()] == [("fake", True)]
        with pytest.raises(ApiError) as raised:
            await speech.convert_with_timestamps("nobody", text="Hello.")
        assert (raised.value.status_code, raised.value.body["detail"]["status"]) == (404, "voice_not_found")


async def test_tls_sends_no_ticket_on_which_the_sdks_handshake_could_hang(backend, tls):
    async with serving(backend, tls=tls.files) as url, wire(url) as client:
        assert not client.socket.transport.get_extra_info("ssl_object").session.has_ticket


async def test_the_elevenlabs_sdk_raises_what_its_socket_was_refused_for(backend, tls):
    async with serving(backend, tls=tls.files, voices={"unknown": "error"}) as url:
        with pytest.raises(ApiError, match=r"add it to voices\.aliases, or set voices\.unknown = .default."):
            await clients.ElevenLabsSdk(url).speak(["Hello."])


async def test_the_elevenlabs_sdk_raises_if_its_text_came_too_late(backend, tls):
    has_ended = threading.Event()

    def tokens():
        yield from ("10. ", "20 ")
        assert has_ended.wait(20)

    async with served(backend, tls=tls.files, limits={"text_timeout_s": 0.05}) as server:
        speaking = asyncio.create_task(clients.ElevenLabsSdk(server.url).speak(tokens()))
        await eventually(lambda: "10." in backend.opened and not server._uvicorn.server_state.connections)
        has_ended.set()
        with pytest.raises(ApiError, match="no text came"):
            await speaking


async def test_the_cartesia_sdk_over_http(backend):
    async with (
        serving(backend, api_key=ONE, voices={"aliases": {CARTESIA_VOICE: "other"}, "unknown": "error"}) as url,
        AsyncCartesia(base_url=f"{url}/cartesia", api_key=ONE) as client,
    ):
        asked = {"model_id": "sonic-3", "voice": {"mode": "id", "id": CARTESIA_VOICE}, "transcript": "20 40"}
        for encoding, subtype in {"f32le": "FLOAT", "s16le": "PCM_16", "mulaw": "ULAW", "alaw": "ALAW"}.items():
            wav = {"container": "wav", "encoding": f"pcm_{encoding}", "sample_rate": 8000}
            response = await client.tts.generate(**asked, output_format=wav, generation_config={"volume": 0.5})
            with soundfile.SoundFile(io.BytesIO(await response.read())) as file:
                assert (file.subtype, file.frames) == (subtype, 2560)
                assert file.read()[[640, 1920]] == pytest.approx([0.1, 0.2], abs=0.005)
        mp3 = {"container": "mp3", "sample_rate": 24000, "bit_rate": 192000}
        assert decoded(await (await client.tts.generate(**asked, output_format=mp3)).read())[0].bit_rate == 160000

        stream = await client.tts.generate_sse(**asked, output_format=RAW, add_timestamps=True, context_id="c")
        events = [event async for event in stream]
        timed = [it.word_timestamps for it in events if it.type == "timestamps"]
        heard = [pair for it in timed for pair in zip(it.words, it.start, strict=True)]
        check_counting(clients.Heard(b"".join(it.audio for it in events if it.type == "chunk"), RATE, heard), "20 40")
        assert (events[-1].type, {event.context_id for event in events}) == ("done", {"c"})

        assert [voice.id async for voice in client.voices.list(limit=2)] == ["default", "other", CARTESIA_VOICE]
        assert (await client.voices.get("other")).name == "other"
        with pytest.raises(NotFoundError, match="voice_not_found"):
            await client.tts.generate(**asked | {"voice": "nobody"}, output_format=RAW)
        with pytest.raises(AuthenticationError):
            await client.with_options(api_key="wrong").voices.get("other")
