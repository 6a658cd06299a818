import numpy as np
import pytest

from voxwire.audio.leveller import Leveller

RATE = 8000
SENTENCE = (0.1 * np.random.default_rng(0).standard_normal(4 * RATE) * np.sin(np.arange(4 * RATE) / 600)).astype("f4")


def second_sentence(samples, patch=1280):
    leveller = Leveller(RATE)
    assert np.array_equal(leveller.level(SENTENCE), SENTENCE)
    leveller.end_sentence()
    return np.concatenate([leveller.level(samples[start : start + patch]) for start in range(0, samples.size, patch)])


@pytest.mark.parametrize("off_db", [-7, 7])
def test_a_sentence_that_strays_is_brought_back_whatever_the_patches(off_db):
    strayed = SENTENCE * np.float32(10 ** (off_db / 20))
    levelled = second_sentence(strayed)
    assert abs(20 * np.log10(levelled[RATE:].std() / SENTENCE[RATE:].std())) < 4
    assert np.allclose(levelled, second_sentence(strayed, patch=777), atol=1e-6)


def test_natural_variation_is_left_alone():
    assert np.array_equal(second_sentence(SENTENCE * 0.9)[RATE:], SENTENCE[RATE:] * 0.9)


def test_a_peak_in_a_quiet_sentence_is_not_pushed_into_clipping():
    quiet = SENTENCE * 0.3
    quiet[-100] = 0.9
    assert np.abs(second_sentence(quiet)).max() < 0.99
