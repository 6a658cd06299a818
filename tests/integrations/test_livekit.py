import asyncio
from urllib.parse import urlsplit

import pytest
from livekit.agents import Agent, AgentSession, APIConnectOptions, APIError
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.agents.voice.io import AudioOutput, AudioOutputCapabilities
from livekit.plugins import openai

from tests.doubles import FakeBackend, levels, words
from tests.hearing import transcribe, word_error_rate
from tests.serving import eventually, is_idle, serving
from voxwire.bench.prompts import PROMPTS
from voxwire.integrations.livekit import TTS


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


async def test_livekits_own_openai_plugin(piper_url):
    async with openai.TTS(base_url=f"{piper_url}/24k/v1", api_key="any") as tts:
        frame = await tts.synthesize(PROMPTS[6]).collect()
    assert 3.5 < frame.duration < 6.5
    assert word_error_rate([PROMPTS[6]], [transcribe(bytes(frame.data), frame.sample_rate)]) < 0.15


async def test_an_agent_speaks_streamed_text_and_is_interrupted(url):
    async def tokens():
        for token in ("1", "0 20", " 30"):
            yield token

    async with AgentSession(tts=TTS(url=url), turn_handling={"turn_detection": "manual"}) as session:
        session.output.audio = loudspeaker = Loudspeaker()
        await session.start(Agent(instructions=""))
        await session.say(tokens())
        assert levels(b"".join(bytes(frame.data) for frame in loudspeaker.frames)) == [10, 20, 30]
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
    timed = [word for frame in frames for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])]
    assert [(word, word.start_time) for word in timed] == [("One", 0), (" two.", 0.16), (" Three", 0.32)]
    assert sum(frame.duration for frame in frames) == pytest.approx(0.48, abs=0.011)


async def test_a_refusal_is_raised_and_a_restarted_server_is_found_again():
    async with serving(FakeBackend()) as url:
        tts = TTS(url=url, voice="nobody")
        with pytest.raises(APIError, match="unknown_voice"):
            await tts.synthesize("1").collect()
    tts.update_options(voice="other")
    failed = asyncio.Event()
    tts.on("error", lambda _: failed.set())
    speaking = asyncio.create_task(
        tts.synthesize("1 2", conn_options=APIConnectOptions(max_retry=20, retry_interval=0.3)).collect()
    )
    await failed.wait()
    async with serving(FakeBackend(), port=urlsplit(url).port):
        assert levels(bytes((await speaking).data)) == [1, 2]
