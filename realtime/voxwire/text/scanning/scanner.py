"""Reads a text's markup as it arrives, and passes the prose on to be cut into sentences.

Markup is read before the text is cut, because a tag, a formula or a block of reasoning may hold full stops. What may
yet turn out to be markup is held back, so the result does not depend on how the text was split into messages.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import regex

from voxwire.base.errors import RequestError
from voxwire.text.formulas import read_formula
from voxwire.text.scanning import citations, elements, latex, ssml, tags
from voxwire.text.scanning.arriving import Arriving, Undecided
from voxwire.text.scanning.prose import PLACEHOLDER, Inset, Prose, needs_space
from voxwire.text.segments import Bookmark, Manner

_MAX_STEPS = 100  # in one call, which runs on the event loop
_MAX_RUN_CHARS = 400
_MAX_CLOSER_CHARS = 50
_SPECIAL = regex.compile(r"[<&$\\\[`【［〔◁\ue200⁰¹²³⁴-⁹]|\^(?=\[|\Z)|:(?=c|\Z)|\](?=\]|\]?\Z)")
_SPECIAL_IN_SSML = regex.compile(r"[<&]|\](?=\]|\]?\Z)")
_TICKS = regex.compile(r"`++")
_INLINE_CODE_END = regex.compile(r"[`\n]")
_MAX_INLINE_CODE_CHARS = 200
_CDATA_END = regex.compile(r"\]\]>")
_RAISED_NUMBER = regex.compile(r"(?i)(-?\d{1,3}(?:, ?\d{1,3})*)</sup>")
_CLOSING_PUNCTUATION = regex.compile(r"[\s\p{Pe}\p{Pf}.,;:!?…。，；：！？、]*")
_NOT_BASE64 = regex.compile(r"[^A-Za-z0-9+/]")
_SPACE = regex.compile(r"[^\S\n]*")


class Break(NamedTuple):
    seconds: float
    tag: str
    start: int


class Flushed(NamedTuple):
    """The caller has asked for all text before this point to be spoken."""


# The prose before a barrier is spoken before any of the prose after it is read.
Barrier = Break | Manner | Flushed | RequestError


class Scanner:
    def __init__(self, append_prose: Callable[[str], None], only_ssml: bool = False) -> None:
        """With `only_ssml`, all other markup stays in the prose."""
        self.text = ""
        self.position = self.steps = self._undecided_until = 0
        self.prose = Prose(append_prose)
        self.bookmarks: deque[Bookmark] = deque()  # for the caller to take
        self.barrier: Barrier | None = None  # nothing more is scanned until the caller has cleared it
        self._only_ssml = only_ssml
        self._is_complete = False
        self._flushes: deque[int] = deque()  # at most one for each character of text
        self._manners, self._announced = ssml.Manners(), Manner()
        self._searched: dict[str, int] = {}  # how far the text is known to lack each block's closer
        self._follows_markup = self._needs_gap = self._is_in_fence = False
        self._inline_code_at: int | None = None

    @property
    def is_at_end(self) -> bool:
        return self._is_complete and self.position == len(self.text)

    @property
    def _reads_xml(self) -> bool:
        """Whether entities and comments are read. Inside `<speak>`, they are part of SSML."""
        return not self._only_ssml or self._manners.is_in_document

    def append(self, text: str) -> None:
        self.text += text

    def flush(self, is_end: bool) -> None:
        self._is_complete |= is_end
        if not self._flushes or self._flushes[-1] < len(self.text):
            self._flushes.append(len(self.text))

    def scan(self, prose_chars: int, has_stalled: bool = False) -> bool:
        """Scan until the prose is that long, or a barrier is met. Return whether a further call would scan more."""
        for _ in range(_MAX_STEPS):
            if self.barrier is not None:
                return False
            if self._flushes and self._flushes[0] <= self.position:
                self._flushes.popleft()
                self.barrier = Flushed()
            elif self.position == len(self.text) or self._is_inside_data():
                return False
            elif len(self.prose) >= prose_chars:
                return True
            else:
                self.steps += 1
                try:
                    self._step(has_stalled)
                    self._undecided_until = 0
                except RequestError as error:
                    self.barrier = error.copy()
                except Undecided:
                    self._undecided_until = len(self.text)
                    if self._flushes:  # A flush inside a tag or a block speaks only what came before it.
                        self._flushes.clear()
                        self.barrier = Flushed()
                    return False
        return self.barrier is None

    def _is_inside_data(self) -> bool:
        """Whether a long tag has only gained more base64, which need not be matched again with each new piece."""
        if self._flushes or self._undecided_until - self.position < _MAX_RUN_CHARS:
            return False
        if _NOT_BASE64.search(self.text, self._undecided_until):
            return False
        self._undecided_until = len(self.text)
        return True

    def _step(self, has_stalled: bool) -> None:
        start, end = self.position, self._flushes[0] if self._flushes else len(self.text)
        stop = min(end, start + _MAX_RUN_CHARS)
        special = (_SPECIAL_IN_SSML if self._only_ssml else _SPECIAL).search(self.text, start, stop)
        if not special or special.start() > start:
            self._copy(special.start() if special else stop)
            return
        whole = Arriving(self.text, len(self.text), self._is_complete)
        is_settled = bool(self._flushes) or (has_stalled and self.text.endswith(("!", ":", "]")))
        if not (self._read_markup(whole) or self._read_notation(Arriving(self.text, end, is_settled))):
            self._copy(start + 1)

    def _read_markup(self, source: Arriving) -> bool:
        """Read a tag or a block. A flush cannot cut one short."""
        start, first = self.position, self.text[self.position]
        if first not in "<[◁" or (not self._only_ssml and self._is_in_inline_code(source)):
            return False
        if self._reads_xml and (block := tags.silent_block_at(source, start)):
            self._hide_block(*block)
        elif not self._only_ssml and (end := tags.token_end(source, start)):
            self._hide(end)
        elif first == "<" and (word := elements.inline_phonemes_at(source, start)):
            self._put_inset(*word)
        elif first == "<" and (end := tags.declaration_end(source, start)):
            self._hide(end, parts_words=False)
        elif first == "<" and (tag := tags.tag_at(source, start)) and (tag.is_ssml or not self._only_ssml):
            self._read_tag(source, tag, start + len(tag.written))
        return self.position > start or self.barrier is not None

    def _read_tag(self, source: Arriving, tag: tags.Tag, end: int) -> None:
        start, opens = self.position, not (tag.closes or tag.is_empty)
        if tag.name in tags.SILENT and opens:
            self._hide_block(end, tag.closer)
        elif tag.name == "break" and not tag.closes:
            self.barrier = Break(ssml.break_s(tag), tag.written, start)
            self._hide(end)
        elif element := elements.element_at(source, tag, start):
            self._put_inset(*element)
        elif tag.name == "sup" and opens and (raised := source.match(_RAISED_NUMBER, end, _MAX_CLOSER_CHARS)):
            if citations.is_power(self.prose.tail):
                self.prose.put({"2": "²", "3": "³"}.get(raised[1], f"^{raised[1]}"), *raised.span(1))
            self._hide(raised.end())
        else:
            self._manners.follow(tag)
            if (name := ssml.bookmark_name(tag)) is not None:
                self.bookmarks.append(Bookmark(name, start))
            if tag.name in tags.BLOCKS and not self.prose.tail.endswith("\n\n"):
                self.prose.put("\n\n", start, start)
            elif tag.name in ("td", "th") and tag.closes:
                self.prose.put(" | ", start, start)
            self._hide(end, parts_words=tag.name not in tags.INLINE)

    def _read_notation(self, source: Arriving) -> bool:
        """Read an entity, a citation mark or a formula."""
        start, first = self.position, self.text[self.position]
        if first == "&":
            if self._reads_xml and (entity := tags.entity_at(source, start)):
                self._put(entity[1], entity[0])
        elif first == "]":
            if self._manners.is_in_document and (closer := source.match(_CDATA_END, start, _MAX_CLOSER_CHARS)):
                self._hide(closer.end(), parts_words=False)
        elif first == "`":
            self._read_ticks(source)
        elif first == "<" or self._is_in_fence or self._is_in_inline_code(source):
            return False
        elif first.isdigit():
            end, is_footnote = citations.raised_mark_end(source, start)
            (self._hide if is_footnote else self._copy)(end)
        elif first != "$" and (citation_end := citations.citation_end(source, start)):
            self._hide(citation_end)
        elif first in "$\\" and (formula := latex.formula_at(source, start)):
            inset = Inset(self.text[start : formula.end], partial(read_formula, tags.unescaped(formula.latex)))
            self._put_inset(inset, len(formula.latex))
        return self.position > start or self.barrier is not None

    def _read_ticks(self, source: Arriving) -> None:
        """Code is read as it stands: `$x` is no formula, and `a[1]` no citation."""
        ticks = _TICKS.match(source.text, self.position, min(source.end, self.position + _MAX_RUN_CHARS))
        assert ticks
        source.at(ticks.end())
        was_inline = self._is_in_inline_code(source)
        self._copy(ticks.end())
        if self.barrier is None:
            is_fence = len(ticks[0]) >= len("```")
            self._is_in_fence ^= is_fence
            self._inline_code_at = None if is_fence or was_inline else ticks.end()

    def _is_in_inline_code(self, source: Arriving) -> bool:
        """A backtick that its line never closes is not the start of code."""
        if self._inline_code_at is None:
            return False
        end = source.search(_INLINE_CODE_END, self._inline_code_at, _MAX_INLINE_CODE_CHARS)
        return end is not None and end[0] == "`" and end.start() >= self.position

    def _hide_block(self, opener_end: int, closer: str) -> None:
        """A block that the text never closes is spoken, since the answer may be inside it."""
        start = max(opener_end, self._searched.get(closer, 0))
        if match := regex.compile(closer).search(self.text, start):
            self._hide(match.end())
            return
        self._searched[closer] = len(self.text) - _MAX_CLOSER_CHARS
        if not self._is_complete:
            raise Undecided
        self._hide(opener_end)

    def _hide(self, end: int, parts_words: bool = True) -> None:
        self.position, self._follows_markup = end, True
        self._needs_gap |= parts_words

    def _copy(self, end: int) -> None:
        start, tail = self.position, self.prose.tail
        if self._follows_markup and tail[-1:].isspace() and self.text[start].isspace():
            # Markup leaves no double space behind it, and no blank line where it had a line to itself.
            spaces = _SPACE.match(self.text, start, end)
            assert spaces
            if spaces[0] or tail.rstrip(" \t\r").endswith("\n"):
                self.position, self._follows_markup = start + max(len(spaces[0]), 1), bool(spaces[0])
                return
        if self._manners.current != self._announced:
            # Punctuation after a closing tag still belongs to the words before it.
            closing = _CLOSING_PUNCTUATION.match(self.text, start, end)
            end = closing.end() if closing and closing[0] else end
        if self._may_add(self.text[start]):
            self.prose.copy(self.text[start:end], start)
            self.position = end

    def _put(self, text: str, end: int) -> None:
        if self._may_add(text[:1] or " "):
            self.prose.put(text, self.position, end)
            self.position = end

    def _put_inset(self, inset: Inset, chars: int) -> None:
        if self._may_add(PLACEHOLDER):
            self.prose.put_inset(inset, self.position, chars)
            self.position += len(inset.shown)

    def _may_add(self, first: str) -> bool:
        """Prepare for prose that begins with that character. If it has a new manner, raise a barrier instead."""
        if self._manners.current != self._announced and not _CLOSING_PUNCTUATION.fullmatch(first):
            self.barrier = self._announced = self._manners.current
            return False
        if self._needs_gap and needs_space(self.prose.tail[-1:], first):
            self.prose.put(" ", self.position - 1, self.position - 1)
        self._follows_markup = self._needs_gap = False
        return True
