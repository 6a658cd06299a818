"""The words of a segment, as they stand in the client's text."""

import re
from bisect import bisect_left
from typing import NamedTuple

from voxwire.text.segments import Segment, has_something_to_say

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han, where each character counts as a word
_OPENERS = "“‘「『（《【"
_WORD = re.compile(rf"[{_OPENERS}]*[{_UNSPACED}][^\w\s{_OPENERS}$¥€£]*|[^\s{_UNSPACED}—]+—?")


class Word(NamedTuple):
    """With its punctuation. `start` and `end` count code points in the utterance."""

    text: str
    start: int
    end: int
    said: str


def words_of(segment: Segment) -> list[Word]:
    """Those that are said at all."""
    text, origins = segment.reading or (segment.text, range(len(segment.text)))
    words = []
    for match in _WORD.finditer(segment.text):
        said = text[bisect_left(origins, match.start()) : bisect_left(origins, match.end())].strip()
        if has_something_to_say(said):
            words.append(Word(match[0], segment.start + match.start(), segment.start + match.end(), said))
    return words
