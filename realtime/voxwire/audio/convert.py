"""Between samples and FFmpeg's frames."""

from fractions import Fraction

import av
import numpy as np

from voxwire.audio.pcm import BYTES_PER_SAMPLE, NO_SAMPLES, Samples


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
