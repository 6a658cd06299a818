"""Changes of speed that keep the pitch, on a stream."""

import math

import av
import numpy as np

from voxwire.audio.convert import frame_of, samples_of
from voxwire.audio.pcm import Samples


def held_back_s(speed: float) -> float:
    """At most this much output stays in the filter until more input comes."""
    return 0.0 if speed == 1 else max(0.08 / speed, 0.06)


class Tempo:
    def __init__(self, speed: float, sample_rate: int) -> None:
        self._speed, self._sample_rate = speed, sample_rate
        self._samples_in = self._samples_out = 0
        # One filter is clean only from half to double speed.
        factors = [speed] if 0.5 <= speed <= 2 else [math.sqrt(speed)] * 2
        self._graph = av.filter.Graph()
        self._graph.threads = 1
        self._graph.link_nodes(
            self._graph.add_abuffer(format="flt", sample_rate=sample_rate, layout="mono"),
            *(self._graph.add("atempo", str(factor)) for factor in factors),
            self._graph.add("abuffersink"),
        ).configure()

    def push(self, samples: Samples) -> Samples:
        # A filter holds back as much as its last input, so that is kept small.
        frames, size = list[av.AudioFrame](), self._sample_rate // 100
        for start in range(0, samples.size, size):
            self._graph.push(frame_of(samples[start : start + size], self._sample_rate, self._samples_in + start))
            frames += iter(self._pull, None)
        self._samples_in += samples.size
        self._samples_out += sum(frame.samples for frame in frames)
        return samples_of(frames)

    def flush(self) -> Samples:
        """Silence pushes the end out, and the total is exact."""
        owed = max(0, round(self._samples_in / self._speed) - self._samples_out)
        return self.push(np.zeros(self._sample_rate // 2, np.float32))[:owed]

    def _pull(self) -> av.AudioFrame | None:
        try:
            frame = self._graph.pull()
        except av.BlockingIOError:
            return None
        assert isinstance(frame, av.AudioFrame)
        return frame
