"""Cuts a segment into the clauses that Kokoro makes one after another.

No audio of a clause exists until all of it does. So an utterance's first clause is short, and each later one is only
as long as can be made while those before it play. The cuts depend on the text alone, so the audio does not change with
the load.
"""

import re
import unicodedata
from collections.abc import Iterator

from voxwire.backends.kokoro.phonemes import Transcript

# Lengths are in symbols, of which a second of speech has about 16.
_MAX_LENGTH = 200  # bounds the time of one stage, and the memory of one stream
_GROWTH = 4  # what can be made while one symbol plays, on two cores
_PAUSE_LENGTH = 2  # what the pause after a clause is worth
_UNBROKEN_LENGTH = 64  # to cut between words sounds worse than to wait for this many
_MIN_LENGTH = 16  # on either side of a cut between words
_SYMBOLS_PER_WIDE_CHAR = 4  # of Chinese or Japanese. Any other character is about one symbol.

_AFTER_PUNCTUATION = re.compile(r"[,;:.!?…—][\"”)]* ")
# A speaker who must breathe within a clause does so before one of these, and rather the first kind than the second.
_CONJUNCTIONS = frozenset("and but or because that which who when while if unless until although where so".split())
_PREPOSITIONS = frozenset("after as at before by for from in into on through to with without".split())


def cut_clauses(transcript: Transcript, said: int) -> list[Transcript]:
    """`said` is about how many symbols of the utterance come before these."""
    clauses = []
    while transcript.symbols:
        length = _clause_length(transcript, said)
        clause, transcript = transcript.part(0, length), transcript.part(length, len(transcript.symbols))
        if clause.symbols.endswith(" "):
            clause = clause.part(0, -1)
        if transcript.symbols and not _AFTER_PUNCTUATION.search(clause.symbols[-3:] + " "):
            clause = Transcript(clause.symbols + ",", [*clause.owners, None])  # Or the voice would fall as at an end.
        if any(map(str.isalpha, clause.symbols)):
            clauses.append(clause)
        said += length
    return clauses


def longest_clauses(text: str, said: int) -> Iterator[int]:
    """Estimate how long the clauses of a text can be, without the time that it takes to find its phonemes."""
    left = sum(_SYMBOLS_PER_WIDE_CHAR if unicodedata.east_asian_width(char) == "W" else 1 for char in text)
    while left:
        length = min(left, max(_affordable(said), _UNBROKEN_LENGTH) + _MIN_LENGTH, _MAX_LENGTH)
        yield length
        left, said = left - length, said + length


def _clause_length(transcript: Transcript, said: int) -> int:
    affordable, total = _affordable(said), len(transcript.symbols)
    ends = [*(match.end() for match in _AFTER_PUNCTUATION.finditer(transcript.symbols)), total]
    if said and (fitting := [end for end in ends if end <= affordable]):
        return fitting[-1]
    longest = max(affordable, _UNBROKEN_LENGTH)
    for end, following_end in zip(ends, [*ends[1:], total], strict=True):
        if end > min(longest + _MIN_LENGTH, _MAX_LENGTH):
            break
        # One word would have played long before the next clause was made.
        if said + end >= _MIN_LENGTH or following_end - end <= _affordable(said + end):
            return end
    return _between_words(transcript, min(longest, end - _MIN_LENGTH))


def _affordable(said: int) -> int:
    return min(_GROWTH * (said + _PAUSE_LENGTH), _MAX_LENGTH)


def _between_words(transcript: Transcript, longest: int) -> int:
    starts = [start for start in range(_MIN_LENGTH, longest + 1) if transcript.symbols[start - 1] == " "]

    def rank(start: int) -> tuple[bool, bool, bool, int]:
        before, word = transcript.owners[start - 2], transcript.owners[start]
        said = word.said.casefold() if word else ""
        return word != before, said in _CONJUNCTIONS, said in _PREPOSITIONS, start

    return max(starts, key=rank, default=longest)
