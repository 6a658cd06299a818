"""The six real clients, each behind the same two calls. Every one is given our URL before it connects."""

import asyncio
import base64
import contextlib
import itertools
from typing import NamedTuple

import aiohttp
from cartesia import AsyncCartesia
from elevenlabs import ElevenLabs
from livekit.agents import APIConnectOptions
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.plugins import cartesia, elevenlabs
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.cartesia.tts import CartesiaTTSService
from pipecat.services.elevenlabs.tts import ElevenLabsTTSService
from pipecat.tests.utils import run_test

from tests.integrations.test_pipecat import Bot, audio, of, reply
from tests.production.callers import ONE
from tests.serving import eventually

RATE = 24000
# Ids of the hosted services' own voices, which no server of ours has.
ELEVENLABS_VOICE, CARTESIA_VOICE = "21m00Tcm4TlvDq8ikWAM", "6ccbfb76-1fc6-48f7-b71d-91ac6298247b"
RAW = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": RATE}


class Heard(NamedTuple):
    pcm: bytes
    sample_rate: int
    words: list[tuple[str, float]]  # each with its start, in seconds


def socket_url(url):
    return url.replace("http", "ws", 1)


class ElevenLabsSdk:
    """`convert_realtime` drops the socket's times, so they come from the same text over HTTP."""

    def __init__(self, url):
        self.speech = ElevenLabs(base_url=f"{url}/elevenlabs", api_key=ONE).text_to_speech

    def _stream(self, tokens):
        return self.speech.convert_realtime(
            ELEVENLABS_VOICE, text=iter(tokens), model_id="eleven_flash_v2_5", output_format="pcm_24000"
        )

    async def speak(self, tokens):
        return Heard(await asyncio.to_thread(lambda: b"".join(self._stream(tokens))), RATE, [])

    async def timed(self, text):
        stream = self.speech.stream_with_timestamps(ELEVENLABS_VOICE, text=text, output_format="pcm_24000")
        chunks = await asyncio.to_thread(list, stream)
        aligned = [chunk.alignment for chunk in chunks if chunk.alignment]
        timed = [pair for it in aligned for pair in zip(it.characters, it.character_start_times_seconds, strict=True)]
        runs = [list(run) for is_space, run in itertools.groupby(timed, lambda it: it[0] == " ") if not is_space]
        words = [("".join(char for char, _ in run), run[0][1]) for run in runs]
        return Heard(b"".join(base64.b64decode(chunk.audio_base_64) for chunk in chunks), RATE, words)

    async def interrupt(self, text):
        with contextlib.closing(self._stream([text])) as stream:
            await asyncio.to_thread(next, stream)
            await asyncio.to_thread(stream.close)


class CartesiaSdk:
    def __init__(self, connection):
        self.connection = connection

    def _context(self):
        return self.connection.context(model_id="sonic-3", voice=CARTESIA_VOICE, output_format=RAW, add_timestamps=True)

    async def speak(self, tokens):
        context = self._context()
        for token in tokens:
            await context.push(token)
        await context.no_more_inputs()
        events = [event async for event in context.receive()]
        assert events[-1].type == "done"
        timed = [event.word_timestamps for event in events if event.type == "timestamps"]
        words = [pair for it in timed for pair in zip(it.words, it.start, strict=True)]
        return Heard(b"".join(event.audio for event in events if event.type == "chunk"), RATE, words)

    async def interrupt(self, text):
        context = self._context()
        await context.push(text, continue_=False)
        async with contextlib.aclosing(context.receive()) as events:
            await anext(events)
        await context.cancel()


class Pipecat:
    """Its times count from the moment at which its first audio came."""

    def __init__(self, bot):
        self.bot = bot

    async def speak(self, tokens):
        self.bot.seen.clear()
        await self.bot.send(*reply(*tokens))
        await eventually(lambda: of(frames.TTSStoppedFrame, self.bot.seen))
        assert self.bot.errors == []
        timed = of(frames.TTSTextFrame, self.bot.seen)
        return Heard(audio(self.bot.seen), RATE, [(it.text, (it.pts - timed[0].pts) / 1e9) for it in timed])

    async def interrupt(self, text):
        await self.bot.send(*reply(text))
        await eventually(lambda: audio(self.bot.seen))
        await self.bot.send(frames.InterruptionFrame())
        await eventually(lambda: of(frames.InterruptionFrame, self.bot.seen))


class LiveKit:
    def __init__(self, tts):
        self.tts = tts

    def _stream(self):
        return self.tts.stream(conn_options=APIConnectOptions(max_retry=0, timeout=60))

    async def speak(self, tokens):
        async with self._stream() as stream:
            for token in tokens:
                stream.push_text(token)
            stream.end_input()
            got = [event.frame async for event in stream]
        timed = [word for frame in got for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])]
        words = [(word.strip(), word.start_time) for word in timed]
        return Heard(b"".join(bytes(frame.data) for frame in got), got[0].sample_rate, words)

    async def interrupt(self, text):
        """Its plugins tell the server nothing once the text has ended, so this interrupts before that."""
        async with self._stream() as stream:
            stream.push_text(text)
            played_s = 0.0
            while played_s < 1.5:
                played_s += (await anext(stream)).frame.duration


@contextlib.asynccontextmanager
async def elevenlabs_sdk(url):
    yield ElevenLabsSdk(url)


@contextlib.asynccontextmanager
async def cartesia_sdk(url):
    base = f"{url}/cartesia"
    async with (
        AsyncCartesia(base_url=base, websocket_base_url=socket_url(base), api_key=ONE) as client,
        client.tts.websocket_connect() as connection,
    ):
        yield CartesiaSdk(connection)


@contextlib.asynccontextmanager
async def _pipecat(service):
    bot = Bot(service)
    pipeline = Pipeline([service, bot.loudspeaker, LLMAssistantAggregator(bot.context)])
    running = asyncio.create_task(run_test(pipeline, frames_to_send=[], send_end_frame=False, start_timeout=30))
    await eventually(lambda: of(frames.StartFrame, bot.seen))
    try:
        yield Pipecat(bot)
    finally:
        await service.push_frame(frames.CancelWorkerFrame(), FrameDirection.UPSTREAM)
        await asyncio.wait_for(running, 30)


def _pipecat_arguments(service, voice):
    # By default it gives a context up after three seconds without audio, which a busy machine can take.
    return {"api_key": ONE, "sample_rate": RATE, "settings": service.Settings(voice=voice), "stop_frame_timeout_s": 60}


def pipecat_elevenlabs(url, **more):
    arguments = _pipecat_arguments(ElevenLabsTTSService, ELEVENLABS_VOICE) | more
    return _pipecat(ElevenLabsTTSService(url=f"{socket_url(url)}/elevenlabs", **arguments))


def pipecat_cartesia(url, **more):
    arguments = _pipecat_arguments(CartesiaTTSService, CARTESIA_VOICE) | more
    return _pipecat(CartesiaTTSService(url=f"{socket_url(url)}/cartesia/tts/websocket", **arguments))


@contextlib.asynccontextmanager
async def _livekit(plugin, base_url, **more):
    async with aiohttp.ClientSession() as http, plugin.TTS(base_url=base_url, http_session=http, **more) as tts:
        yield LiveKit(tts)


def livekit_elevenlabs(url, api_key=ONE, **more):
    return _livekit(elevenlabs, f"{url}/elevenlabs/v1", api_key=api_key, **more)


def livekit_cartesia(url, api_key=ONE, **more):
    return _livekit(cartesia, f"{url}/cartesia", api_key=api_key, **more)
