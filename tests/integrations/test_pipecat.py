"""The service in a real pipeline. Pipecat's transport plays in real time, and its aggregator keeps the history."""

import asyncio
import contextlib
import time

import pytest
from loguru import logger
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TextAggregationMode
from pipecat.tests.utils import run_test
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams

from tests.doubles import PATCH_S, RATE, levels, words
from tests.hearing import assert_says
from tests.integrations.conditions import Restartable, counting
from tests.serving import eventually, is_idle, serving
from voxwire.integrations import pipecat as plugin
from voxwire.integrations.pipecat import VoxwireTTSService
from voxwire.tools.bench.prompts import PROMPTS

pytestmark = pytest.mark.xdist_group("clients")

START, END, Text = frames.LLMFullResponseStartFrame, frames.LLMFullResponseEndFrame, frames.LLMTextFrame


class Loudspeaker(BaseOutputTransport):
    def __init__(self):
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_sample_rate=RATE))
        self.played, self._busy_until_s = b"", 0.0

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        self.played += frame.audio
        now_s = time.monotonic()
        self._busy_until_s = max(self._busy_until_s, now_s - 0.1) + frame.num_frames / RATE
        await asyncio.sleep(self._busy_until_s - now_s)
        return True


class Bot:
    def __init__(self, service):
        self.service, self.loudspeaker, self.context, self.seen = service, Loudspeaker(), LLMContext(), []
        service.add_event_handler("on_before_push_frame", lambda _, frame: self.seen.append(frame))

    @property
    def heard(self):
        return levels(self.loudspeaker.played)

    @property
    def history(self):
        return [message["content"] for message in self.context.messages]

    @property
    def errors(self):
        return [frame.error for frame in of(frames.ErrorFrame, self.seen)]

    async def send(self, *sent):
        for frame in sent:
            await self.service.queue_frame(frame)

    async def answer(self, *tokens):
        """Returns once the service is done with the reply, which may still be playing."""
        count = len(of(END, self.seen))
        await self.send(*reply(*tokens))
        await eventually(lambda: len(of(END, self.seen)) > count)

    async def interrupt(self):
        count = len(self.history)
        await self.send(frames.InterruptionFrame())
        await eventually(lambda: len(self.history) > count, timeout_s=5)


@contextlib.asynccontextmanager
async def bot_of(url, **arguments):
    bot = Bot(VoxwireTTSService(url=url, sample_rate=RATE, **arguments))
    pipeline = Pipeline([bot.service, bot.loudspeaker, LLMAssistantAggregator(bot.context)])
    running = asyncio.create_task(run_test(pipeline, frames_to_send=[], send_end_frame=False, start_timeout=30))
    await eventually(lambda: of(frames.StartFrame, bot.seen))
    try:
        yield bot
    finally:
        await bot.service.push_frame(frames.CancelWorkerFrame(), FrameDirection.UPSTREAM)
        await asyncio.wait_for(running, 30)


@pytest.fixture(params=list(TextAggregationMode))
def mode(request, monkeypatch):
    shorter = {"_PAUSE_S": 0.1, "_RETRY_S": 0.05, "_RECONNECT_S": 0.05}
    for name, value in shorter.items():
        monkeypatch.setattr(plugin, name, value, raising=False)
    return {"text_aggregation_mode": request.param}


@pytest.fixture
def warnings():
    lines = []
    sink = logger.add(lines.append, level="WARNING")
    yield lines
    logger.remove(sink)


def of(kind, seen):
    return [frame for frame in seen if isinstance(frame, kind)]


def audio(seen):
    return b"".join(frame.audio for frame in of(frames.TTSAudioRawFrame, seen))


def reply(*tokens):
    return [START(), *map(Text, tokens), END()]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_pipecats_own_openai_service(piper_url):
    service = OpenAITTSService(base_url=f"{piper_url}/24k/v1", api_key="any")
    down, _ = await run_test(service, frames_to_send=[frames.TTSSpeakFrame(PROMPTS[9])], start_timeout=30)
    assert 3.5 < len(audio(down)) / 48000 < 6.5
    assert_says(PROMPTS[9], audio(down), sample_rate=24000, error_rate_below=0.15)


