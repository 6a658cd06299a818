"""Cuts text into sentences as it arrives. Where the text was cut on arrival makes no difference."""

import re
import unicodedata
from collections import deque
from dataclasses import dataclass

MAX_SEGMENT_CHARS = 300
_LOOKAHEAD_CHARS = 40  # how far past a full segment a boundary may look before it is settled

_CLOSERS = "\"'”’»)\\]*_）】」』》"
_BULLET = r"(?:[-*+•]|\d{1,2}[.)])[ \t]+"
# Each boundary looks at the character after it, so that more text can never undo one.
_BOUNDARY = re.compile(
    rf"(?P<stop>[.!?…]+)[{_CLOSERS}]*(?=\s)"
    rf"|[。！？｡।॥؟۔։።။។][。！？!?{_CLOSERS}]*(?=[^。！？!?{_CLOSERS}])"
    rf"|[!?]+(?=[\u3040-\u30ff\u4e00-\u9fff])"
    rf"|(?=\n[ \t\r]*\n|\n[ \t]*(?:{_BULLET}|#{{1,6}} ))"
)
_LINE_MARK = re.compile(rf"{_BULLET}|#{{1,6}} +")
_WORD_BEFORE = re.compile(r"[\w.]*$")
_INITIALS = re.compile(r"(?:[^\W\d]\.)+[^\W\d]|[A-HJ-Z]")
_CLAUSE_END = re.compile(r"[,;:—–](?=\s)|[，；：、،؛]")
_SPACE = re.compile(r"\s")
_ABBREVIATIONS = frozenset(
    "mr mrs ms dr prof st mt sr jr rev gen capt lt sgt col gov sen hon vs cf approx dept fig vol ave rd blvd".split()
)
# These often end a sentence too, so the word after them decides.
_FINAL_ABBREVIATIONS = frozenset(
    "etc inc ltd co corp a.m p.m jan feb apr jun jul aug sep sept oct nov dec ft oz lb lbs".split()
)
_SPOKEN_SYMBOLS = "%&@#"


@dataclass(frozen=True)
class Segment:
    text: str  # the client's own, from code point `start` of its utterance
    start: int = 0
    index: int = 0

    @property
    def spoken(self) -> str:
        """On one line, with accents composed, and without control characters, which C libraries stop at."""
        text = unicodedata.normalize("NFC", self.text)
        return " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())


class Segmenter:
    """Segments are cut when they are asked for, so a chapter starts as soon as a sentence does."""

    def __init__(self) -> None:
        self.text = ""
        self._position = 0
        self._count = 0
        self._flushes: deque[int] = deque()  # at most one for each character of text

    def append(self, text: str) -> None:
        self.text += text

    def flush(self) -> None:
        """Let what is held now end a segment."""
        if len(self.text) > (self._flushes[-1] if self._flushes else self._position):
            self._flushes.append(len(self.text))

    def next_segment(self) -> Segment | None:
        while True:
            while self._flushes and self._flushes[0] <= self._position:
                self._flushes.popleft()
            limit = self._flushes[0] if self._flushes else len(self.text)
            while self._position < limit and self.text[self._position].isspace():
                self._position += 1
            start = self._position
            window = self.text[start : min(limit, start + MAX_SEGMENT_CHARS + _LOOKAHEAD_CHARS)]
            mark = _LINE_MARK.match(window) if self._starts_line(start) else None
            skip = mark.end() if mark else 0
            length = _segment_length(window, skip, flushed=bool(self._flushes))
            if length is None:
                return None
            self._position += length
            if skip and window[0].isdigit():
                skip = 0  # An item's number is spoken; a bullet is not.
            text = window[skip:length].rstrip()
            if has_something_to_say(text):
                self._count += 1
                return Segment(text, start + skip, self._count - 1)

    def _starts_line(self, position: int) -> bool:
        before = self.text[max(0, position - _LOOKAHEAD_CHARS) : position].rstrip(" \t")
        return not before or before.endswith("\n")


def _segment_length(window: str, mark_chars: int, flushed: bool) -> int | None:
    """How much of `window` its first segment takes, or None until more text settles it."""
    is_full = len(window) == MAX_SEGMENT_CHARS + _LOOKAHEAD_CHARS
    line_end = window.find("\n") if mark_chars else -1  # Items and headings end with their line.
    for boundary in _BOUNDARY.finditer(window, mark_chars):
        if boundary.end() > MAX_SEGMENT_CHARS or 0 <= line_end < boundary.end():
            break
        verdict = _ends_sentence(window, boundary) if boundary["stop"] else True
        if verdict is None and not (flushed or is_full):
            return None
        if verdict is not False:
            return boundary.end()
    if 0 <= line_end <= MAX_SEGMENT_CHARS:
        return line_end
    if is_full or (flushed and len(window) > MAX_SEGMENT_CHARS):
        return _forced_length(window[:MAX_SEGMENT_CHARS])
    return len(window) if flushed else None


def _ends_sentence(window: str, boundary: re.Match[str]) -> bool | None:
    """None if that hangs on a word that has yet to come."""
    word = ""
    if boundary["stop"] == ".":
        before = _WORD_BEFORE.search(window, max(0, boundary.start() - 12), boundary.start())
        word = before[0] if before else ""
    is_quoted = boundary.end() > boundary.end("stop")
    if word.lower() in _FINAL_ABBREVIATIONS or word == "No" or is_quoted or boundary["stop"].endswith(("..", "…")):
        following = window[boundary.end() :].lstrip()
        return not (following[0].islower() or (bool(word) and following[0].isdigit())) if following else None
    return not (word.lower() in _ABBREVIATIONS or _INITIALS.fullmatch(word))


def _forced_length(text: str) -> int:
    """A sentence too long for a model ends at a late clause, else at its last word, else where it must."""
    for pattern, earliest in ((_CLAUSE_END, len(text) // 3), (_SPACE, 1)):
        if ends := [match.end() for match in pattern.finditer(text, earliest)]:
            return ends[-1]
    return len(text)


def is_spoken(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNS" or character in _SPOKEN_SYMBOLS


def has_something_to_say(text: str) -> bool:
    return any(map(is_spoken, text))
