"""Plays a user with a microphone, on either transport, and notes when each frame leaves and each event arrives."""

import asyncio
import contextlib
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from fractions import Fraction
from typing import Any

import av
import numpy as np
import websockets
from aiortc import MediaStreamTrack

from voxwire.audio.codecs import PacketEncoder
from voxwire.audio.pcm import FRAME_MS, Samples, frame_samples, to_s16le
from voxwire.client import _stream_url
from voxwire.tools.bench.call import CallClient

RATE = 48000
TRANSPORTS = ("websocket", "webrtc")
_FRAME_SAMPLES, _FRAME_S = frame_samples(RATE), FRAME_MS / 1000
ROOM_LEVEL = 10 ** (-60 / 20)  # a quiet room's hiss, which lies under everything
_TIMEOUT_S = 30

Events = asyncio.Queue[tuple[float, dict[str, Any]]]


class Talker:
    """Sends a frame every 20 ms: the sounds that it has been given, or else only the room."""

    def __init__(self, send: Callable[[str], Awaitable[None]], events: Events, call: CallClient | None = None) -> None:
        self._send, self.events, self.call = send, events, call
        self.sent_at_s: list[float] = []  # of each frame
        self._frames = deque[Samples]()
        self._room = np.random.default_rng(0).normal(0, ROOM_LEVEL, (50, _FRAME_SAMPLES)).astype(np.float32)

    def make(self, sound: Samples) -> int:
        """Queue a sound at `RATE`, and return where it will begin on the microphone's clock, in milliseconds."""
        at_ms = (len(self.sent_at_s) + len(self._frames)) * FRAME_MS
        self._frames += list(np.pad(sound, (0, -sound.size % _FRAME_SAMPLES)).reshape(-1, _FRAME_SAMPLES))
        return at_ms

    async def send(self, type_: str, **fields: object) -> None:
        await self._send(json.dumps({"type": type_, **fields}))

    async def until(self, *types: str) -> tuple[float, dict[str, Any]]:
        """Skip to the next event of one of these types, and return it with its time of arrival."""
        async with asyncio.timeout(_TIMEOUT_S):
            while True:
                at_s, event = await self.events.get()
                if event["type"] in types:
                    return at_s, event
                if event["type"] in ("error", "closed") or event.get("error"):
                    raise RuntimeError(f"the server sent {event}")

    async def next_frame(self) -> bytes:
        count = len(self.sent_at_s)
        await asyncio.sleep(self.sent_at_s[0] + count * _FRAME_S - time.monotonic() if count else 0)
        self.sent_at_s.append(time.monotonic())
        return to_s16le(self._room[count % len(self._room)] + (self._frames.popleft() if self._frames else 0))


class _TalkerTrack(MediaStreamTrack):
    kind = "audio"

    def __init__(self, talker: Talker) -> None:
        super().__init__()
        self._talker, self._encoder = talker, PacketEncoder("opus", RATE)

    async def recv(self) -> "av.Packet[av.stream.Stream]":
        packet = av.Packet(self._encoder.encode(await self._talker.next_frame()))
        packet.pts, packet.time_base = len(self._talker.sent_at_s) * _FRAME_SAMPLES, Fraction(1, RATE)
        return packet


def talking(url: str, transport: str) -> contextlib.AbstractAsyncContextManager[Talker]:
    """Connect, and have the server listen with its default options."""
    return _on_a_call(url) if transport == "webrtc" else _on_a_socket(url)


@contextlib.asynccontextmanager
async def _on_a_call(url: str) -> AsyncIterator[Talker]:
    call = CallClient(url)

    async def send(text: str) -> None:
        call.channel.send(text)

    talker, (audio,) = Talker(send, call.events, call), call.peer.getTransceivers()
    audio.direction = "sendrecv"
    audio.sender.replaceTrack(_TalkerTrack(talker))
    try:
        await call.dial()
        yield talker
    finally:
        await call.peer.close()


@contextlib.asynccontextmanager
async def _on_a_socket(url: str) -> AsyncIterator[Talker]:
    async def read() -> None:
        async for frame in socket:
            if isinstance(frame, str):
                talker.events.put_nowait((time.monotonic(), json.loads(frame)))

    async def record() -> None:
        while True:
            await socket.send(await talker.next_frame())

    async with websockets.connect(_stream_url(url), compression=None) as socket:
        talker = Talker(socket.send, Events())
        await talker.send("listen", sample_rate=RATE)
        tasks = [asyncio.create_task(read()), asyncio.create_task(record())]
        try:
            await talker.until("listening")
            yield talker
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            closing = asyncio.create_task(socket.close())
            with contextlib.suppress(websockets.ConnectionClosed):
                await read()  # Unread audio would hold up the server's answer.
            await closing
