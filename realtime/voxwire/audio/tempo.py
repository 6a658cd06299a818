"""Changes of speed that keep the pitch, on a stream."""

import math

import numpy as np

from voxwire.audio.filters import Filters
from voxwire.audio.pcm import Samples


def held_back_s(speed: float) -> float:
    """At most this much output stays in the filter until more input comes."""
    return 0.0 if speed == 1 else max(0.08 / speed, 0.06)


class Tempo:
    def __init__(self, speed: float, sample_rate: int) -> None:
        self._speed, self._sample_rate = speed, sample_rate
        self._samples_out = 0
        # One filter is clean only from half to double speed.
        factors = [speed] if 0.5 <= speed <= 2 else [math.sqrt(speed)] * 2
        self._filters = Filters(sample_rate, [("atempo", str(factor)) for factor in factors])

    def push(self, samples: Samples) -> Samples:
        stretched = self._filters.push(samples)
        self._samples_out += stretched.size
        return stretched

    def flush(self) -> Samples:
        """Silence pushes the end out, and the total is exact."""
        owed = max(0, round(self._filters.samples_in / self._speed) - self._samples_out)
        return self.push(np.zeros(self._sample_rate // 2, np.float32))[:owed]
