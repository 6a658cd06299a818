"""Writes mono WAV files, and reads the WAV or raw audio that another server streams."""

import io
import struct
import wave

import numpy as np

from voxwire.audio.pcm import BYTES_PER_SAMPLE, NO_SAMPLES, Samples, from_s16le

GENERATED_LABEL = "AI-generated speech, by voxwire"

_UNKNOWN_SIZE = 0xFFFFFFFF
_COMMENT = GENERATED_LABEL.encode() + b"\0"  # of even length, as a chunk must be
# It follows the samples, since streaming clients take the header to be 44 bytes.
GENERATED_TAG = struct.pack("<4sI8sI", b"LIST", 12 + len(_COMMENT), b"INFOICMT", len(_COMMENT)) + _COMMENT
_MAX_HEADER_BYTES = 1 << 16
_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_LAYOUTS = {"s16le": (_INTEGER, BYTES_PER_SAMPLE), "f32le": (_FLOAT, 4), "alaw": (6, 1), "mulaw": (7, 1)}
_UNKNOWN_SIZE_FROM = 0x7FFF0000  # streams write 0, or a number near the largest, signed or not
_RATES = range(8000, 192001)


def wav_header(sample_rate: int, data_bytes: int | None, tag_bytes: int = 0, codec: str = "s16le") -> bytes:
    """A stream's size is not known."""
    kind, sample_bytes = _LAYOUTS[codec]
    sizes = (_UNKNOWN_SIZE,) * 2 if data_bytes is None else (36 + data_bytes + tag_bytes, data_bytes)
    layout = struct.pack(
        "<IHHIIHH", 16, kind, 1, sample_rate, sample_bytes * sample_rate, sample_bytes, 8 * sample_bytes
    )
    return struct.pack("<4sI8s20s4sI", b"RIFF", sizes[0], b"WAVEfmt ", layout, b"data", sizes[1])


def wav_bytes(pcm: bytes, sample_rate: int) -> bytes:
    return wav_header(sample_rate, len(pcm)) + pcm


def generated_wav(pcm: bytes, sample_rate: int) -> bytes:
    return wav_header(sample_rate, len(pcm), len(GENERATED_TAG)) + pcm + GENERATED_TAG


def read_wav(content: bytes) -> tuple[bytes, int]:
    with wave.open(io.BytesIO(content)) as wav:
        return wav.readframes(wav.getnframes()), wav.getframerate()


class AudioReader:
    """Decodes WAV, or raw s16le at a known rate, in whatever pieces it arrives. Bad audio raises ValueError."""

    def __init__(self, raw_rate: int | None = None) -> None:
        self.sample_rate = 0 if raw_rate is None else _checked(raw_rate)  # zero until the header is whole
        self._unread, self._channels, self._sample_bytes = b"", 1, 2
        self._bytes_left: int | None = None  # where the header says; a tag may follow

    def push(self, content: bytes) -> Samples:
        self._unread += content
        if not self.sample_rate:
            self._read_header()
        if not self.sample_rate:
            return NO_SAMPLES
        data = self._unread[: self._bytes_left]
        size = len(data) - len(data) % (self._channels * self._sample_bytes)
        data, self._unread = data[:size], data[size:]
        if self._bytes_left is not None:
            self._bytes_left -= size
        samples = from_s16le(data) if self._sample_bytes == 2 else np.frombuffer(data, "<f4")
        return samples if self._channels == 1 else samples.reshape(-1, self._channels).mean(1, dtype=np.float32)

    def _read_header(self) -> None:
        content = self._unread
        if not b"RIFF".startswith(content[:4]):
            raise ValueError(f"the response is not WAV: it begins {content[:40]!r}")
        position, sample_rate = 12, 0
        while position + 8 <= len(content):
            name, size = struct.unpack_from("<4sI", content, position)
            position += 8
            if name == b"data" and sample_rate:
                self.sample_rate, self._unread = sample_rate, content[position:]
                self._bytes_left = size if 0 < size < _UNKNOWN_SIZE_FROM else None
                return
            if name == b"fmt " and size >= 16 and position + size <= len(content):
                sample_rate = self._read_format(content[position : position + size])
            position += size + size % 2
        if len(content) > _MAX_HEADER_BYTES:
            raise ValueError("the response is not WAV: its header has no end")

    def _read_format(self, layout: bytes) -> int:
        kind, channels, sample_rate, bits = struct.unpack_from("<HHI6xH", layout)
        if kind == _EXTENSIBLE:
            kind = int.from_bytes(layout[24:26], "little")
        if (kind, bits) not in ((_INTEGER, 16), (_FLOAT, 32)) or not channels:
            raise ValueError(f"the response has {channels} channels of {bits} bits, not 16-bit PCM or 32-bit floats")
        self._channels, self._sample_bytes = channels, bits // 8
        return _checked(sample_rate)


def _checked(sample_rate: int) -> int:
    if sample_rate not in _RATES:
        raise ValueError(f"the response has a sample rate of {sample_rate} Hz")
    return sample_rate
