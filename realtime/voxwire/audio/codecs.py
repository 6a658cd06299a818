"""Lists the audio codecs, which turn s16le into other samples or into packets.

`audio/streams.py` says how a session sends them, and `audio/encode.py` puts them into files.
"""

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from numpy.typing import NDArray

from voxwire.audio.filters import frame_of
from voxwire.audio.pcm import BYTES_PER_SAMPLE, FRAME_MS, frame_samples, from_s16le

CodecName = Literal["s16le", "f32le", "mulaw", "alaw", "opus", "mp3", "aac", "flac"]
TELEPHONE_CODECS = ("mulaw", "alaw")
TELEPHONE_RATE = 8000  # their rate, unless a request names another


class Codec(NamedTuple):
    """How to encode with one codec."""

    encoder: str | None = None  # FFmpeg's name for it, or None if each sample is converted alone
    sample_rates: tuple[int, ...] = ()  # those that it has, if it lacks some
    live_options: Mapping[str, str] = MappingProxyType({})  # for packets that are sent with no container


CODECS: dict[CodecName, Codec] = {
    "s16le": Codec(),
    "f32le": Codec(),
    "mulaw": Codec(),
    "alaw": Codec(),
    "opus": Codec(
        "libopus",
        (8000, 16000, 24000, 48000),
        {"b": "48000", "application": "audio", "frame_duration": str(FRAME_MS), "compression_level": "5"},
    ),
    # A reservoir of bits would hold each frame back until later frames had filled it.
    "mp3": Codec("libmp3lame", (), {"reservoir": "0", "compression_level": "7"}),
    "aac": Codec("aac"),
    "flac": Codec("flac"),
}


def converted(pcm: bytes, codec: CodecName) -> bytes:
    """Convert s16le to a codec that takes each sample alone. Such a codec has no state and no delay."""
    if codec == "s16le":
        return pcm
    if codec == "f32le":
        return from_s16le(pcm).astype("<f4", copy=False).tobytes()
    return _g711_table(codec).take(np.frombuffer(pcm, "<u2")).tobytes()


@functools.cache
def _g711_table(codec: CodecName) -> NDArray[np.uint8]:
    """Return the byte for each 16-bit sample."""
    every_sample = np.arange(2**16, dtype="<u2").tobytes()
    packets = _context(f"pcm_{codec}", TELEPHONE_RATE).encode(frame_of(every_sample, TELEPHONE_RATE, 0))
    return np.frombuffer(b"".join(map(bytes, packets)), np.uint8)


def _context(encoder: str, sample_rate: int) -> av.AudioCodecContext:
    context = cast(av.AudioCodecContext, av.CodecContext.create(encoder, "w"))
    context.sample_rate, context.layout = sample_rate, "mono"
    context.format = "s16p" if encoder == "libmp3lame" else "s16"
    context.thread_count = 1  # Otherwise PyAV starts a thread for each core, for every stream.
    return context


class PacketEncoder:
    """Compresses one stream into bare packets. `options` are FFmpeg's, and override the codec's `live_options`."""

    def __init__(self, codec: CodecName, sample_rate: int, options: Mapping[str, str] | None = None) -> None:
        encoder, self._sample_rate, self._samples = CODECS[codec].encoder, sample_rate, 0
        assert encoder
        self._context = _context(encoder, sample_rate)
        self._context.options = {**CODECS[codec].live_options, **(options or {})}

    def packets(self, pcm: bytes) -> list[bytes]:
        """Take any amount of s16le, and return the packets that it completes."""
        frame = frame_of(pcm, self._sample_rate, self._samples)
        self._samples += frame.samples
        return list(map(bytes, self._context.encode(frame)))

    def encode(self, pcm: bytes) -> bytes:
        """Encode one frame of 20 ms. A short one is filled with silence."""
        frame, plane = self._reused_frame
        plane.update(whole_frames(pcm, self._sample_rate))
        return b"".join(map(bytes, self._context.encode(frame)))

    @functools.cached_property
    def _reused_frame(self) -> tuple[av.AudioFrame, AudioPlane]:
        frame = av.AudioFrame("s16", "mono", frame_samples(self._sample_rate))
        frame.sample_rate = self._sample_rate
        return frame, frame.planes[0]


def whole_frames(pcm: bytes, sample_rate: int) -> bytes:
    """Fill a short last frame with silence."""
    return pcm + bytes(-len(pcm) % (frame_samples(sample_rate) * BYTES_PER_SAMPLE))
