"""Speaks one *context*: a text that arrives in pieces, and whose audio and word times form one stream."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.base.validation import parse
from voxwire.dialects.hosted.api import Delivery
from voxwire.session.commands import Append, Cancel, End, Flush, Speak
from voxwire.session.driver import AsyncSession
from voxwire.session.events import Done, Event, Marks, WordMark
from voxwire.session.outbox import Outbox
from voxwire.text.segments import has_something_to_say
from voxwire.text.surrogates import SurrogateJoiner

_SENTENCE_END = regex.compile(r"""[\p{Sentence_Terminal}…;；:：\n][\p{Pe}\p{Pf}"'*_\s]*\Z""")
_SENTENCE_END_CHARS = 16
_SILENCE = '<break time="200ms"/>'  # for a text with nothing to say: some clients raise on no audio
_TAG = re.compile(r"<[^<>]*>")
_MAX_SILENT_CHARS = 200  # A longer text is not searched for something to say.


class AudioPacket(NamedTuple):
    """Audio in the context's format. Its times, like those of words, count from the context's first sample."""

    data: bytes
    start_ms: float
    end_ms: float


class TimedWords(NamedTuple):
    """Words whose audio has yet to be sent."""

    words: Sequence[WordMark]


class Divided(NamedTuple):
    """All the text before a `divide` has been spoken."""


class Ended(NamedTuple):
    """The context's last output."""

    error: RequestError | None = None


ContextOutput = AudioPacket | TimedWords | Divided | Ended


@dataclass
class _Stretch:
    """The text between two `divide`s. It becomes an utterance once it has more than white space."""

    id: str
    outbox: Outbox | None = None  # while its utterance is under way
    ending: Divided | Ended | None = None  # once all its text has come


class SpeechContext:
    """Translates a context's text to commands for a session of its own. A dialect's subclass words the output."""

    def __init__(self, session: AsyncSession, id_: str | None, delivery: Delivery) -> None:
        self.session, self.id, self.delivery = session, id_, delivery
        self.text = ""  # of the latest stretch
        self.is_open = True  # for more text
        self._ids = (f"{id_ or 'context'}-{number}" for number in itertools.count())
        self._stretches = deque([_Stretch(next(self._ids))])  # The socket bounds this and `_ready`, by `backlog`.
        self._ready = deque[ContextOutput]()
        self._joiner, self._has_added_space = SurrogateJoiner(), False
        self._stretch_start_ms = self._sent_ms = 0.0

    @property
    def backlog(self) -> int:
        return len(self._stretches) + len(self._ready)

    def messages(self, output: ContextOutput) -> Iterable[JsonObject]:
        """Return an output as the dialect's messages."""
        return ()

    def say(self, text: str, is_last: bool = False) -> None:
        """Add text, or raise its refusal. Even empty text keeps the context from timing out."""
        stretch, text = self._stretches[-1], self._joiner.push(text)
        if text and self._has_added_space:
            text, self._has_added_space = text.removeprefix(" "), False
        if stretch.outbox:
            self.session.submit(Append(id=stretch.id, text=text))
            self.text += text
        elif text.strip():
            self._begin(stretch, text, is_whole=is_last and not _is_silent(text))
        else:
            self.session.refresh()
        if is_last:
            self.end()

    def pad(self) -> None:
        """End the last word with a space, since some clients send none between sentences and yet wait to see one."""
        if self.text and not self.text.endswith(" "):
            self.say(" ")
            self._has_added_space = True

    def flush(self) -> None:
        """Speak the text so far, without waiting for the end of its sentence."""
        if self.text:
            self.pad()
            self.session.submit(Flush(id=self._stretches[-1].id))

    def flush_sentence(self) -> None:
        """Flush if the text ends as a sentence does. A piece that ends in a word may be only part of that word."""
        if _SENTENCE_END.search(self.text[-_SENTENCE_END_CHARS:]):
            self.flush()

    def divide(self) -> None:
        """Speak the text so far, and give `Divided` between its audio and that of the text to come."""
        self._end_stretch(Divided())
        self._stretches.append(_Stretch(next(self._ids)))
        self.text, self._has_added_space = "", False

    def end(self) -> None:
        if self.text and _is_silent(self.text):
            self.session.submit(Append(id=self._stretches[-1].id, text=_SILENCE))
        self.is_open = False
        self._end_stretch(Ended())

    def cancel(self) -> None:
        if self.session.is_heard:
            self.session.submit(Cancel())

    def fail(self, error: RequestError) -> None:
        """Stop speaking because of a refusal, and have it logged and counted."""
        if any(self.session.unfinished(stretch.id) for stretch in self._stretches):
            self.session.abort(error)
        else:
            self.session.refuse(Speak, next(self._ids), error)

    def take(self) -> ContextOutput | None:
        while not self._ready and (output := self.session.take()) is not None:
            self._note(output)
        if self._ready:
            return self._ready.popleft()
        return Ended(reason) if (reason := self.session.lifetime.ended_by) else None

    async def next_output(self) -> ContextOutput:
        while not self._ready:
            self._note(await self.session.next_output())
        return self._ready.popleft()

    def _begin(self, stretch: _Stretch, text: str, is_whole: bool) -> None:
        voice, options, opening_tags = self.delivery
        fields = options | {"id": stretch.id, "text": opening_tags + text, "more": not is_whole}
        self.session.submit(parse(Speak, fields), voice)
        utterance = self.session.unfinished(stretch.id)
        assert utterance  # Its voice is still being prepared.
        stretch.outbox, self.text = utterance.outbox, text

    def _end_stretch(self, ending: Divided | Ended) -> None:
        stretch = self._stretches[-1]
        stretch.ending = ending
        if stretch.outbox:
            self.session.submit(End(id=stretch.id))
        self._pass_endings()
        self.session.wake()

    def _pass_endings(self) -> None:
        while self._stretches and not (first := self._stretches[0]).outbox and first.ending is not None:
            self._ready.append(first.ending)
            self._stretches.popleft()

    def _note(self, output: Event | bytes) -> None:
        match output:
            case bytes() if outbox := self._stretches[0].outbox:
                start_ms, self._sent_ms = self._sent_ms, self._stretch_start_ms + 1000 * outbox.taken_s
                self._ready.append(AudioPacket(output, start_ms, self._sent_ms))
            case Marks() if words := output.tracks.words:
                if by_ms := round(self._stretch_start_ms):
                    words = [it._replace(start_ms=it.start_ms + by_ms, end_ms=it.end_ms + by_ms) for it in words]
                self._ready.append(TimedWords(words))
            case Done(error=RequestError() as error):
                self._ready.append(Ended(error))
            case Done():
                self._stretches[0].outbox, self._stretch_start_ms = None, self._sent_ms
                self._pass_endings()


def _is_silent(text: str) -> bool:
    return len(text) <= _MAX_SILENT_CHARS and "<break" not in text and not has_something_to_say(_TAG.sub("", text))
