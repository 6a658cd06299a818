"""Times each character of the caller's own text, given the times of its words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from voxwire.session.events import WordMark

_WORD_TAIL = re.compile(r"[^\w\s]{0,16}\s{1,16}")


class Characters(NamedTuple):
    """A run of the text, with the times at which each character starts and ends."""

    chars: list[str]
    starts_ms: list[int]
    ends_ms: list[int]


class CharacterTimer:
    """Gives every character once, in order. A word's characters share its time evenly, as do those between words."""

    def __init__(self) -> None:
        self._timed_chars = 0
        self.end_ms = 0  # of the last character given

    def has_rest(self, text: str) -> bool:
        return self._timed_chars < len(text)

    def through(self, words: Sequence[WordMark], text: str, from_ms: int = 0, is_last: bool = False) -> Characters:
        """Time the text to the end of these words, or with `is_last` to its own end. None starts before `from_ms`.

        The space after the words comes too, because clients take a word to be whole only when they see one.
        """
        timed, self.end_ms = Characters([], [], []), max(self.end_ms, from_ms)
        for word in words:
            self._spread(timed, text, word.start, word.start_ms)
            self._spread(timed, text, word.end, word.end_ms)
        tail = _WORD_TAIL.match(text, self._timed_chars)
        self._spread(timed, text, len(text) if is_last else tail.end() if tail else 0, self.end_ms)
        return timed

    def _spread(self, timed: Characters, text: str, until_char: int, until_ms: int) -> None:
        run, start_ms = text[self._timed_chars : until_char], self.end_ms
        self._timed_chars, self.end_ms = self._timed_chars + len(run), max(start_ms, until_ms)
        if run:
            edges_ms = [start_ms + (self.end_ms - start_ms) * edge // len(run) for edge in range(len(run) + 1)]
            timed.chars.extend(run)
            timed.starts_ms.extend(edges_ms[:-1])
            timed.ends_ms.extend(edges_ms[1:])
