"""Scores the reading of figures on NVIDIA's NeMo text normalisation test sets, which are not part of voxwire.

    python -m voxwire.tools.measure.figures NeMo-text-processing/tests/nemo_text_processing

A hash of each written form puts it in one of two halves. Tune only on the half that `--show-misses` prints.
"""

import argparse
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import regex

from voxwire.text.figures.numerals import MAX_DIGITS, spelled
from voxwire.text.reader import Style, read_whole

_SPOKEN_FIRST = ("de", "ru")  # The other sets put the written form first.
_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
# Readings that are both correct. Each pattern is rewritten in the expected words and in ours. They are model-labelled.
_EQUIVALENT = {
    "en": [
        (r"(?<=hundred|thousand|million|billion|dollars?|pounds?|euros?) and\b", ""),
        (rf"\bthe ((?:\w+ )?\w+) of ({_MONTH})\b", r"\2 \1"),
        (r"\boh\b", "zero"),
        (r"\bmisses\b", "missus"),
        (r"\bampersand\b", "and"),
        (r"\bjpeg\b", "jpg"),
        (r"y's\b", "ies"),
        (r"\bdollars to\b", "to"),
        (r"(?<=teen|twenty \w+) o'clock\b", " hundred"),
        (r"\b(?:hours?|minutes?) (?=.*seconds?$)", ""),
        (r"\bhttps? colon slash slash\b", ""),
    ],
    "zh": [("号", "日"), ("人民币", "元"), ("零下", "负"), ("两", "二"), ("(?<=点)零(?=.分)", ""), ("零一十", "零十")],
    "de": [
        (r"\bh t t p s? ?doppelpunkt slash slash\b", ""),
        ("schrägstrich", "slash"),
        (r"\bund(?= \w+ (?:cent|penny|pence)\b)", ""),
    ],
    "es": [
        (r"\bh t t p s? ?dos puntos barra barra\b", ""),
        (r"\b(?:y|con)(?= [\w ]+ (?:céntimo|centavo|penique)s?$)", ""),
        (r"\bvigésimo o?", "vigesimo"),
        ("decimoprimer", "undécim"),
        ("decimosegund", "duodécim"),
        (r"\by media\b", "y treinta"),
        (r"\by cuarto\b", "y quince"),
    ],
    "fr": [],
}
_OVER = {"en": "over", "de": "durch", "es": "sobre", "fr": "sur"}  # A fraction may be read as a division.


class NemoCase(NamedTuple):
    written: str
    expected: list[str]
    is_held_out: bool


def cases(folder: Path, language: str) -> Iterator[NemoCase]:
    for file in sorted((folder / language / "data_text_normalization").glob("test_cases_*.txt")):
        lines = [] if "with_audio" in file.name else file.read_text("utf-8").splitlines()
        for fields in (line.split("~") for line in lines if "~" in line):
            is_held_out = hashlib.sha256(fields[0].encode()).digest()[0] % 2 == 1
            if language in _SPOKEN_FIRST:
                yield NemoCase(fields[-1], fields[:-1], is_held_out)
            else:
                yield NemoCase(fields[0], fields[1:], is_held_out)


def said(text: str, language: str) -> str:
    return " ".join(segment.spoken for segment in read_whole(text, Style(language)))


def letters(text: str) -> str:
    """Case, spaces and punctuation are not heard. A sign that is left unread, such as % or &, still counts."""
    return regex.sub(r"[^\p{L}\p{M}\p{N}\p{Sc}%&@#+=°]", "", text.lower())


def _loosely(text: str, written: str, language: str) -> str:
    text = " ".join(regex.sub(r"[,-]", " ", text.lower()).split())
    for pattern, replacement in _EQUIVALENT[language]:
        text = regex.sub(pattern, replacement, text)
    if language == "en" and regex.search(r"\d ?[-–] ?\d", written):  # The set often leaves a range's dash unread.
        text = text.replace(" to ", " ")
    text = letters(text)
    for digits in sorted(
        regex.findall(r"\d{5,}|(?<=\d[.,])\d{2,}|(?<=[A-Za-z]-?)\d{2,}", written), key=len, reverse=True
    ):
        pairs = regex.findall(r"0|\d\d?", digits)
        for groups in ([digits], digits, pairs) if len(digits) <= MAX_DIGITS and digits[0] != "0" else (digits, pairs):
            text = text.replace(
                letters("".join(spelled(int(group), language, "numbering") for group in groups)), digits
            )
    return text


def score(case: NemoCase, language: str) -> tuple[bool, bool]:
    """Whether our reading matches strictly, and whether it does once equivalent readings are accepted."""
    ours = said(case.written, language)
    is_same = letters(ours) in map(letters, case.expected)
    loose = [_loosely(text, case.written, language) for text in (ours, *case.expected)]
    fraction = regex.fullmatch(r"(\d{1,9})/(\d{1,9})", case.written)
    parts = [spelled(int(part), language, "numbering") for part in fraction.groups()] if fraction else []
    is_over = bool(parts) and letters(ours) == letters(_OVER.get(language, "").join(parts))
    ordinal = regex.fullmatch(r"(\d{1,9})(?:st|nd|rd|th)", case.written)  # The set leaves a misspelt "21th" unread.
    is_ordinal = ordinal is not None and letters(ours) == letters(spelled(int(ordinal[1]), language, "ordinal"))
    return is_same, is_same or is_over or is_ordinal or loose[0] in loose[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that has a folder for each language")
    parser.add_argument("--show-misses", action="store_true", help="show only the tuning half, with its misses")
    arguments = parser.parse_args()
    for language in _EQUIVALENT:
        scored = [(case, *score(case, language)) for case in cases(arguments.folder, language)]
        if not scored:
            parser.error(f"{arguments.folder} has no test cases in {language}/data_text_normalization")
        halves = {"tuning": [row for row in scored if not row[0].is_held_out]}
        if arguments.show_misses:
            for case in (case for case, _, is_equivalent in halves["tuning"] if not is_equivalent):
                print(f"{case.written} | {said(case.written, language)} | {case.expected[0]}")
        else:
            halves |= {"held out": [row for row in scored if row[0].is_held_out], "whole": scored}
        for name, rows in halves.items():
            strict, equivalent = sum(row[1] for row in rows) / len(rows), sum(row[2] for row in rows) / len(rows)
            print(f"{language} {name}: {len(rows)} cases, {strict:.1%} strict, {equivalent:.1%} with equivalents")


if __name__ == "__main__":
    main()
