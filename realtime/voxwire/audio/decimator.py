"""Lowers a stream's sample rate by a whole factor. On short pieces it costs far less than FFmpeg's filter graph."""

import numpy as np

from voxwire.audio.pcm import NO_SAMPLES, Samples, joined

_REACH, _CUTOFF, _KAISER_BETA = 16, 0.97, 9  # in output samples each way, and as a share of the new Nyquist rate


class Decimator:
    """Works as a `Resampler` does: its output is not delayed, and the last millisecond or so waits for more input."""

    def __init__(self, factor: int) -> None:
        self._factor, self._reach = factor, _REACH * factor
        places = np.arange(-self._reach, self._reach + 1)
        taps = np.sinc(places * _CUTOFF / factor) * np.kaiser(places.size, _KAISER_BETA)
        self._taps = (taps / taps.sum()).astype(np.float32)
        self._held: Samples = np.zeros(self._reach, np.float32)

    def push(self, samples: Samples) -> Samples:
        held = joined([self._held, samples])
        count = max(0, (held.size - self._taps.size) // self._factor + 1)
        self._held = held[count * self._factor :]
        if not count:
            return NO_SAMPLES
        strides = self._factor * held.itemsize, held.itemsize
        spans: Samples = np.ndarray((count, self._taps.size), np.float32, held, strides=strides)
        output: Samples = np.einsum("ij,j->i", spans, self._taps)
        return output

    def flush(self) -> Samples:
        return self.push(np.zeros(self._reach, np.float32))
