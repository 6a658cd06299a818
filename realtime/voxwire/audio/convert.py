"""Changes of sample rate, on a stream."""

from fractions import Fraction

import av
import numpy as np

from voxwire.audio.pcm import BYTES_PER_SAMPLE, NO_SAMPLES, Samples


class Resampler:
    """One for each utterance: its filter's state runs across patches, so that seams do not click."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate = from_rate
        self._resampler = av.AudioResampler("flt", "mono", to_rate) if from_rate != to_rate else None
        self._samples_in = 0

    def push(self, samples: Samples) -> Samples:
        if self._resampler is None or not samples.size:
            return samples
        frame = frame_of(samples, self._from_rate, self._samples_in)
        self._samples_in += samples.size
        return samples_of(self._resampler.resample(frame))

    def flush(self) -> Samples:
        return samples_of(self._resampler.resample(None)) if self._resampler and self._samples_in else NO_SAMPLES


def resample(samples: Samples, from_rate: int, to_rate: int) -> Samples:
    resampler = Resampler(from_rate, to_rate)
    return np.concatenate([resampler.push(samples), resampler.flush()])


def samples_of(frames: list[av.AudioFrame]) -> Samples:
    return np.concatenate([NO_SAMPLES, *(frame.to_ndarray()[0] for frame in frames)], dtype=np.float32)


def frame_of(samples: Samples, sample_rate: int, first_sample: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], format="flt", layout="mono")
    return _timed(frame, sample_rate, first_sample)


def frame_of_s16le(pcm: bytes, sample_rate: int, first_sample: int) -> av.AudioFrame:
    frame = av.AudioFrame("s16", "mono", len(pcm) // BYTES_PER_SAMPLE)
    frame.planes[0].update(pcm)
    return _timed(frame, sample_rate, first_sample)


def _timed(frame: av.AudioFrame, sample_rate: int, first_sample: int) -> av.AudioFrame:
    frame.sample_rate, frame.time_base, frame.pts = sample_rate, Fraction(1, sample_rate), first_sample
    return frame
