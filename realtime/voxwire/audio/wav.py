"""Mono 16-bit WAV files."""

import io
import struct
import wave

from voxwire.audio.pcm import BYTES_PER_SAMPLE

GENERATED_LABEL = "AI-generated speech, by voxwire"

_UNKNOWN_SIZE = 0xFFFFFFFF
_COMMENT = GENERATED_LABEL.encode() + b"\0"  # of even length, as a chunk must be
# It follows the samples, since streaming clients take the header to be 44 bytes.
GENERATED_TAG = struct.pack("<4sI8sI", b"LIST", 12 + len(_COMMENT), b"INFOICMT", len(_COMMENT)) + _COMMENT


def wav_header(sample_rate: int, data_bytes: int | None, tag_bytes: int = 0) -> bytes:
    """A stream's size is not known."""
    sizes = (_UNKNOWN_SIZE,) * 2 if data_bytes is None else (36 + data_bytes + tag_bytes, data_bytes)
    layout = struct.pack("<IHHIIHH", 16, 1, 1, sample_rate, BYTES_PER_SAMPLE * sample_rate, BYTES_PER_SAMPLE, 16)
    return struct.pack("<4sI8s20s4sI", b"RIFF", sizes[0], b"WAVEfmt ", layout, b"data", sizes[1])


def wav_bytes(pcm: bytes, sample_rate: int) -> bytes:
    return wav_header(sample_rate, len(pcm)) + pcm


def generated_wav(pcm: bytes, sample_rate: int) -> bytes:
    return wav_header(sample_rate, len(pcm), len(GENERATED_TAG)) + pcm + GENERATED_TAG


def read_wav(content: bytes) -> tuple[bytes, int]:
    with wave.open(io.BytesIO(content)) as wav:
        return wav.readframes(wav.getnframes()), wav.getframerate()
