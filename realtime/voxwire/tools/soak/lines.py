"""A connection that speaks the native protocol by hand, so that it can break the rules."""

import asyncio
import contextlib
import itertools
import json
import socket
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import websockets
from websockets.asyncio.client import ClientConnection

from voxwire.audio.pcm import duration_s
from voxwire.client import _authorization, _stream_url
from voxwire.recognition.voice_activity import VOICE_RATE
from voxwire.tools.bench.call import CallClient, calling

_SMALL_BUFFER_BYTES = 4096  # so that a client that stops reading is soon felt
_MICROPHONE_FRAME_BYTES = 3201


class Line:
    """A WebSocket, by itself or in control of a call. A call's own data channel carries its messages."""

    def __init__(self, socket: ClientConnection, call: CallClient | None) -> None:
        self._socket, self._call = socket, call
        self.asked: list[str] = []
        self.answers = Counter[str]()
        self.interruptions = 0  # pauses and cancels that the microphone caused

    @property
    def is_call(self) -> bool:
        return self._call is not None

    async def send(self, frame: str | bytes) -> None:
        if self._call:
            self._call.channel.send(frame)
        else:
            await self._socket.send(frame)

    async def speak(self, **fields: Any) -> None:
        self.asked.append(id_ := f"u{len(self.asked)}")
        await self.send(json.dumps({"type": "speak", "id": id_, **fields}))

    async def talk(self, pcm: bytes, speed: float) -> None:
        """Send 16 kHz audio again and again, in frames that end in the middle of a sample."""
        with contextlib.suppress(websockets.ConnectionClosed):
            for start in itertools.cycle(range(0, len(pcm), _MICROPHONE_FRAME_BYTES)):
                await self._socket.send(pcm[start : start + _MICROPHONE_FRAME_BYTES])
                await asyncio.sleep(duration_s(_MICROPHONE_FRAME_BYTES, VOICE_RATE) / speed)

    async def until(self, *kinds: str) -> None:
        """Read up to an event of one of these kinds that the microphone did not cause."""
        while True:
            frame = await self._socket.recv()
            event = json.loads(frame) if isinstance(frame, str) else {"type": "audio"}
            if event["type"] == "done":
                self.answers[event["id"]] += 1
            self.interruptions += event["type"] == "paused" or "cause" in event
            if event["type"] in kinds and "cause" not in event and event.get("about") != "microphone":
                return

    async def settle(self) -> None:
        """`cancelled` comes after every `done`."""
        await self.send(json.dumps({"type": "cancel"}))
        await self.until("cancelled")

    async def stop_reading(self, for_s: float) -> None:
        await stop_reading(self._socket, for_s)

    def vanish(self) -> None:
        self._socket.transport.abort()
        if self._call:
            connection: Any = self._call.receiver.transport.transport._connection
            for protocol in connection._protocols:
                protocol.transport.sendto = lambda *_: None


@contextlib.asynccontextmanager
async def line(url: str, key: str, transport: str) -> AsyncIterator[Line]:
    async with contextlib.AsyncExitStack() as stack:
        call = await stack.enter_async_context(calling(url, key)) if transport == "webrtc" else None
        address, headers = _stream_url(call.location if call else url), _authorization(key)
        opening = websockets.connect(address, sock=small_socket(url), additional_headers=headers, close_timeout=1)
        opened = Line(await stack.enter_async_context(opening), call)
        await opened.until("ready")
        yield opened


async def stop_reading(connection: ClientConnection, for_s: float) -> None:
    connection.transport.pause_reading()
    await asyncio.sleep(for_s)
    connection.transport.resume_reading()


def small_socket(url: str) -> socket.socket:
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SMALL_BUFFER_BYTES)
    made.connect((urlsplit(url).hostname, urlsplit(url).port))
    return made
