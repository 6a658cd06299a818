import asyncio
import contextlib
from urllib.parse import urlsplit

import pytest
from pipecat.frames import frames
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.services.tts_service import TextAggregationMode
from pipecat.tests.utils import run_test

from tests.doubles import FakeBackend, levels, words
from tests.hearing import transcribe, word_error_rate
from tests.serving import eventually, is_idle, serving
from voxwire.bench.prompts import PROMPTS
from voxwire.integrations.pipecat import VoxwireTTSService


def of(kind, seen):
    return [frame for frame in seen if isinstance(frame, kind)]


def audio(seen):
    return b"".join(frame.audio for frame in of(frames.TTSAudioRawFrame, seen))


@contextlib.asynccontextmanager
async def pipeline(service):
    """Gives a function that sends frames, and the list of all that the service has pushed."""
    seen = []
    service.add_event_handler("on_before_push_frame", lambda _, frame: seen.append(frame))
    running = asyncio.create_task(run_test(service, frames_to_send=[], send_end_frame=False, start_timeout=30))
    await eventually(lambda: of(frames.StartFrame, seen))

    async def send(*sent):
        for frame in sent:
            await service.queue_frame(frame)

    try:
        yield send, seen
    finally:
        await service.push_frame(frames.EndWorkerFrame(), FrameDirection.UPSTREAM)
        await asyncio.wait_for(running, 30)


def reply(*tokens):
    return [frames.LLMFullResponseStartFrame(), *map(frames.LLMTextFrame, tokens), frames.LLMFullResponseEndFrame()]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_pipecats_own_openai_service(piper_url):
    service = OpenAITTSService(base_url=f"{piper_url}/24k/v1", api_key="any")
    down, _ = await run_test(service, frames_to_send=[frames.TTSSpeakFrame(PROMPTS[9])], start_timeout=30)
    assert 3.5 < len(audio(down)) / 48000 < 6.5
    assert word_error_rate([PROMPTS[9]], [transcribe(audio(down), 24000)]) < 0.15


@pytest.mark.parametrize("mode", [TextAggregationMode.SENTENCE, TextAggregationMode.TOKEN])
async def test_streamed_text_is_spoken_with_word_times(url, mode):
    sent = reply("On", "e two", ". Three", " four.")
    down, up = await run_test(
        VoxwireTTSService(url=url, text_aggregation_mode=mode), frames_to_send=sent, start_timeout=30
    )
    timed = of(frames.TTSTextFrame, down)
    assert [frame.text.strip() for frame in timed] == ["One", "two.", "Three", "four."]
    assert [(frame.pts - timed[0].pts) / 1e9 for frame in timed] == pytest.approx([0, 0.16, 0.32, 0.48], abs=0.001)
    assert {frame.sample_rate for frame in of(frames.TTSAudioRawFrame, down)} == {24000}
    assert (len(audio(down)), len(of(frames.TTSStoppedFrame, down)), of(frames.ErrorFrame, up)) == (30720, 1, [])


async def test_an_interruption_frees_the_slot_and_nothing_of_it_comes_back(url):
    async with pipeline(VoxwireTTSService(url=url, sample_rate=48000)) as (send, seen):
        await send(frames.TTSSpeakFrame(words(600)))
        await eventually(lambda: audio(seen))
        await send(frames.InterruptionFrame())
        await eventually(lambda: of(frames.InterruptionFrame, seen))
        await eventually(lambda: is_idle(url), timeout_s=5)
        seen.clear()
        await send(*reply("10 20"))
        await eventually(lambda: of(frames.TTSStoppedFrame, seen))
        assert levels(audio(seen)) == [10, 20]


async def test_a_refusal_is_an_error_frame(url):
    _, up = await run_test(VoxwireTTSService(url=url, voice="nobody"), frames_to_send=reply("Hi."), start_timeout=30)
    assert "unknown_voice" in of(frames.ErrorFrame, up)[0].error


async def test_it_reconnects_to_a_restarted_server():
    async with contextlib.AsyncExitStack() as first:
        url = await first.enter_async_context(serving(FakeBackend()))
        service = VoxwireTTSService(url=url, sample_rate=48000)
        async with pipeline(service) as (send, seen):
            await first.aclose()
            async with serving(FakeBackend(), port=urlsplit(url).port):
                await eventually(lambda: service._is_open() and not service._reconnect_in_progress)
                await send(*reply("10 20"))
                await eventually(lambda: of(frames.TTSStoppedFrame, seen))
                assert levels(audio(seen)) == [10, 20]
