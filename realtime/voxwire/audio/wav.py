"""Mono 16-bit WAV files."""

import io
import struct
import wave

from voxwire.audio.pcm import BYTES_PER_SAMPLE

_UNKNOWN_SIZE = 0xFFFFFFFF


def wav_header(sample_rate: int, data_bytes: int | None) -> bytes:
    """A stream's size is not known."""
    sizes = (_UNKNOWN_SIZE,) * 2 if data_bytes is None else (36 + data_bytes, data_bytes)
    layout = struct.pack("<IHHIIHH", 16, 1, 1, sample_rate, BYTES_PER_SAMPLE * sample_rate, BYTES_PER_SAMPLE, 16)
    return struct.pack("<4sI8s20s4sI", b"RIFF", sizes[0], b"WAVEfmt ", layout, b"data", sizes[1])


def wav_bytes(pcm: bytes, sample_rate: int) -> bytes:
    return wav_header(sample_rate, len(pcm)) + pcm


def read_wav(content: bytes) -> tuple[bytes, int]:
    with wave.open(io.BytesIO(content)) as wav:
        return wav.readframes(wav.getnframes()), wav.getframerate()
