"""Twilio's side of a call: the caller's audio comes in, and speech goes out to a player that can pause."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator

import numpy as np
from starlette.websockets import WebSocket

RATE = 8000
_BYTES_PER_MS = RATE // 1000  # of mu-law
_MARK_BYTES = 100 * _BYTES_PER_MS  # Twilio reports its progress this often.
_START_TIMEOUT_S = 10


class StreamError(Exception):
    """The peer did not speak as a Twilio media stream does."""


def from_mulaw(mulaw: bytes) -> bytes:
    """Decode G.711's mu-law to s16le. An inverted byte holds a sign, three bits of exponent and four of mantissa."""
    codes = (~np.frombuffer(mulaw, np.uint8)).astype(np.int16)
    sizes = (((codes & 15) * 8 + 132) << (codes >> 4 & 7)) - 132
    return np.where(codes & 128, -sizes, sizes).astype("<i2").tobytes()


class MediaStream:
    """Plays one utterance at a time. Twilio cannot pause, so a pause clears its buffer and the audio is sent again."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket, self.sid = socket, ""
        self._mulaw = bytearray()  # the utterance so far
        self._sent_bytes = self._played_bytes = 0
        self._marks: dict[str, int] = {}  # where each awaited mark stands in the utterance
        self._mark_count = 0
        self._is_paused = False

    @property
    def played_ms(self) -> float:
        """How much of the utterance Twilio has said that it played."""
        return self._played_bytes / _BYTES_PER_MS

    @property
    def is_speaking(self) -> bool:
        """Whether an utterance is playing, or is paused."""
        return self._is_paused or bool(self._marks)

    async def wait_for_start(self) -> None:
        try:
            async with asyncio.timeout(_START_TIMEOUT_S):
                while not self.sid:
                    if await self._receive() is None:
                        raise StreamError("the stream ended before its start message")
        except TimeoutError:
            raise StreamError(f"no start message came in {_START_TIMEOUT_S} s") from None

    async def caller_audio(self) -> AsyncIterator[bytes]:
        """Yield the caller's s16le until the call ends. Marks are noted only while this is being read."""
        while (pcm := await self._receive()) is not None:
            if pcm:
                yield pcm

    async def play(self, mulaw: bytes) -> None:
        self._mulaw += mulaw
        await self._send_audio()

    async def pause(self) -> None:
        self._is_paused = True
        await self._clear()

    async def resume(self, from_ms: int | None) -> None:
        """Play on from that point, or from where the player stopped if that is earlier."""
        if from_ms is not None:
            self._played_bytes = min(self._played_bytes, from_ms * _BYTES_PER_MS)
        self._sent_bytes, self._is_paused = self._played_bytes, False
        await self._send_audio()

    async def drop(self) -> None:
        """Stop the utterance, and get ready for the next."""
        self._mulaw.clear()
        self._sent_bytes, self._played_bytes, self._is_paused = 0, 0, False
        await self._clear()

    async def _clear(self) -> None:
        if self._marks:
            self._marks.clear()  # Twilio now returns these marks too, though their audio was never played.
            await self._send("clear")

    async def _send_audio(self) -> None:
        while not self._is_paused and (piece := self._mulaw[self._sent_bytes : self._sent_bytes + _MARK_BYTES]):
            self._sent_bytes += len(piece)
            self._mark_count += 1
            self._marks[name := str(self._mark_count)] = self._sent_bytes
            await self._send("media", media={"payload": base64.b64encode(piece).decode()})
            await self._send("mark", mark={"name": name})

    async def _send(self, event: str, **fields: object) -> None:
        await self._socket.send_json({"event": event, "streamSid": self.sid, **fields})

    async def _receive(self) -> bytes | None:
        """Handle one message. Return the caller's audio in it, which may be empty, or None if the call is over."""
        frame = await self._socket.receive()
        if frame["type"] == "websocket.disconnect":
            return None
        try:
            match json.loads(frame.get("text") or ""):
                case {"event": "start", "streamSid": str(sid)}:
                    self.sid = sid
                case {"event": "media", "media": {"track": "inbound", "payload": str(payload)}}:
                    return from_mulaw(base64.b64decode(payload, validate=True))
                case {"event": "mark", "mark": {"name": str(name)}}:
                    self._played_bytes = self._marks.pop(name, self._played_bytes)
                case {"event": "stop"}:
                    return None
        except (ValueError, RecursionError) as error:
            raise StreamError(f"a message is not JSON text with base64 audio: {error}") from error
        return b""
