"""Lays a segment's words out as a chain of states, for `search.py` to follow.

Each expected sound has two states, for its halves. A pause, which may be skipped, stands before and after each word.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.marks.search import MOVES
from voxwire.marks.sounds import SILENCE, VISEME_OF_SOUND, sounds_of
from voxwire.marks.spelling import ALL_GUESSES, SoundGuess
from voxwire.marks.trellis import NEVER
from voxwire.text.words import Word

VISEMES = list(dict.fromkeys(VISEME_OF_SOUND))

# How well a class fits a state, where the class that the text expects has 1.
_SAME_VISEME_FIT, _OTHER_HALF_FIT, _ANY_FIT = 0.04, 0.15, 1e-3
_SILENCE_FIT, _BEGIN_SILENTLY = 0.15, "pbtdkɡʧʤfθ"
# What a move costs, in log-probability.
_SKIPPED_HALF_COST, _UNPUNCTUATED_PAUSE_COST = 3.0, 1.0
_UNSAID_COST, _UNSAID_OPTIONAL_COST = 8.0, 0.5

_PAUSE = "_"
_EXPECTED = [_PAUSE, *ALL_GUESSES]
_FIRST_COLUMNS = {phonemes: len(VISEMES) + 2 * index for index, phonemes in enumerate(_EXPECTED)}
_IS_VISEME = np.array(VISEME_OF_SOUND)[:, None] == np.array(VISEMES)  # [sounds, visemes]


def _members(phonemes: str) -> list[int]:
    return sounds_of(phonemes) or [SILENCE]


@cache
def mixes() -> Samples:
    """Return [classes, columns]: what each class adds to each viseme, and then to the fit of each kind of state."""
    columns = [_IS_VISEME.repeat(2, 0) + 1e-6]
    for phonemes in _EXPECTED:
        own = _members(phonemes)
        weights = _SAME_VISEME_FIT * _IS_VISEME[:, _IS_VISEME[own].any(0)].any(1)
        weights[own] = 1
        halves = np.kron(weights[:, None], [[1, _OTHER_HALF_FIT], [_OTHER_HALF_FIT, 1]]) / np.sqrt(len(own))
        if phonemes[0] in _BEGIN_SILENTLY:
            halves[2 * SILENCE, 0] = _SILENCE_FIT
        columns.append(halves + _ANY_FIT)
    return np.hstack(columns).astype(np.float32)


@cache
def expected_visemes() -> Samples:
    """Return [columns, visemes]: 1 for each viseme that the text expects in a state that reads that column.

    Closed lips get -1 where they are not expected, because the eye notices a wrong closure more than any other error.
    """
    is_expected = np.array([_IS_VISEME[_members(phonemes)].any(0) for phonemes in _EXPECTED]).repeat(2, 0)
    expected = np.where(is_expected, 1, np.where(np.array(VISEMES) == "PP", -1, 0))
    return np.pad(expected, ((len(VISEMES), 0), (0, 0))).astype(np.float32)


class Chain:
    """One segment's states: which column of `mixes` each one reads, and what each move into it costs."""

    def __init__(self, words: Sequence[Word], guesses: Sequence[Sequence[SoundGuess]]) -> None:
        half, never = -_SKIPPED_HALF_COST, float(NEVER)
        columns, moves = [_FIRST_COLUMNS[_PAUSE]], [0.0, *[never] * (MOVES - 1)]
        self.spans: list[tuple[int, int]] = []  # each word's first state, and the pause after it
        dropped = never  # the cost of leaving out the last sound
        for word, own in zip(words, guesses, strict=True):
            start = 0 if self.spans else never
            self.spans.append((len(columns), len(columns) + 2 * len(own)))
            for index, guess in enumerate(own):
                columns += _FIRST_COLUMNS[guess.phonemes], _FIRST_COLUMNS[guess.phonemes] + 1
                # Each line holds one half's moves: from itself, and then from each of the four states before it.
                if index:
                    moves += 0, 0, half, dropped, dropped + (half if index > 1 else start)
                    moves += 0, 0, half, 2 * half, dropped + half
                else:  # The pause stands between this sound and the last.
                    moves += 0, 0, start, start + half, dropped
                    moves += 0, 0, half, start + half, start + 2 * half
                dropped = -_UNSAID_OPTIONAL_COST if guess.is_optional else -_UNSAID_COST
            pause = -_UNPUNCTUATED_PAUSE_COST if word.said[-1].isalnum() else 0
            columns.append(_FIRST_COLUMNS[_PAUSE])
            moves += 0, pause, pause + half, pause + dropped, never
        self.columns = np.array(columns)
        self.moves = np.array(moves, np.float32).reshape(-1, MOVES).T.copy()
