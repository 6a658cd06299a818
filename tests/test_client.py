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
