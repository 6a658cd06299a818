"""Converts and measures mono samples, which are either floats in [-1, 1] or s16le bytes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

NO_SAMPLES: Samples = np.zeros(0, np.float32)
BYTES_PER_SAMPLE = 2
FRAME_MS = 20
_FULL_SCALE = 32767
AUDIBLE_LEVEL = 10 ** (-45 / 20)
# Patches are worked on this many at a time: enough to share the cost of each NumPy call, and few enough for the cache.
STREAMS_AT_ONCE = 16


def joined(pieces: Sequence[Samples]) -> Samples:
    """Like `np.concatenate`, which lets go of the GIL for each piece, and may then wait for it each time."""
    plain: list[Any] = [np.ascontiguousarray(piece, np.float32) for piece in pieces if piece.size]
    return np.frombuffer(bytearray().join(plain), np.float32)


def to_s16le(samples: Samples) -> bytes:
    return np.rint(np.clip(samples, -1.0, 1.0) * _FULL_SCALE).astype("<i2").tobytes()


def all_to_s16le(patches: Sequence[Samples]) -> list[memoryview]:
    """`to_s16le` of each, in one pass over them all."""
    samples = joined(patches)
    samples.clip(-1.0, 1.0, out=samples)
    samples *= _FULL_SCALE
    pcm, start, pcms = np.rint(samples, out=samples).astype("<i2").view(np.uint8).data, 0, []
    for patch in patches:
        pcms.append(pcm[start : (start := start + BYTES_PER_SAMPLE * patch.size)])
    return pcms


def from_s16le(pcm: bytes) -> Samples:
    return np.frombuffer(pcm, "<i2").astype(np.float32) / np.float32(_FULL_SCALE)


def frame_samples(sample_rate: int) -> int:
    return sample_rate * FRAME_MS // 1000


def duration_s(byte_count: int, sample_rate: int) -> float:
    return byte_count / (BYTES_PER_SAMPLE * sample_rate)


def first_sound_s(pcm: bytes | memoryview, sample_rate: int) -> float | None:
    """Offset of the first sample above -45 dBFS."""
    audible = np.flatnonzero(np.abs(np.frombuffer(pcm, "<i2").astype(np.int32)) > AUDIBLE_LEVEL * _FULL_SCALE)
    return int(audible[0]) / sample_rate if audible.size else None


def levels(pcm: bytes, sample_rate: int) -> list[float]:
    """The RMS of each frame. The last may be short."""
    samples, size = np.frombuffer(pcm, "<i2").astype(np.float32), frame_samples(sample_rate)
    whole = samples.size - samples.size % size
    frames, rest = samples[:whole].reshape(-1, size), samples[whole:]
    means = [energy / size for energy in np.vecdot(frames, frames).tolist()]
    if rest.size:
        means.append(float(np.vecdot(rest, rest)) / rest.size)
    return [int(1000 / _FULL_SCALE * math.sqrt(mean) + 0.5) / 1000 for mean in means]  # `round` is far slower.


def faded_in(pcm: bytes) -> bytes:
    samples = from_s16le(pcm)
    return to_s16le(samples * np.linspace(0, 1, samples.size, dtype=np.float32))


def faded_out(pcm: bytes) -> bytes:
    samples = from_s16le(pcm)
    return to_s16le(samples * np.linspace(1, 0, samples.size, dtype=np.float32))


def agreement_db(expected: Samples, actual: Samples) -> float:
    """Signal-to-error ratio. Different shapes, or a NaN, agree to minus infinity."""
    if expected.shape != actual.shape or not np.isfinite(actual).all():
        return -np.inf
    signal = np.square(expected, dtype=np.float64).sum()
    error = np.square(expected - actual, dtype=np.float64).sum()
    return np.inf if error == 0 else float(10 * np.log10(max(signal, 1e-300) / error))
