"""A client that speaks both hosted dialects' sockets by hand."""

import asyncio
import base64
import contextlib
import json

import pytest
import websockets

from tests.doubles import levels
from tests.production.callers import ONE

SPEECH = "/elevenlabs/v1/text-to-speech/default"
SINGLE, MULTI = (f"{SPEECH}/{name}stream-input?output_format=pcm_48000" for name in ("", "multi-"))
CARTESIA = "/cartesia/tts/websocket"
SETTINGS = {"voice": "default", "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 48000}}


class Socket:
    """Either dialect's socket with contexts. `log` has every message received."""

    def __init__(self, socket, is_cartesia):
        self.socket, self.is_cartesia, self.log = socket, is_cartesia, []

    async def send(self, **fields):
        await self.socket.send(json.dumps(fields))

    async def say(self, id_, text, ends=True, **more):
        if self.is_cartesia:
            await self.send(**SETTINGS | {"context_id": id_, "transcript": text, "continue": not ends} | more)
        else:
            await self.send(context_id=id_, text=text, flush=ends, close_context=ends, **more)

    async def cancel(self, id_):
        await self.send(context_id=id_, **{"cancel" if self.is_cartesia else "close_context": True})

    async def until(self, condition):
        while True:
            self.log.append(message := json.loads(await asyncio.wait_for(self.socket.recv(), 20)))
            if condition(message):
                return message

    async def end_of(self, id_):
        return await self.until(lambda it: id_of(it) == id_ and (it.get("isFinal") or it.get("type") == "done"))

    async def error(self):
        message = await self.until(lambda it: "error" in it)
        return id_of(message), message.get("error_code", message["error"]), message["message"]

    def said(self, id_=None):
        return levels(b"".join(audio_of(message) for message in self.log if id_of(message) == id_))


def id_of(message):
    return message.get("context_id", message.get("contextId"))


def audio_of(message):
    return base64.b64decode(message.get("audio") or message.get("data") or "")


@contextlib.asynccontextmanager
async def socket_at(url, path, **options):
    async with websockets.connect(url.replace("http", "ws") + path, close_timeout=0.1, **options) as socket:
        yield Socket(socket, path.startswith("/cartesia"))


async def check_both_sockets(url):
    """For a proxy: speech, a key in the URL and in a message, and each dialect's refusal must all pass through it."""
    for path, first in ((MULTI, {"xi_api_key": ONE}), (f"{CARTESIA}?api_key={ONE}", {})):
        async with socket_at(url, path) as socket:
            await socket.say("a", "10", **first)
            await socket.end_of("a")
            assert socket.said("a")
    async with socket_at(url, MULTI) as socket:
        await socket.say("a", "10")
        assert (await socket.error())[1] == "invalid_api_key"
        await socket.socket.wait_closed()
        assert "xi-api-key" in socket.socket.close_reason
    with pytest.raises(websockets.InvalidStatus, match="401"):
        await socket_at(url, CARTESIA).__aenter__()
