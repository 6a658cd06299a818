"""Two keys, and one way to speak over any transport."""

import contextlib

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.recordings import wav
from tests.serving import http_client
from voxwire.client import SpeechError, connect
from voxwire.tools.bench.call import calling

ONE, TWO = "1" * 32, "2" * 32
TRANSPORTS = "websocket", "webrtc", "http"


def keys(**limits):
    return {"one": {"secret": ONE, **limits}, "two": {"secret": TWO}}


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


@contextlib.asynccontextmanager
async def speaker(url, transport, key=None):
    """Gives a function that says a text, and returns `complete` or the error's code."""

    async def over_http(text, **options):
        async with http_client(headers=bearer(key)) as http:
            try:
                response = await http.post(f"{url}/v1/audio/speech", json={"input": text, "stream": True, **options})
            except httpx.RemoteProtocolError:
                return "cut off"
        return "complete" if response.is_success else response.json()["error"]["code"]

    async def natively(text, **options):
        try:
            await (utterance := await client.speak(text, **options)).read()
        except SpeechError as error:
            return error.code
        return utterance.done["reason"]

    async with contextlib.AsyncExitStack() as stack:
        if transport != "http":
            address = (await stack.enter_async_context(calling(url, key))).location if transport == "webrtc" else url
            client = await stack.enter_async_context(connect(address, api_key=key))
        yield over_http if transport == "http" else natively


async def say(url, transport, key=None, text="1 2", **options):
    try:
        async with speaker(url, transport, key) as speak:
            return await speak(text, **options)
    except SpeechError as error:
        return {"401": "unauthorized", "429": "rate_limited", "503": "overloaded"}.get(
            error.message.partition(" answered ")[2][:3], error.code
        )


async def upload(http, url, key=None, name="mine", content=None, **fields):
    data, files = {"name": name, "consent": "agreed", **fields}, {"audio_sample": content or wav()}
    return await http.post(f"{url}/v1/audio/voices", data=data, files=files, headers=bearer(key))


async def samples(http, url, key=None):
    text = (await http.get(f"{url}/metrics", headers=bearer(key))).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(samples, name, **labels):
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
