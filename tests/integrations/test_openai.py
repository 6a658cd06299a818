import base64
import json

import openai
import pytest

from tests.doubles import FakeBackend, levels
from tests.hearing import assert_says
from tests.recordings import samples_in, wav
from tests.serving import serving, wire
from voxwire.tools.bench.prompts import PROMPTS

pytestmark = pytest.mark.xdist_group("clients")

ASKED = {"model": "gpt-4o-mini-tts", "voice": "alloy"}


def sdk(url, prefix="/24k/v1"):
    return openai.AsyncOpenAI(base_url=url + prefix, api_key="any", max_retries=0)


async def test_whole_and_streamed(piper_url):
    async with sdk(piper_url) as client:
        samples, rate = samples_in((await client.audio.speech.create(input=PROMPTS[5], **ASKED)).content)
        async with client.audio.speech.with_streaming_response.create(
            input=PROMPTS[5], response_format="pcm", **ASKED
        ) as response:
            chunks = [chunk async for chunk in response.iter_bytes()]
        assert [model.id async for model in client.models.list()] == ["piper"]
    assert (rate, len(chunks) > 3) == (24000, True)
    assert sum(map(len, chunks)) / 48000 == pytest.approx(samples.size / rate, rel=0.15)
    assert_says(PROMPTS[5], b"".join(chunks), sample_rate=24000, error_rate_below=0.15)


async def test_server_sent_events(url):
    asked = ASKED | {"input": "1 2 3", "response_format": "pcm", "stream_format": "sse"}
    async with sdk(url, "/v1") as client, client.audio.speech.with_streaming_response.create(**asked) as response:
        *deltas, done = [json.loads(line[6:]) async for line in response.iter_lines() if line.startswith("data: ")]
    assert levels(b"".join(base64.b64decode(delta["audio"]) for delta in deltas)) == [1, 2, 3]
    assert done == {"type": "speech.audio.done", "usage": {"input_tokens": 5, "output_tokens": 3, "total_tokens": 8}}


async def test_voices(tmp_path):
    async with serving(FakeBackend(clones=True), data_dir=str(tmp_path)) as url, sdk(url) as client:
        recorded = await client.audio.voices.create(name="Mine 声", consent="cons_1", audio_sample=("a.wav", wav()))
        described = await client.audio.voices.create(name="calm", type="prompt", prompt="a calm voice")
        assert (recorded.type, described.type, described.prompt) == ("audio_sample", "prompt", "a calm voice")
        speech = await client.audio.speech.create(model="tts-1", voice={"id": recorded.id}, input="1 2")
        assert (speech.response.headers["X-Voice"], samples_in(speech.content)[0].size) == ("Mine%20%E5%A3%B0", 7680)
        assert (await client.audio.voices.delete(recorded.id)).deleted
        with pytest.raises(openai.NotFoundError):
            await client.audio.voices.delete(recorded.id)


async def test_errors():
    async with (
        serving(FakeBackend(slots=1), engine={"queue_timeout_s": 0.2}) as url,
        sdk(url) as client,
        wire(url) as other,
    ):
        with pytest.raises(openai.BadRequestError) as raised:
            await client.audio.speech.create(input="a", speed=5, **ASKED)
        assert (raised.value.param, raised.value.code, bool(raised.value.request_id)) == (
            "speed",
            "invalid_request",
            True,
        )
        await other.send("speak", text="1 " * 2000)  # Between short sentences, the slot can be free for a moment.
        await other.until("audio")
        with pytest.raises(openai.InternalServerError) as raised:
            await client.audio.speech.create(input="a", response_format="pcm", **ASKED)
    assert (raised.value.status_code, raised.value.response.headers["Retry-After"]) == (503, "1")
