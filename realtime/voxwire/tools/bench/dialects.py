"""Times one utterance in ElevenLabs', Cartesia's or Wyoming's wire format."""

import asyncio
import contextlib
import itertools
import json
import socket
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from urllib.parse import urlsplit

import websockets
from websockets.asyncio.client import ClientConnection

from voxwire.audio.pcm import duration_s
from voxwire.backends.upstream.dialects import base_url
from voxwire.client import SpeechError
from voxwire.tools.bench.measure import FIRST_PACKET_S, Measurement
from voxwire.tools.bench.wordings import RATE, DialectReply, HostedWording, wyoming_reply, wyoming_request

_TIMEOUT_S = 120  # for each reply


class HostedLine:
    """A WebSocket to ElevenLabs' or Cartesia's API."""

    sample_rate = RATE

    def __init__(self, socket_: ClientConnection, wording: HostedWording) -> None:
        self.socket, self._wording, self._ids = socket_, wording, map(str, itertools.count())

    async def say(self, text: str, is_last: bool = True) -> str:
        """Open a context, and return its id."""
        await self._send(self._wording.say(id_ := next(self._ids), text, is_last))
        return id_

    async def cancel(self, id_: str) -> None:
        await self._send(self._wording.cancel(id_))

    async def receive(self) -> DialectReply:
        return self._wording.read(json.loads(await self.socket.recv()))

    async def measure(self, text: str, max_audio_s: float | None) -> Measurement:
        measurement = Measurement(text)
        with _noting_failure(measurement):
            id_ = await self.say(text)
            if not await _listen(self, id_, measurement, max_audio_s):
                await self.cancel(id_)
        return measurement

    async def _send(self, frames: Iterable[str]) -> None:
        for frame in frames:
            await self.socket.send(frame)


@contextlib.asynccontextmanager
async def hosted_line(
    url: str, api_key: str | None, wording: HostedWording, sock: socket.socket | None = None
) -> AsyncIterator[HostedLine]:
    address, headers = base_url(url).replace("http", "ws", 1) + wording.socket_path, key_headers(wording, api_key)
    try:
        opened = await websockets.connect(
            address, additional_headers=headers, compression=None, close_timeout=1, sock=sock
        )
    except (OSError, websockets.WebSocketException) as error:
        raise SpeechError("connection", f"cannot reach {address}: {error}") from error
    async with opened:
        yield HostedLine(opened, wording)


def key_headers(wording: HostedWording, api_key: str | None) -> dict[str, str]:
    return {wording.key_header: api_key.strip()} if api_key else {}


class WyomingLine:
    """A connection to any Wyoming server."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.sample_rate = reader, RATE

    async def receive(self) -> DialectReply:
        header = json.loads(await self._reader.readuntil(b"\n"))
        data = json.loads(await self._reader.readexactly(header.get("data_length") or 0) or "{}")
        data |= header.get("data") or {}
        self.sample_rate = data.get("rate", self.sample_rate)
        return wyoming_reply(header["type"], data, await self._reader.readexactly(header.get("payload_length") or 0))


async def measure_wyoming(url: str, voice: str, text: str, max_audio_s: float | None) -> Measurement:
    """The time includes connecting, since Home Assistant connects anew for each request."""
    measurement = Measurement(text)
    with _noting_failure(measurement):
        reader, writer = await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port)
        with contextlib.closing(writer):
            writer.write(wyoming_request(text, voice))
            await _listen(WyomingLine(reader), None, measurement, max_audio_s)
    return measurement


async def _listen(
    line: HostedLine | WyomingLine, id_: str | None, measurement: Measurement, max_audio_s: float | None
) -> bool:
    """Hear a request's replies, and return whether they ended before `max_audio_s`."""
    held = b""  # until there is enough for a first packet
    while not measurement.has(max_audio_s):
        async with asyncio.timeout(_TIMEOUT_S):
            reply = await line.receive()
        if reply.id not in (id_, None):  # It is the rest of a context that was cancelled.
            continue
        if reply.error:
            raise reply.error
        held += reply.pcm
        if held and (measurement.audio_s or reply.is_last or duration_s(len(held), line.sample_rate) >= FIRST_PACKET_S):
            measurement.hear(held, line.sample_rate, time.monotonic())
            held = b""
        if reply.is_last:
            return True
    return False


@contextlib.contextmanager
def _noting_failure(measurement: Measurement) -> Iterator[None]:
    try:
        yield
    except SpeechError as error:
        measurement.fail(error)
    except (OSError, EOFError, websockets.ConnectionClosed) as error:
        measurement.fail(SpeechError("connection", str(error) or type(error).__name__))
    except (ValueError, LookupError, TypeError, asyncio.LimitOverrunError) as error:
        measurement.fail(SpeechError("bad_reply", f"the answer is not in this dialect: {error!r}"))
