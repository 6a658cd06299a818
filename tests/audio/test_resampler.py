import numpy as np
import pytest

from voxwire.audio.pcm import agreement_db, first_sound_s, from_s16le, to_s16le
from voxwire.audio.resampler import Resampler

pytestmark = pytest.mark.computing


def tone(rate, seconds=1.0):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_resampling_in_pieces_leaves_no_seam_and_loses_no_tail(rate):
    resampler = Resampler(22050, rate)
    pieces = [resampler.push(piece) for piece in np.array_split(tone(22050), [5, 5, 2048, 9000])]
    samples = np.concatenate([*pieces, resampler.flush()])
    assert samples.size == rate
    assert agreement_db(tone(rate)[100:-100], samples[100:-100]) > 70


def test_loud_samples_clip_and_do_not_wrap():
    assert from_s16le(to_s16le(np.array([3.0, -3.0], np.float32))).tolist() == [1.0, -1.0]


def test_first_sound_is_the_first_sample_above_minus_45_dbfs():
    assert first_sound_s(to_s16le(np.array([0, 0.005, -0.006, 1], np.float32)), 1000) == 0.002
    assert first_sound_s(bytes(100), 1000) is None


def test_agreement_is_a_signal_to_error_ratio_that_nan_and_length_cannot_pass():
    samples = tone(8000)
    assert agreement_db(samples, samples * 1.001) == pytest.approx(60, abs=0.1)
    assert agreement_db(samples, samples[:-1]) == agreement_db(samples, samples * np.nan) == -np.inf
