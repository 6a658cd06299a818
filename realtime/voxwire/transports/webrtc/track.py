"""The Opus track. aiortc sends whatever a track returns at once, so the track keeps the time."""

import asyncio
import time
from collections.abc import Callable
from fractions import Fraction

import av
from aiortc import MediaStreamTrack

from voxwire.audio.convert import frame_of_s16le
from voxwire.audio.pcm import BYTES_PER_SAMPLE, FRAME_MS, frame_samples

SAMPLE_RATE = 48000
FRAME_SAMPLES = frame_samples(SAMPLE_RATE)
_FRAME_S = FRAME_MS / 1000
_TIME_BASE = Fraction(1, SAMPLE_RATE)
_BIT_RATE = 48000
_LEAD_IN_FRAMES = 3  # the peer may finish its handshake a moment after we do
_MAX_CATCH_UP_S = 0.2
_SETTLING_FRAMES = 10  # after this much silence, every packet is the same


class SpeechTrack(MediaStreamTrack):
    kind = "audio"

    def __init__(self, next_frame: Callable[[], bytes]) -> None:
        """`next_frame` is asked at the last moment, so nothing queues here. It may give less than a frame, or none."""
        super().__init__()
        self._next_frame = next_frame
        self._encoder = av.AudioCodecContext.create("libopus", "w")
        self._encoder.sample_rate, self._encoder.layout, self._encoder.format = SAMPLE_RATE, "mono", "s16"
        self._encoder.bit_rate = _BIT_RATE
        self._encoder.options = {"application": "audio", "frame_duration": str(FRAME_MS), "compression_level": "5"}
        self._started_s: float | None = None
        self._frames = self._silent_frames = 0
        self._payload = b""

    async def recv(self) -> "av.Packet[av.stream.Stream]":
        if self._started_s is None:
            self._started_s = time.monotonic()
        late_s = time.monotonic() - (self._started_s + self._frames * _FRAME_S)
        if late_s > _MAX_CATCH_UP_S:  # A burst that long would only swell the peer's buffer.
            self._frames += int(late_s / _FRAME_S)
        await asyncio.sleep(max(0.0, -late_s))
        pcm = self._next_frame() if self._frames >= _LEAD_IN_FRAMES else b""
        self._silent_frames = 0 if pcm else self._silent_frames + 1
        if self._silent_frames <= _SETTLING_FRAMES:
            self._payload = self._encode(pcm)
        packet = av.Packet(self._payload)
        packet.pts, packet.time_base = self._frames * FRAME_SAMPLES, _TIME_BASE
        self._frames += 1
        return packet

    def _encode(self, pcm: bytes) -> bytes:
        padded = pcm.ljust(FRAME_SAMPLES * BYTES_PER_SAMPLE, b"\0")
        frame = frame_of_s16le(padded, SAMPLE_RATE, self._frames * FRAME_SAMPLES)
        (packet,) = self._encoder.encode(frame)
        return bytes(packet)
