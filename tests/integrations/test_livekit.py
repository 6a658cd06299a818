import asyncio
import time

import pytest
from livekit.agents import Agent, AgentSession, APIConnectionError, APIConnectOptions, APIError, APITimeoutError
from livekit.agents.tts import FallbackAdapter
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.agents.voice.io import AudioOutput, AudioOutputCapabilities
from livekit.agents.voice.transcription import TranscriptSynchronizer
from livekit.plugins import openai

from tests.doubles import PATCH_S, levels, words
from tests.hearing import assert_says
from tests.integrations.conditions import Restartable, counting, stalled
from tests.serving import eventually, is_idle, serving
from voxwire.integrations.livekit import TTS
from voxwire.tools.bench.prompts import PROMPTS

pytestmark = pytest.mark.xdist_group("clients")


class Loudspeaker(AudioOutput):
    def __init__(self):
        super().__init__(label="test", capabilities=AudioOutputCapabilities(pause=False))
        self.frames, self._is_playing = [], False

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self.frames.append(frame)
        self._is_playing = True

    def flush(self):
        super().flush()
        self._finish(interrupted=False)

    def clear_buffer(self):
        self._finish(interrupted=True)

    def _finish(self, interrupted):
        if self._is_playing:
            self._is_playing = False
            self.on_playback_finished(playback_position=sum(f.duration for f in self.frames), interrupted=interrupted)


class PacedLoudspeaker(Loudspeaker):
    """Plays in real time, and reports when it starts, as a room's output does."""

    def __init__(self):
        super().__init__()
        self._busy_until_s = 0.0

    async def capture_frame(self, frame):
        if not self.frames:
            self.on_playback_started(created_at=time.time())
        await super().capture_frame(frame)
        now_s = time.monotonic()
        self._busy_until_s = max(self._busy_until_s, now_s - 0.1) + frame.duration
        await asyncio.sleep(self._busy_until_s - now_s)


@pytest.fixture(params=["stream", "synthesize"])
def say(request):
    """Speaks a whole text in one of LiveKit's two ways. The frames go into `frames`, even if it then fails."""

    async def say(tts, text, frames=None, **conn_options):
        frames, options = [] if frames is None else frames, APIConnectOptions(**{"max_retry": 0} | conn_options)
        if request.param == "stream":
            speech = tts.stream(conn_options=options)
            speech.push_text(text)
            speech.end_input()
        else:
            speech = tts.synthesize(text, conn_options=options)
        async with asyncio.timeout(6), speech:
            async for audio in speech:
                frames.append(audio.frame)
        return frames

    return say


def said(frames):
    return levels(b"".join(bytes(frame.data) for frame in frames))


def transcript(frames):
    return [word for frame in frames for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])]


def events_of(tts, name):
    events = []
    tts.on(name, events.append)
    return events


async def test_livekits_own_openai_plugin(piper_url):
    async with openai.TTS(base_url=f"{piper_url}/24k/v1", api_key="any") as tts:
        frame = await tts.synthesize(PROMPTS[6]).collect()
    assert 3.5 < frame.duration < 6.5
    assert_says(PROMPTS[6], bytes(frame.data), sample_rate=frame.sample_rate, error_rate_below=0.15)


async def test_an_agent_speaks_streamed_text_and_is_interrupted(url):
    async def tokens():
        for token in ("1", "0 20", " 30"):
            yield token

    async with AgentSession(tts=TTS(url=url), turn_handling={"turn_detection": "manual"}) as session:
        session.output.audio = loudspeaker = Loudspeaker()
        await session.start(Agent(instructions=""))
        await session.say(tokens())
        assert said(loudspeaker.frames) == [10, 20, 30]
        loudspeaker.frames.clear()
        session.say(words(600))
        await eventually(lambda: loudspeaker.frames)
        await session.interrupt()
        await eventually(lambda: is_idle(url), timeout_s=5)


async def test_words_are_timed_and_audio_comes_before_the_text_ends(url):
    async with TTS(url=url, sample_rate=16000).stream() as stream:
        stream.push_text("One two. Th")
        frames = [(await anext(stream)).frame]
        stream.push_text("ree")
        stream.end_input()
        frames += [audio.frame async for audio in stream]
    assert [(word, word.start_time) for word in transcript(frames)] == [("One", 0), (" two.", 0.16), (" Three", 0.32)]
    assert sum(frame.duration for frame in frames) == pytest.approx(0.48, abs=0.011)


@pytest.mark.parametrize("text", ["1. **Basic** – $9 🎉", "…"])
async def test_the_transcript_is_the_whole_text_and_a_reply_is_counted_once(backend, say, text):
    async with serving(backend, text={"sentence_pause_ms": 0}) as url:
        metrics = events_of(tts := TTS(url=url), "metrics_collected")
        assert "".join(transcript(await say(tts, text))) == text
    assert len(metrics) == 1


