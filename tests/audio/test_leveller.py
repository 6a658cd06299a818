import numpy as np
import pytest

from voxwire.audio.leveller import Leveller

pytestmark = pytest.mark.computing

RATE = 8000
SENTENCE = (0.1 * np.random.default_rng(0).standard_normal(4 * RATE) * np.sin(np.arange(4 * RATE) / 600)).astype("f4")


def level(leveller, samples):
    return Leveller.level_all([leveller], [samples])[0]


def after_one_sentence():
    leveller = Leveller(RATE)
    assert np.array_equal(level(leveller, SENTENCE), SENTENCE)
    leveller.end_sentence()
    return leveller


def second_sentence(samples, patch=1280):
    leveller = after_one_sentence()
    return np.concatenate([level(leveller, samples[start : start + patch]) for start in range(0, samples.size, patch)])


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
    quiet[-RATE], quiet[-100] = 0.6, -0.9
    levelled = second_sentence(quiet)
    assert np.abs(levelled).max() < 0.99
    assert np.allclose(levelled, second_sentence(quiet, patch=77), atol=1e-6)


def test_the_gain_never_jumps_even_between_sentences():
    leveller, steady = after_one_sentence(), np.full(2 * RATE + 100, 0.02, np.float32)
    raised = level(leveller, steady)
    leveller.end_sentence()
    gains = np.concatenate([raised, level(leveller, steady)]) / steady[0]
    assert gains.max() > 1.9
    assert np.abs(np.diff(gains)).max() < 0.01


def test_utterances_that_are_levelled_together_get_what_each_would_alone():
    sentences = [SENTENCE * np.float32(gain) for gain in (0.3, 1, 2.5, 0.5)]
    sentences[0][RATE] = 0.9
    sizes, levellers, heard = [1280, 777, 100, 3000], [after_one_sentence() for _ in sentences], [[], [], [], []]
    for step in range(SENTENCE.size // min(sizes)):
        patches = [samples[step * size : (step + 1) * size] for samples, size in zip(sentences, sizes, strict=True)]
        for pieces, levelled in zip(heard, Leveller.level_all(levellers, patches), strict=True):
            pieces.append(levelled)
    for pieces, samples, size in zip(heard, sentences, sizes, strict=True):
        assert np.array_equal(np.concatenate(pieces), second_sentence(samples, size))


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("at", [0, 776])
def test_a_patch_that_is_not_numbers_is_named_and_spoils_no_other(fault, at):
    spoiled = SENTENCE[:777].copy()
    spoiled[at] = fault
    levelled = Leveller.level_all([Leveller(RATE) for _ in range(3)], [SENTENCE[:500], spoiled, SENTENCE[:900]])
    assert levelled[1] is None
    assert np.array_equal(np.concatenate(levelled[::2]), np.concatenate([SENTENCE[:500], SENTENCE[:900]]))
