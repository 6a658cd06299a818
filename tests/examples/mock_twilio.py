"""Twilio's end of a bidirectional media stream, written from its page "Media Streams - WebSocket Messages".

Its loudspeaker plays only when a test tells it to, so that what the caller heard is exact.
"""

import asyncio
import base64
import contextlib
import itertools
import json
from collections import deque

import websockets

STREAM_SID, ACCOUNT_SID, CALL_SID = (prefix + "0123456789abcdef" * 2 for prefix in ("MZ", "AC", "CA"))
BYTES_PER_MS = 8
SILENCE = b"\xff"


class MockTwilio:
    def __init__(self, socket):
        self.socket, self.heard, self.clears = socket, bytearray(), 0
        self._buffer = deque()  # audio as bytes, and the names of marks
        self._sequence, self._chunks = itertools.count(1), itertools.count()

    @property
    def buffered_ms(self):
        return sum(len(item) for item in self._buffer if isinstance(item, bytes)) / BYTES_PER_MS

    async def send(self, event, **fields):
        message = {"event": event, "sequenceNumber": str(next(self._sequence)), "streamSid": STREAM_SID, event: fields}
        await self.socket.send(json.dumps(message))

    async def start(self):
        await self.socket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        ids = {"accountSid": ACCOUNT_SID, "streamSid": STREAM_SID, "callSid": CALL_SID}
        media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        await self.send("start", **ids, tracks=["inbound"], mediaFormat=media_format, customParameters={})

    async def say(self, mulaw):
        for start in range(0, len(mulaw), 20 * BYTES_PER_MS):
            chunk, payload = next(self._chunks), base64.b64encode(mulaw[start : start + 20 * BYTES_PER_MS]).decode()
            await self.send("media", track="inbound", chunk=str(chunk + 1), timestamp=str(20 * chunk), payload=payload)

    async def play(self, duration_ms):
        """Play that much of the buffer, and return each mark whose audio has ended."""
        left = round(duration_ms * BYTES_PER_MS)
        while self._buffer and (left or isinstance(self._buffer[0], str)):
            if isinstance(item := self._buffer.popleft(), str):
                await self.send("mark", name=item)
                continue
            self.heard += item[:left]
            if item[left:]:
                self._buffer.appendleft(item[left:])
            left = max(0, left - len(item))

    async def hang_up(self):
        await self.send("stop", accountSid=ACCOUNT_SID, callSid=CALL_SID)
        await self.socket.wait_closed()

    async def read(self):
        with contextlib.suppress(websockets.ConnectionClosed):
            async for frame in self.socket:
                assert isinstance(frame, str)
                message = json.loads(frame)
                assert message.pop("streamSid") == STREAM_SID
                match message:
                    case {"event": "media", "media": {"payload": str(payload)}}:
                        self._buffer.append(base64.b64decode(payload, validate=True))
                    case {"event": "mark", "mark": {"name": str(name)}}:
                        self._buffer.append(name)
                        await self.play(0)
                    case {"event": "clear"}:
                        self._buffer = deque(item for item in self._buffer if isinstance(item, str))
                        await self.play(0)
                        self.clears += 1
                    case _:
                        raise AssertionError(f"Twilio takes no such message: {message}")


@contextlib.asynccontextmanager
async def twilio_call(url, signature):
    headers = {"x-twilio-signature": signature}
    async with websockets.connect(url.replace("http", "ws"), additional_headers=headers) as socket:
        twilio = MockTwilio(socket)
        reading = asyncio.create_task(twilio.read())
        await twilio.start()
        yield twilio
    await reading