async def test_a_refusal_is_raised_once_and_the_next_reply_is_spoken(url, say):
    errors = events_of(tts := TTS(url=url, voice="nobody"), "error")
    with pytest.raises(APIError, match="unknown_voice"):
        await say(tts, "1", max_retry=3)
    assert [error.recoverable for error in errors] == [False]
    tts.update_options(voice="other")
    assert said(await say(tts, "1 2")) == [1, 2]


async def test_an_outage_before_the_first_audio_is_retried_as_a_recoverable_error(say):
    async with Restartable() as server:
        await server.stop()
        errors = events_of(tts := TTS(url=server.url), "error")
        speaking = asyncio.create_task(say(tts, "1 2", max_retry=100, retry_interval=0.05))
        await eventually(lambda: errors)
        await server.start()
        assert said(await speaking) == [1, 2]
    assert all(error.recoverable for error in errors)  # A session closes after three of the other kind.


async def test_an_outage_in_a_reply_is_raised_and_no_word_is_said_twice(say):
    async with Restartable(engine={"max_lead_s": 1}) as server:
        tts, frames = TTS(url=server.url), []
        speaking = asyncio.create_task(say(tts, counting(1, 25), frames, max_retry=100, retry_interval=0.05))
        await eventually(lambda: frames)
        await server.stop()
        await server.start()
        with pytest.raises(APIError, match="shutting down"):
            await speaking
        assert said(frames) == list(range(1, len(said(frames)) + 1))
        assert said(await say(tts, "1 2")) == [1, 2]


@pytest.mark.parametrize(("greets", "kind"), [(True, APITimeoutError), (False, APIConnectionError)])
async def test_a_stalled_server_times_out_and_livekit_fails_over(url, say, greets, kind):
    async with stalled(greets) as stalled_url:
        with pytest.raises(kind, match=r"0\.1 s") as raised:
            await say(TTS(url=stalled_url), "1 2", timeout=0.1)
        assert raised.value.retryable
        if greets:
            async with FallbackAdapter([TTS(url=stalled_url), TTS(url=url)], max_retry_per_tts=0) as either:
                assert said(await say(either, "1 2", timeout=0.5)) == [1, 2]


@pytest.mark.parametrize("text", ["Let me check.", "One moment. I"])
async def test_a_stall_is_noticed_while_the_text_is_still_open(text):
    options = APIConnectOptions(max_retry=0, timeout=0.1)
    async with stalled() as url, asyncio.timeout(6), TTS(url=url).stream(conn_options=options) as stream:
        stream.push_text(text)
        with pytest.raises(APITimeoutError):
            await anext(stream)


async def test_a_pause_of_the_server_that_its_audio_covers_is_no_stall(url, say):
    assert said(await say(TTS(url=url), f"{counting(1, 12)} DRAG", timeout=0.5)) == [*range(1, 13), 50]


@pytest.mark.parametrize("meanwhile", ["nothing", "the server's limit passes", "an outage"])
async def test_a_pause_in_the_text_is_no_stall(meanwhile):
    limits = {"text_timeout_s": 0.2 if "limit" in meanwhile else 60}
    async with Restartable(limits=limits) as server:
        async with TTS(url=server.url).stream(conn_options=APIConnectOptions(max_retry=0, timeout=0.5)) as stream:
            stream.push_text("1! ")
            frames = [(await anext(stream)).frame]
            await asyncio.sleep(0.8)
            if "outage" in meanwhile:
                await server.stop()
                await server.start()
            stream.push_text("2 3")
            stream.end_input()
            frames += [audio.frame async for audio in stream]
        assert (said(frames), "".join(transcript(frames))) == ([1, 2, 3], "1! 2 3")
        assert transcript(frames)[1].start_time >= 0.75


async def test_after_a_pause_the_history_ends_at_the_word_heard(url):
    async def tokens():
        yield "1! "
        await eventually(lambda: loudspeaker.frames)
        await asyncio.sleep(8 * PATCH_S)
        yield counting(2, 30)

    loudspeaker = PacedLoudspeaker()
    synchronizer = TranscriptSynchronizer(next_in_chain_audio=loudspeaker, next_in_chain_text=None)
    settings = {"turn_handling": {"turn_detection": "manual"}, "tts_text_transforms": None}  # These hold text back.
    async with AgentSession(tts=TTS(url=url), use_tts_aligned_transcript=True, **settings) as session:
        session.output.audio, session.output.transcription = synchronizer.audio_output, synchronizer.text_output
        await session.start(Agent(instructions=""))
        session.say(tokens())
        await eventually(lambda: 8 in said(loudspeaker.frames))
        await session.interrupt()
        (message,) = session.history.messages()
    await synchronizer.aclose()
    # LiveKit keeps a word only once it is over, and trails speech as fast as this by two or three more.
    assert 0 <= said(loudspeaker.frames)[-1] - int(message.text_content.split()[-1]) <= 4
