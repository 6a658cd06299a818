import asyncio

import pytest

from tests.doubles import levels, words
from tests.serving import serving
from voxwire.client import SpeechError, connect


@pytest.mark.parametrize("form", ["http://{}", "{}", "http://{}/v1/", "ws://{}/v1/stream"])
async def test_any_form_of_the_address_connects(url, form):
    async with connect(form.format(url.removeprefix("http://"))) as client:
        assert client.ready["model"] == "fake"


async def test_utterances_can_be_read_in_any_order(url):
    async with connect(url) as client:
        first = await client.speak("1 ", more=True)
        second = await client.speak("3", sample_rate=24000)
        await first.append("2")
        await first.end()
        assert (len(await second.read()), second.sample_rate) == (7680, 24000)
        assert levels(await first.read()) == [1, 2]
        assert first.done["audio_ms"] == 320


async def test_formats_are_read_at_their_own_rates_and_opus_packets_are_never_joined(url):
    async with connect(url) as client:
        phone, opus = await client.speak("TONE", format="mulaw"), await client.speak("TONE", format="opus")
        assert len(await phone.read()) / phone.sample_rate == 0.16
        with pytest.raises(ValueError, match="ogg_opus"):
            await opus.read()
        assert len([packet async for packet in opus]) == 9
        floats = await client.speak("TONE", format="f32le", face={"fps": 25})
        assert {len(frame.pcm) async for frame in floats.video_frames()} == {4 * 48000 // 25}


async def test_a_refusal_is_raised_with_its_code(url):
    async with connect(url) as client:
        utterance = await client.speak("Hi", voice="nobody")
        with pytest.raises(SpeechError, match="nobody") as raised:
            await utterance.read()
    assert raised.value.code == "unknown_voice"


@pytest.mark.parametrize("whom", ["utterance", "client"])
async def test_cancel_drops_unread_audio(url, whom):
    async with connect(url) as client:
        utterance = await client.speak(words(600))
        await anext(utterance)
        cancelled = await {"utterance": utterance, "client": client}[whom].cancel()
        assert (cancelled["id"], await utterance.read(), utterance.done["reason"]) == (utterance.id, b"", "cancelled")


async def test_a_server_that_goes_away_is_an_error_and_not_a_hang(backend):
    async def read_forever(url):
        async with connect(url) as client:
            utterance = await client.speak("1! ", more=True)
            await anext(utterance)
            heard.set()
            await utterance.read()

    heard = asyncio.Event()
    async with serving(backend) as url:
        reader = asyncio.create_task(read_forever(url))
        await heard.wait()
    with pytest.raises(SpeechError, match="shutting down"):
        await reader


@pytest.mark.parametrize(("rate", "fps", "sizes"), [(16000, 25, {1280}), (22050, 29.97, {1470, 1472})])
async def test_video_frames_pair_all_the_audio_with_the_mouth(url, rate, fps, sizes):
    text = "20 20 0 0 0 20 " * 5
    async with connect(url) as client:
        expected = await (await client.speak(text, sample_rate=rate)).read()
        utterance = await client.speak(text, sample_rate=rate, face={"format": "vrm", "fps": fps})
        frames = [frame async for frame in utterance.video_frames()]
        with pytest.raises(ValueError, match="needs a face"):
            await anext((await client.speak("Hi")).video_frames())
    assert {len(pcm) for pcm, _ in frames} == sizes
    audio = b"".join(pcm for pcm, _ in frames)
    assert (len(audio) // 2, audio) == (round(len(frames) * rate / fps), expected.ljust(len(audio), b"\0"))
    assert [frames[round(word * 0.16 * fps)].weights["aa"] for word in (25, 28.2, 29.5)] == [1, 0, 1]
    assert frames[-1].weights == dict.fromkeys(["aa", "ih", "ou", "ee", "oh"], 0)


@pytest.mark.parametrize("seconds", [1, 600])
async def test_video_frames_end_at_rest_as_soon_as_they_are_cancelled(url, seconds):
    async with connect(url) as client:
        utterance = await client.speak(words(seconds), face={"format": "oculus", "fps": 25})
        frames = utterance.video_frames()
        assert [(await anext(frames)).weights["aa"] for _ in range(3)][-1] == 1
        await utterance.cancel(played_ms=120)
        ((pcm, weights),) = [frame async for frame in frames]
    assert (pcm, weights["sil"], sum(weights.values())) == (bytes(3840), 1, 1)
