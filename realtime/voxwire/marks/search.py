"""Viterbi search through the chains of several streams at once, while their frames arrive.

`trellis.py` searches one chain, and keeps every frame. This search costs a batch as few NumPy calls as it costs one
stream, lets the latest frames be given again, and forgets the frames that have been marked.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxwire.marks.trellis import NEVER, Scores

MOVES = 5  # A state is reached from itself, or from one of the four before it.
_PAD = MOVES - 1
_COST_PER_UNSAID_STATE = 1.0


class PathSearch:
    """The likeliest path through one chain."""

    def __init__(self, columns: NDArray[np.int64], moves: Scores) -> None:
        """`columns` says where each state's fit is. `moves` is [MOVES, states], in log-probabilities."""
        self._columns, self._moves = columns, moves
        self._moves_into: list[list[float]] = moves.T.tolist()
        self._settled_scores = np.full(len(columns), NEVER, np.float32)
        self._settled_scores[0] = 0
        self._latest_scores = self._settled_scores
        self._rows: list[tuple[Any, int]] = []  # for each frame, the scores before it: a buffer, and a place in it
        self._unsettled = 0
        self.path: list[int] = []  # the state at each frame that has not been forgotten

    @staticmethod
    def advance_all(searches: Sequence["PathSearch"], fits: Scores, lengths: Sequence[int], unsettled: int) -> None:
        """Take `lengths` frames of `fits`, which is [streams, frames, columns], in place of the unsettled ones.

        The last `unsettled` of them will be replaced in their turn.
        """
        streams, frames, width = fits.shape
        sizes = [len(search._columns) for search in searches]
        columns = np.concatenate([search._columns for search in searches]) + np.repeat(
            width * np.arange(streams), sizes
        )
        moves = np.concatenate([search._moves for search in searches], 1)
        scores = np.empty((frames + 1, _PAD + len(columns)), np.float32)  # The chains stand end to end.
        scores[:, :_PAD] = NEVER
        np.concatenate([search._settled_scores for search in searches], out=scores[0, _PAD:])
        row_bytes, item_bytes = scores.strides
        origins = np.ndarray(
            (frames, *moves.shape), np.float32, scores, _PAD * item_bytes, (row_bytes, -item_bytes, item_bytes)
        )
        own_fits, reached = fits.transpose(1, 0, 2).reshape(frames, -1).take(columns, 1), np.empty_like(moves)
        for origin, fit, after in zip(origins, own_fits, scores[1:, _PAD:], strict=True):
            np.add(np.maximum.reduce(np.add(origin, moves, reached)), fit, after)
        flat, row = scores.ravel().data, scores.shape[1]
        for search, length, size, start in zip(searches, lengths, sizes, accumulate(sizes, initial=_PAD), strict=False):
            kept = max(0, len(search.path) - search._unsettled)
            known = search._unsettled - (len(search.path) - kept)  # given again, but forgotten already
            search._rows[kept:] = [(flat, at) for at in range(start + known * row, start + length * row, row)]
            search.path[kept:] = [-1] * (length - known)
            search._settled_scores = scores[length - unsettled, start : start + size]
            search._latest_scores, search._unsettled = scores[length, start : start + size], unsettled

    def trace(self, is_complete: bool) -> None:
        """Bring `path` up to date. It is traced back only until it meets the earlier path.

        This loop runs for every frame of every listener, so it makes no calls.
        """
        scores, path = self._latest_scores, self.path
        if is_complete:
            scores = scores + _COST_PER_UNSAID_STATE * np.arange(len(scores))
        state = int(scores.argmax())
        for frame in reversed(range(len(path))):
            if path[frame] == state:
                break
            path[frame] = state
            flat, at = self._rows[frame]
            at += state
            stay, one, two, three, four = self._moves_into[state]
            best, back = flat[at] + stay, 0
            if (way := flat[at - 1] + one) > best:
                best, back = way, 1
            if (way := flat[at - 2] + two) > best:
                best, back = way, 2
            if (way := flat[at - 3] + three) > best:
                best, back = way, 3
            if flat[at - 4] + four > best:
                back = 4
            state = state - back if state > back else 0

    def forget(self, frames: int) -> None:
        del self.path[:frames], self._rows[:frames]
