"""One utterance's text, from the pieces in which it arrives to the segments that a model speaks."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter

from voxwire.text import normalizer
from voxwire.text.language import UNKNOWN, Language, detect, named
from voxwire.text.lexicon import Lexicon
from voxwire.text.scanning.prose import PLACEHOLDER
from voxwire.text.scanning.scanner import Break
from voxwire.text.segments import Bookmark, Manner, Pronunciation, Reading, Segment, has_something_to_say
from voxwire.text.splitter import Part, Splitter
from voxwire.text.words import words_of

_MAX_SPOKEN_CHARS = 400  # numbers can swell a segment tenfold
_PAUSE_SHARES = {"sentence": 1.0, "clause": 0.5, "word": 0.0}
_MAX_SILENT_PARTS, _MAX_SILENT_CHARS = 8, 250  # in one call, which runs on the event loop


@dataclass(frozen=True)
class Style:
    language: Language | None = None  # None to detect it
    normalizes: bool = True
    lexicon: Lexicon = field(default_factory=lambda: Lexicon({}))
    sentence_pause_s: float = 0.0
    # Names the language of text whose SSML asks for a voice or a language. If it names none, `language` holds.
    language_in: Callable[[Manner], str | None] = attrgetter("language")
    earlier_language: Language = UNKNOWN  # of the session's earlier text

    def language_of(self, manner: Manner) -> Language | None:
        return (named(self.language_in(manner)) if manner.voice or manner.language else None) or self.language


def read_whole(text: str, style: Style) -> Iterator[Segment]:
    """Return the segments of a text that has all arrived. Each is worked out when it is asked for."""
    reader = Reader(style)
    reader.append(text)
    reader.flush(is_end=True)
    return iter(reader.next_segment, None)


class Reader:
    """Puts each part of the text into the words that are said, when the next segment is asked for."""

    def __init__(self, style: Style) -> None:
        self._style = style
        self._splitter = Splitter(style.language_of, only_ssml=not style.normalizes)
        self._ready: deque[Segment] = deque()  # the parts of one part
        self._count = self._said_chars = 0
        self._continues = False
        self.is_complete = False

    @property
    def text(self) -> str:
        return self._splitter.text

    def append(self, text: str) -> None:
        self._splitter.append(text)

    def flush(self, is_end: bool) -> None:
        self._splitter.flush(is_end)
        self.is_complete |= is_end

    def next_segment(self, has_stalled: bool = False) -> Segment | None:
        """Raises for SSML that cannot be obeyed. A segment may have nothing in it: no words, and no pause."""
        far_enough = self._splitter.work_done + _MAX_SILENT_CHARS
        for _ in range(_MAX_SILENT_PARTS):
            if self._ready or self._splitter.work_done > far_enough:
                break
            if (part := self._splitter.next_part(has_stalled)) is not None:
                self._ready += self._segments(part)
            elif self._splitter.scanner.is_at_end and self._splitter.scanner.bookmarks:
                self._ready.append(Segment("", len(self.text)))
            else:
                return None
        segment = self._ready.popleft() if self._ready else Segment("")
        index, said_before = self._count, self._said_chars
        self._count, self._said_chars = index + 1, said_before + len(segment.spoken)
        return replace(segment, index=index, said_before=said_before, bookmarks=self._take_bookmarks(segment))

    def next_sentence(self, has_stalled: bool) -> str | None:
        """Return the next sentence as written, for a caller that speaks each by itself and takes no segments.

        It begins with tags for any SSML that it stands inside. It is empty if there is only more work to do.
        """
        part = self._splitter.next_part(has_stalled, keeps_whole=True)
        return None if part is None else self._splitter.standing_alone(part)

    def _segments(self, part: Part | Break) -> Iterator[Segment]:
        if isinstance(part, Break):
            self._continues = False
            if part.seconds:
                yield Segment("", part.start, pause_s=part.seconds)
        elif part.text:
            segment = self._read(part)
            self._continues = part.ends != "sentence"
            if has_something_to_say(segment.spoken):
                pause_s = part.needs_pause * _PAUSE_SHARES[part.ends] * self._style.sentence_pause_s
                yield from _bounded(replace(segment, pause_s=pause_s, manner=part.manner))

    def _read(self, part: Part) -> Segment:
        style, prose, before = self._style, self._splitter.scanner.prose, self._splitter.before(part)
        language = style.language_of(part.manner)

        def language_of(text: str) -> Language:
            return language or detect(text, before, style.earlier_language)

        def read(text: str) -> Reading:
            return normalizer.read(text, before, language_of, style.lexicon, style.normalizes, self._continues)

        start, end = prose.span(part.first, len(part.text))
        if (written := self.text[start:end]) == part.text:
            return Segment(written, start, reading=read(written))
        detected = cache(lambda: language_of(part.text.replace(PLACEHOLDER, "")))
        shown, draft = prose.excerpt(part.text, part.first, self.text, detected)
        text, origins = read(draft.text)
        reading = Reading(text, tuple([draft.origins[origin] for origin in origins]))
        insets = prose.insets(part.first, len(part.text))
        phonemes = tuple(Pronunciation(inset.ipa, at, at + len(inset.shown)) for at, inset in insets if inset.ipa)
        return Segment(written, start, reading=reading, shown=shown, pronunciations=phonemes)

    def _take_bookmarks(self, segment: Segment) -> tuple[Bookmark, ...]:
        waiting, taken = self._splitter.scanner.bookmarks, []
        while waiting and waiting[0].start < segment.start + len(segment.text):
            taken.append(waiting.popleft())
        return tuple(taken)


def _bounded(segment: Segment) -> Iterator[Segment]:
    """Cut between written words. One that is too long by itself is marked in its first part."""
    words = words_of(segment) if len(segment.spoken) > _MAX_SPOKEN_CHARS else []
    while segment.reading and len(segment.spoken) > _MAX_SPOKEN_CHARS:
        text, origins = segment.reading
        starts = [word.start - segment.start for word in words if word.start >= segment.start]
        cut = max((start for start in starts if origins[0] < start <= origins[_MAX_SPOKEN_CHARS]), default=0)
        if not 0 < (at := bisect_left(origins, cut)) <= _MAX_SPOKEN_CHARS:
            at = text.rfind(" ", 0, _MAX_SPOKEN_CHARS) + 1 or _MAX_SPOKEN_CHARS
            cut = next((start for start in starts if start > origins[at - 1]), len(segment.text))
        shown, spoken_until = segment.shown, segment.start + origins[at - 1]
        yield replace(
            segment,
            text=segment.text[:cut].rstrip(),
            reading=Reading(text[:at], origins[:at]),
            pause_s=0.0,
            shown=shown and shown[:cut],
            pronunciations=tuple(each for each in segment.pronunciations if each.start <= spoken_until),
        )
        segment = replace(
            segment,
            text=segment.text[cut:],
            start=segment.start + cut,
            reading=Reading(text[at:], tuple(origin - cut for origin in origins[at:])),
            shown=shown and shown[cut:],
            pronunciations=tuple(each for each in segment.pronunciations if each.start > spoken_until),
        )
    yield segment