async def test_streamed_text_is_spoken_with_word_times(url, mode):
    sent = reply("On", "e two", ". Three", " four.")
    down, up = await run_test(VoxwireTTSService(url=url, **mode), frames_to_send=sent, start_timeout=30)
    timed = of(frames.TTSTextFrame, down)
    assert [frame.text.strip() for frame in timed] == ["One", "two.", "Three", "four."]
    assert [(frame.pts - timed[0].pts) / 1e9 for frame in timed] == pytest.approx([0, 0.16, 0.32, 0.48], abs=0.001)
    assert {frame.sample_rate for frame in of(frames.TTSAudioRawFrame, down)} == {24000}
    assert (len(audio(down)), len(of(frames.TTSStoppedFrame, down)), of(frames.ErrorFrame, up)) == (30720, 1, [])


async def test_an_interruption_frees_the_slot_and_nothing_of_it_comes_back(url, mode):
    async with bot_of(url, **mode) as bot:
        await bot.send(frames.TTSSpeakFrame(words(600)))
        await eventually(lambda: bot.heard)
        await bot.interrupt()
        await eventually(lambda: is_idle(url), timeout_s=5)
        bot.seen.clear()
        await bot.answer("10 20")
        assert levels(audio(bot.seen)) == [10, 20]
        await eventually(lambda: bot.history[1:] == ["10 20"], timeout_s=3)


async def test_after_a_long_outage_the_bot_speaks_again(mode, monkeypatch):
    monkeypatch.setattr(plugin, "_PATIENCE_S", 0.1, raising=False)
    monkeypatch.setattr(plugin, "_UNUSABLE_AFTER_S", 0.2, raising=False)
    async with Restartable() as server, bot_of(server.url, **mode) as bot:
        await server.stop()
        await eventually(lambda: not bot.service.is_usable)  # A ServiceSwitcher fails over on this.
        for _ in range(3):
            await bot.answer("One. Two. Three. Four.")
        assert any("cannot reach voxwire" in error for error in bot.errors)
        await server.start()
        await eventually(lambda: bot.service.is_usable, timeout_s=5)
        await bot.answer("10 20")
        await eventually(lambda: bot.history)
        assert (bot.history, levels(audio(bot.seen))) == (["10 20"], [10, 20])


async def test_after_a_short_outage_the_reply_goes_on_from_the_word_that_was_cut(mode):
    sentences = [f"{counting(first, first + 4)}! " for first in (1, 6, 11, 16)]
    async with Restartable(engine={"max_lead_s": 1}) as server, bot_of(server.url, **mode) as bot:
        await bot.send(START(), *map(Text, sentences[:3]))
        await eventually(lambda: bot.heard)
        await server.stop()
        assert len(levels(audio(bot.seen))) < 15
        await bot.send(Text(sentences[3]), END())
        await server.start()
        await eventually(lambda: of(END, bot.seen), timeout_s=10)
        assert levels(audio(bot.seen)) == list(range(1, 21))
        assert [frame.text for frame in of(frames.TTSTextFrame, bot.seen)] == "".join(sentences).split()


async def test_refusals_are_errors_that_leave_no_history_and_do_not_silence_the_bot(url, mode):
    async with bot_of(url, voice="nobody", **mode) as bot:
        await bot.answer("One. Two. Three. Four.")
        assert ["unknown_voice" in error for error in bot.errors].count(True) == 1
        await bot.send(frames.TTSUpdateSettingsFrame(delta=TTSSettings(voice="other")))
        for _ in range(4):
            await bot.answer("CRASH")
        await bot.answer("10 20")
        await eventually(lambda: bot.history)
        assert (bot.history, levels(audio(bot.seen))) == (["10 20"], [10, 20])


async def test_a_wrong_key_is_named_as_the_cause(backend, mode):
    async with serving(backend, api_key="k" * 32) as url, bot_of(url, api_key="wrong", **mode) as bot:
        await bot.answer("10")
        assert "unauthorized" in bot.errors[0]
        assert not any("connect" in error for error in bot.errors)


async def test_replies_with_nothing_to_say_are_no_failures(url, mode):
    async with bot_of(url, **mode) as bot:
        for _ in range(3):
            await bot.answer("…")
        assert (bot.errors, bot.service.is_usable) == ([], True)


async def test_a_service_that_the_application_turned_off_stays_off(url):
    async with bot_of(url) as bot:
        await bot.service.set_usable(False)
        await bot.answer("10")
        assert (audio(bot.seen), bot.service.is_usable) == (b"", False)


