"""Viterbi search through a left-to-right chain of states, a few frames at a time."""

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]

NEVER = np.float32(-1e9)


class Trellis:
    def __init__(self, stay: Scores, step: Scores, skip: Scores) -> None:
        """Log-probabilities of reaching each state from itself, from the one before, and from two before."""
        self._moves = np.stack([stay, step, skip])
        self._best = np.full(len(stay) + 2, NEVER, np.float32)  # two impossible states lead, for the shifts
        self._best[2] = 0
        self._choices: list[NDArray[np.int8]] = []

    @property
    def frames(self) -> int:
        return len(self._choices)

    def advance(self, scores: Scores) -> None:
        """scores [frames, states]: how well each frame fits each state."""
        for fit in scores:
            reached = np.stack([self._best[2:], self._best[1:-1], self._best[:-2]]) + self._moves
            self._choices.append(reached.argmax(0).astype(np.int8))
            self._best[2:] = reached.max(0) + fit

    def path(self, is_complete: bool) -> NDArray[np.intp]:
        """The likeliest state at each frame. Complete audio ends in one of the last two, if it can get that far."""
        best = self._best[2:]
        can_end = is_complete and best[-2:].max() > NEVER / 2
        state = len(best) - 2 + int(best[-2:].argmax()) if can_end else int(best.argmax())
        states = np.empty(self.frames, np.intp)
        for frame in reversed(range(self.frames)):
            states[frame] = state
            state -= int(self._choices[frame][state])
        return states
