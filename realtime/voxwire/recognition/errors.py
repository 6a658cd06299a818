"""Counts the words that differ between two texts, or the characters in scripts that have no spaces."""

import unicodedata

import regex
from rapidfuzz.distance import Levenshtein

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_UNIT = regex.compile(rf"(?V1)[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+")
_MAX_JOINED = 3


def units_of(text: str) -> list[str]:
    return _UNIT.findall(regex.sub("['’]", "", unicodedata.normalize("NFKC", text).casefold()))


def count_errors(expected: str, heard: str) -> tuple[int, int]:
    """The edits between them, and the units expected. Case, punctuation and spacing cannot be heard."""
    wanted, found = units_of(expected), units_of(heard)
    return Levenshtein.distance(_joined(wanted, set(found)), _joined(found, set(wanted))), len(wanted)


def _joined(units: list[str], others: set[str]) -> list[str]:
    """ "a m" is "am", and "note book" is "notebook", if the other text has it so."""
    joined, index = [], 0
    while index < len(units):
        count = next(
            (
                n
                for n in range(_MAX_JOINED, 1, -1)
                if index + n <= len(units) and "".join(units[index : index + n]) in others - set(units)
            ),
            1,
        )
        joined.append("".join(units[index : index + count]))
        index += count
    return joined
