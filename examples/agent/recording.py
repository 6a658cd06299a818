"""Keeps the latest of a call's forwarded microphone, so that the user's speech can be cut out of it."""

import numpy as np
from numpy.typing import NDArray

RATE = 16000
MAX_S = 120  # When the recording is this long, its oldest audio goes.
_BYTES_PER_MS = 2 * RATE // 1000


class Recording:
    """Its times are on the microphone's clock, like the `at_ms` of voxwire's events."""

    def __init__(self) -> None:
        self._pcm = bytearray()
        self.end_ms = 0.0

    def add(self, pcm: bytes) -> None:
        self._pcm += pcm
        self.end_ms += len(pcm) / _BYTES_PER_MS
        del self._pcm[: -1000 * MAX_S * _BYTES_PER_MS]

    def between(self, from_ms: float, to_ms: float) -> NDArray[np.float32]:
        start, end = (max(0, len(self._pcm) - round(self.end_ms - ms) * _BYTES_PER_MS) for ms in (from_ms, to_ms))
        return np.frombuffer(self._pcm[start:end], "<i2").astype(np.float32) / 32768