async def test_the_line_before_a_tool_call_is_spoken_and_remembered_during_the_wait(url, mode):
    async with bot_of(url, **mode) as bot:
        await bot.send(START(), Text("Let me"), Text(" check."))
        await eventually(lambda: len(bot.loudspeaker.played) >= 3 * PATCH_S * RATE * 2, timeout_s=5)
        await bot.interrupt()
        assert bot.history == ["Let me check."]


@pytest.mark.parametrize(("before", "after"), [("Ask Dr.", " Okafor."), ("It is 3.", "5 now.")])
async def test_a_pause_does_not_end_an_unfinished_sentence(url, backend, mode, before, after):
    async with bot_of(url, **mode) as bot:
        await bot.send(START(), Text(before))
        await asyncio.sleep(0.25)
        await bot.send(Text(after), END())
        await eventually(lambda: of(END, bot.seen))
        assert backend.opened[-1] == before + after


@pytest.mark.parametrize("text_timeout_s", [60, 0.2], ids=["short", "past the server's limit"])
async def test_after_a_pause_the_history_ends_at_the_word_heard(backend, mode, text_timeout_s):
    async with serving(backend, limits={"text_timeout_s": text_timeout_s}) as url, bot_of(url, **mode) as bot:
        await bot.send(START(), Text("Wait! 1"))
        await eventually(lambda: bot.heard)
        await asyncio.sleep(1)
        await bot.send(Text(f" {counting(2, 30)}"), END())
        await eventually(lambda: 3 in bot.heard, timeout_s=5)
        await bot.interrupt()
        assert bot.history[0] in [f"Wait! {counting(1, bot.heard[-1] + more)}" for more in (-1, 0, 1)]
        assert bot.errors == []


async def test_a_pipeline_that_ends_in_a_reply_does_not_wait_for_more_text(url, mode):
    running = run_test(VoxwireTTSService(url=url, **mode), frames_to_send=[START(), Text("One. T")], start_timeout=30)
    down, _ = await asyncio.wait_for(running, 20)
    assert of(frames.TTSTextFrame, down)[0].text == "One."


async def test_words_behind_another_context_are_timed_from_the_end_of_its_audio(url):
    sent = [frames.TTSSpeakFrame("One two."), frames.TTSSpeakFrame("Three.")]
    down, _ = await run_test(VoxwireTTSService(url=url), frames_to_send=sent, start_timeout=30)
    one, _, three = of(frames.TTSTextFrame, down)
    assert (three.pts - one.pts) / 1e9 >= 0.319


WRITTEN = [
    "1. **Basic** – $9",
    "Plans:\n\n1. **Basic** – $9\n2. **Pro** – $29 🎉\n\nPick one!",
    "## Title\n- *one* & `two`\n- [three](https://example.com/a)",
    "Well—maybe… “yes” - or not. 👍 Fine.",
    "今天天气很好。我们去公园吧！",
    'It is 5 €. See <img src="cat.png">. Nice 👍.',
    'Wait <break time="100ms"/> now.',
]


async def test_the_history_holds_the_text_as_it_was_written(backend, mode, warnings):
    async with serving(backend, text={"sentence_pause_ms": 0}) as url:
        async with bot_of(url, options={"speed": 4}, **mode) as bot:
            for count, text in enumerate(WRITTEN, 1):
                await bot.answer(*(text[start : start + 3] for start in range(0, len(text), 3)))
                await eventually(lambda: len(bot.history) >= count)  # noqa: B023
        assert [text.split() for text in bot.history] == [text.split() for text in WRITTEN]
        assert [line for line in warnings if "word" in line] == []


async def test_settings_reach_the_model_from_the_start_and_when_updated(url, backend):
    async with bot_of(url, settings=TTSSettings(voice="other"), options={"language": "fr", "seed": 1}) as bot:
        await bot.answer("1")
        await bot.send(frames.TTSUpdateSettingsFrame(delta=TTSSettings(language="de", extra={"seed": 2})))
        await bot.answer("2")
    async with bot_of(url, options={"voice": "other", "seed": 3}) as bot:
        await bot.answer("3")
    asked = [(voice, options.language, options.seed) for voice, options in backend.options[-3:]]
    assert asked == [("other", "fr", 1), ("other", "de", 2), ("other", None, 3)]


def test_an_argument_that_pipecat_would_drop_is_named():
    with pytest.warns(UserWarning, match="no argument speed.*options=") as caught:
        VoxwireTTSService(speed=2, name="tts", sample_rate=16000, reconnect_on_error=False)
    assert len(caught) == 1
