"""Mono samples, as floats in [-1, 1] and as s16le bytes."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

NO_SAMPLES: Samples = np.zeros(0, np.float32)
BYTES_PER_SAMPLE = 2
FRAME_MS = 20
_FULL_SCALE = 32767
AUDIBLE_LEVEL = 10 ** (-45 / 20)


def to_s16le(samples: Samples) -> bytes:
    return np.rint(np.clip(samples, -1.0, 1.0) * _FULL_SCALE).astype("<i2").tobytes()


def from_s16le(pcm: bytes) -> Samples:
    return np.frombuffer(pcm, "<i2").astype(np.float32) / np.float32(_FULL_SCALE)


def frame_samples(sample_rate: int) -> int:
    return sample_rate * FRAME_MS // 1000


def duration_s(byte_count: int, sample_rate: int) -> float:
    return byte_count / (BYTES_PER_SAMPLE * sample_rate)


def first_sound_s(pcm: bytes, sample_rate: int) -> float | None:
    """Offset of the first sample above -45 dBFS."""
    audible = np.flatnonzero(np.abs(np.frombuffer(pcm, "<i2").astype(np.int32)) > AUDIBLE_LEVEL * _FULL_SCALE)
    return int(audible[0]) / sample_rate if audible.size else None


def levels(pcm: bytes, sample_rate: int) -> list[float]:
    """The RMS of each frame. The last may be short."""
    squares, starts = np.square(from_s16le(pcm)), np.arange(0, len(pcm) // BYTES_PER_SAMPLE, frame_samples(sample_rate))
    means = np.add.reduceat(squares, starts, dtype=np.float64) / np.diff(starts, append=squares.size)
    return [round(level, 3) for level in np.sqrt(means).tolist()]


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
