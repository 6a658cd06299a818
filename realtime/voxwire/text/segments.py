"""A piece of text that a model speaks in one go."""

import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

_SPOKEN_SYMBOLS = "%&@#"


class Reading(NamedTuple):
    text: str
    origins: tuple[int, ...]  # for each of its characters, the place in the segment's own text that it stands for


@dataclass(frozen=True)
class Segment:
    text: str  # the client's own, from code point `start` of its utterance
    start: int = 0
    index: int = 0
    reading: Reading | None = None
    pause_s: float = 0.0  # the least silence that it ends with. One with nothing to say is only that.

    @property
    def spoken(self) -> str:
        return self.reading.text if self.reading else self.text


def is_spoken(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNS" or character in _SPOKEN_SYMBOLS


def has_something_to_say(text: str) -> bool:
    return any(map(is_spoken, text))
