"""Audio that is gathered before it is sent has a limit, since little text can make hours of it."""

import base64
import errno

import pytest

from tests.doubles import FakeBackend, levels
from tests.serving import eventually, serving
from tests.transports.http.test_vllm_omni_socket import PATH, conversation, speak

BREAK = '<break time="10s"/>'


@pytest.fixture
async def limited(backend):
    async with serving(backend, limits={"max_whole_response_s": 1}) as url:
        yield url


async def test_100000_characters_of_breaks_are_refused_before_any_work(http, url, backend):
    opened = len(backend.opened)
    response = await http.post(url + PATH, json={"input": "1 " + BREAK * 5263})
    assert (response.status_code, response.json()["error"]["param"]) == (413, "input")
    assert "breaks alone last 52630 s, which is over 10800 s" in response.json()["message"]
    assert len(backend.opened) == opened


async def test_the_limit_is_on_what_would_be_heard_and_spares_streams(http, limited, backend):
    async def status(text, **fields):
        return (await http.post(limited + PATH, json={"input": text, **fields})).status_code

    assert await status('<break time="1s"/>') == await status('<break time="3s"/>', speed=4) == 200
    assert await status('<break time="0.5s"/>', speed=0.25) == 413
    assert await status("1 " * 6) == await status("1 " * 9, stream=True) == await status(BREAK, stream=True) == 200
    for fields in ({}, {"response_format": "flac"}, {"response_format": "mp3", "word_timestamps": True}):
        assert await status("1 " * 60, **fields) == 413
    await eventually(lambda: not backend.streams)


async def test_breaks_that_max_new_tokens_cuts_off_do_not_count(http):
    async with serving(FakeBackend(clones=True), limits={"max_whole_response_s": 1}) as url:
        response = await http.post(url + PATH, json={"input": f"1 2 {BREAK}", "max_new_tokens": 2})
    assert levels(response.content[44:]) == [1, 2]


async def test_a_batchs_item_with_too_many_breaks_takes_no_room_from_the_others(http, url):
    items = [{"input": BREAK * 500}, {"input": "1 2 3"}]
    answer = await http.post(url + PATH + "/batch", json={"items": items, "response_format": "pcm"})
    refused, spoken = answer.json()["results"]
    assert "over the limit of 100663296 bytes" in refused["error"]
    assert levels(base64.b64decode(spoken["audio_data"])) == [1, 2, 3]


@pytest.mark.parametrize("text", [BREAK, "9 " * 60], ids=["foreseen", "found"])
async def test_a_socket_goes_on_after_a_refusal_with_none_of_its_audio(limited, text):
    async with conversation(limited, split_granularity="none", response_format="pcm", sample_rate=48000) as client:
        await speak(client, text)
        await speak(client, "1 2")
    assert [error["code"] for error in client.events("error")] == ["too_large"]
    assert levels(b"".join(frame for frame in client.log if isinstance(frame, bytes))) == [1, 2]


async def test_a_full_disk_is_named(http, url, monkeypatch):
    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.SpooledTemporaryFile.write", write)
    response = await http.post(url + PATH, json={"input": "1"})
    async with conversation(url) as client:
        await speak(client, "1")
    cause = "the server cannot write a temporary file: No space left on device"
    assert (response.status_code, response.json()["message"], client.events("error")[0]["message"]) == (
        500,
        cause,
        cause,
    )
