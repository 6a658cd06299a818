"""Where a segment may end. Each function gets text that begins with the segment, and gives the segment's length."""

import re

from voxwire.text.breaks import BREAK

MAX_SEGMENT_CHARS = 300
WINDOW_CHARS = MAX_SEGMENT_CHARS + 40  # a boundary may look this far before it is settled

_CLOSERS = "\"'”’»)\\]*_）】」』》"
_BULLET = r"(?:[-*+•]|\d{1,2}[.)])[ \t]+"
LINE_MARK = re.compile(rf"{_BULLET}|#{{1,6}} +|\|")
# Each boundary looks at the character after it, so that more text can never undo one.
_BOUNDARY = re.compile(
    rf"(?P<stop>[.!?…]+)[{_CLOSERS}]*(?=\s)"
    rf"|[。！？｡।॥؟۔։።။។][。！？!?{_CLOSERS}]*(?=[^。！？!?{_CLOSERS}])"
    rf"|[!?]+(?=[\u3040-\u30ff\u4e00-\u9fff])"
    rf"|(?=\n[ \t\r]*\n|\n[ \t]*(?:{LINE_MARK.pattern}|```))"
    rf"|(?=(?i:{BREAK.pattern}))"
)
_WORD_BEFORE = re.compile(r"[\w.]*$")
_INITIALS = re.compile(r"(?:[^\W\d]\.)+[^\W\d]|[A-HJ-Z]")
_CLAUSE_END = re.compile(r"[,;:](?=\s)|[—–](?=\s)(?<!\d [—–])|[，；：、،؛](?=\D)")
_ABBREVIATIONS = frozenset(
    "mr mrs ms dr prof st mt sr jr rev gen capt lt sgt col gov sen hon vs cf approx dept fig vol ave rd blvd".split()
)
# These often end a sentence too, so the word after them decides.
_FINAL_ABBREVIATIONS = frozenset(
    "etc inc ltd co corp a.m p.m jan feb apr jun jul aug sep sept oct nov dec ft oz lb lbs".split()
)
# What ends like this may be read differently once the next word has come: "$5 million", "10:00 pm", "+44 20", a tag.
_UNSETTLED = re.compile(
    r"(?:[$€£¥₹][\d.,]*|\d:\d\d|\+\d[\d ().-]*|\(\d{3}\)|(?<![\d.,])\d{3} \d{3}|\b(?:St|Dr|No|Mrs?|Ms|Prof)\."
    r"|<[A-Za-z/][^<>]{0,80}|\]\([^)]{0,80})\s*$"
)
_WORD_END = re.compile(r"\s+|(?<=[\u3040-\u30ff\u3400-\u9fff，；：、])")
_FINISHED = re.compile(rf"(?:(?:^|\s)[^\s.\d]+[.!?…,;]+|[!?。！？｡।॥؟۔։።။។])[{_CLOSERS}]*$")
_MIN_CLAUSE_BYTES = 20  # about a second of speech in any script


def sentence_length(window: str, mark_chars: int, flushed: bool) -> int | None:
    """None until more text settles it."""
    is_full = len(window) == WINDOW_CHARS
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


def clause_length(text: str) -> int | None:
    """The first clause that is long enough to play while the rest is made."""
    ends = (match.end() for match in _CLAUSE_END.finditer(text))
    return next((end for end in ends if len(text[:end].encode(errors="replace")) >= _MIN_CLAUSE_BYTES), None)


def settled_length(text: str, has_stalled: bool = False) -> int | None:
    """As far as no later text can change how it is read. After a stall, final punctuation is taken at its word."""
    ends = [match.end() for match in _WORD_END.finditer(text)]
    if has_stalled and _FINISHED.search(text):
        ends.append(len(text))
    return next((end for end in reversed(ends) if not _UNSETTLED.search(text, max(0, end - 90), end)), None)


def _ends_sentence(window: str, boundary: re.Match[str]) -> bool | None:
    """None if that hangs on a word that has yet to come."""
    word = ""
    if boundary["stop"] == ".":
        before = _WORD_BEFORE.search(window, max(0, boundary.start() - 12), boundary.start())
        word = before[0] if before else ""
    is_quoted = boundary.end() > boundary.end("stop")
    if word.lower() in _FINAL_ABBREVIATIONS or word == "No" or is_quoted or boundary["stop"].endswith(("..", "…")):
        following = window[boundary.end() :].lstrip()
        return not (following[0].islower() or (bool(word) and following[0] in "0123456789-–")) if following else None
    return not (word.lower() in _ABBREVIATIONS or _INITIALS.fullmatch(word))


def _forced_length(text: str) -> int:
    """A sentence too long for a model ends at a late clause, else at its last word, else where it must."""
    ends = [match.end() for match in _CLAUSE_END.finditer(text, len(text) // 3)]
    return ends[-1] if ends else settled_length(text) or len(text)
