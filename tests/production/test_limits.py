import asyncio
import contextlib
import json
import re
import socket

import httpx
import pytest
import websockets
from hypothesis import given
from hypothesis import strategies as st

from tests.doubles import words
from tests.production.callers import ONE, TRANSPORTS, TWO, bearer, keys, say, speaker
from tests.serving import eventually, serving, wire
from voxwire.access import accounts
from voxwire.base.bounded_json import MAX_DEPTH, parse_json
from voxwire.base.errors import RequestError
from voxwire.client import SpeechError, connect
from voxwire.server.process import Server
from voxwire.tools.bench.call import calling
from voxwire.tools.soak.lines import small_socket

TRICKY_TEXT = st.text('[]{},"\\ué', max_size=60)


@given(TRICKY_TEXT, st.integers(0, 2 * MAX_DEPTH))
def test_json_is_refused_by_its_depth_whatever_its_strings_hold(text, depth):
    value = text * 3
    for level in range(depth):
        value = [text, value] if level % 2 else {text: value}
    if depth <= MAX_DEPTH:
        assert parse_json(json.dumps(value), "it") == value
    else:
        with pytest.raises(RequestError, match="nested"):
            parse_json(json.dumps(value), "it")


@pytest.mark.parametrize("content", ["[" * 40 + "]" * 40, json.dumps({"a": [""] * 30_000})], ids=["deep", "wide"])
async def test_outsize_json_is_refused_everywhere(http, url, content):
    for path in ("audio/speech", "audio/speech/batch", "audio/voices", "webrtc"):
        response = await http.post(f"{url}/v1/{path}", content=content, headers={"Content-Type": "application/json"})
        assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")
    async with wire(url) as client, websockets.connect(url.replace("http", "ws") + "/v1/audio/speech/stream") as other:
        await client.socket.send(content)
        await other.send(content)
        assert (await client.receive())["code"] == json.loads(await other.recv())["code"] == "too_large"


async def test_one_key_cannot_take_every_connection(http, backend):
    async with (
        serving(backend, keys=keys(), limits={"max_connections": 8}) as url,
        contextlib.AsyncExitStack() as stack,
    ):
        for key, count in ((ONE, 6), (TWO, 2)):
            for _ in range(count):
                await stack.enter_async_context(connect(url, api_key=key))
            assert [await say(url, transport, key) for transport in TRANSPORTS] == ["overloaded"] * 3
        refusal = await http.get(f"{url}/v1/models", headers=bearer(TWO))
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        for path in ("/health", "/metrics"):
            assert (await http.get(url + path, headers=bearer(ONE))).status_code == 200


async def test_bodies_are_bounded_before_they_arrive_and_in_all(http, backend, monkeypatch):
    monkeypatch.setattr(accounts, "MAX_BUFFERED_BYTES", 1000)

    async def begin(key, length, body):
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
        stack.callback(writer.close)
        head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        return reader

    async def outcomes_are(expected):
        return [await say(url, "http", key, "1" + " " * 300) for key in (ONE, TWO)] == expected

    async with serving(backend, keys=keys()) as url:
        with contextlib.ExitStack() as stack:
            assert b" 413 " in await (await begin(ONE, 10**9, "")).readline()
            await begin(ONE, 2000, " " * 900)
            await eventually(lambda: outcomes_are(["rate_limited", "complete"]), timeout_s=5)
        await eventually(lambda: outcomes_are(["complete", "complete"]), timeout_s=5)


async def test_idle_sessions_are_told_and_closed_but_not_while_they_play(backend):
    async with serving(backend, limits={"idle_timeout_s": 1}) as url:

        async def on_socket(path):
            async with websockets.connect(url.replace("http", "ws") + path) as socket:
                return [json.loads(frame) async for frame in socket][-1]["code"]

        async def on_call():
            async with calling(url) as call:
                return (await call.events.get())[1]["code"]

        async def speaks_after_a_long_one():
            async with speaker(url, "websocket") as speak:
                await speak(words(2.5))
                await asyncio.sleep(2)
                return await speak("1")

        outcomes = on_socket("/v1/stream"), on_socket("/v1/audio/speech/stream"), on_call(), speaks_after_a_long_one()
        assert await asyncio.wait_for(asyncio.gather(*outcomes), 20) == ["timeout"] * 3 + ["complete"]


async def test_slow_and_deaf_connections_are_dropped(backend, monkeypatch):
    servers, start = [], Server.serve
    monkeypatch.setattr(Server, "serve", lambda server: servers.append(server) or start(server))
    body = json.dumps({"input": words(300), "response_format": "pcm"})
    requests = (
        "",
        "GET /health HT",
        f"POST /v1/audio/speech HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n{body}",
    )
    async with serving(backend, limits={"header_timeout_s": 1}, engine={"read_timeout_s": 0.5}) as url:
        connections = servers[0]._uvicorn.server_state.connections
        with contextlib.ExitStack() as stack:
            for request in requests:
                stack.enter_context(small_socket(url)).sendall(request.encode())
            await eventually(lambda: len(connections) == 3)
            await eventually(lambda: not connections and not backend.streams, timeout_s=20)


async def test_silent_connections_cannot_shut_others_out(backend):
    async with serving(backend, limits={"max_connections": 4, "header_timeout_s": 60}) as url:
        with contextlib.ExitStack() as stack:
            address = "127.0.0.1", httpx.URL(url).port
            silent = [stack.enter_context(socket.create_connection(address)) for _ in range(12)]
            assert await say(url, "websocket") == "complete"
            await eventually(lambda: sum(map(is_closed, silent)) == 8, timeout_s=5)


def is_closed(connection):
    try:
        return connection.recv(1, socket.MSG_DONTWAIT) == b""
    except OSError as error:
        return not isinstance(error, BlockingIOError)


async def test_a_refusal_on_a_socket_says_how_long_to_wait(backend):
    async with serving(backend, keys=keys(requests_per_minute=1)) as url, connect(url, api_key=ONE) as client:
        await (await client.speak("1")).read()
        with pytest.raises(SpeechError, match=re.escape("1 requests a minute")) as refusal:
            await (await client.speak("1")).read()
    assert 50 < refusal.value.retry_after_s <= 60


async def test_a_batchs_audio_is_bounded(http, url, monkeypatch):
    monkeypatch.setattr("voxwire.dialects.openai.batch._MAX_PCM_BYTES", 200_000)
    items = [{"input": "1"}, {"input": words(60)}]
    short, long = (await http.post(f"{url}/v1/audio/speech/batch", json={"items": items})).json()["results"]
    assert (short["status"], "over the limit" in long["error"]) == ("success", True)
