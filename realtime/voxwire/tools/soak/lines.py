"""A connection that speaks the native protocol by hand, so that it can break the rules."""

import asyncio
import contextlib
import json
import socket
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import websockets
from websockets.asyncio.client import ClientConnection

from voxwire.client import _authorization, _stream_url
from voxwire.tools.bench.call import CallClient, calling

_SMALL_BUFFER_BYTES = 4096  # so that a client that stops reading is soon felt


class Line:
    """A WebSocket, by itself or in control of a call. A call's own data channel carries its messages."""

    def __init__(self, socket: ClientConnection, call: CallClient | None) -> None:
        self._socket, self._call = socket, call
        self.asked: list[str] = []
        self.answers = Counter[str]()

    async def send(self, frame: str | bytes) -> None:
        if self._call:
            self._call.channel.send(frame)
        else:
            await self._socket.send(frame)

    async def speak(self, **fields: Any) -> None:
        self.asked.append(id_ := f"u{len(self.asked)}")
        await self.send(json.dumps({"type": "speak", "id": id_, **fields}))

    async def until(self, *kinds: str) -> None:
        while True:
            frame = await self._socket.recv()
            event = json.loads(frame) if isinstance(frame, str) else {"type": "audio"}
            if event["type"] == "done":
                self.answers[event["id"]] += 1
            if event["type"] in kinds:
                return

    async def settle(self) -> None:
        """`cancelled` comes after every `done`."""
        await self.send(json.dumps({"type": "cancel"}))
        await self.until("cancelled")

    async def stop_reading(self, for_s: float) -> None:
        self._socket.transport.pause_reading()
        await asyncio.sleep(for_s)
        self._socket.transport.resume_reading()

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


def small_socket(url: str) -> socket.socket:
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SMALL_BUFFER_BYTES)
    made.connect((urlsplit(url).hostname, urlsplit(url).port))
    return made
