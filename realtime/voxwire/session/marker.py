"""Gathers an utterance's marks from its segments' trackers, and converts their times to those of the output."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from voxwire.audio.pcm import Samples
from voxwire.backends.base import Patch
from voxwire.base.clock import Cancellable, Clock
from voxwire.base.errors import RequestError
from voxwire.engine.job import Progress
from voxwire.marks.bookmarks import BookmarkTimer
from voxwire.marks.source import MarkSource, Pace, Tracker, look_ahead_s
from voxwire.marks.timing import Timing
from voxwire.marks.visemes import SILENCE
from voxwire.marks.worker import TrackerRun
from voxwire.session.commands import Speak
from voxwire.session.events import BookmarkMark, Tracks, VisemeMark, WordMark
from voxwire.text.segments import Segment
from voxwire.text.words import words_of

_log = logging.getLogger(__name__)

_MAX_ITEMS = 200  # of each track in one event, because a data channel's messages hold 64 kB
_MAX_BOOKMARKS = 30  # likewise, since their names are long
_MIN_LEAD_S = 0.25  # A listener with no more than this to play gets the audio that was held for looking ahead.
# While a listener has more than this to play, a worker waits for this much new audio, because each run has a cost.
_EASY_LEAD_S, _EASY_RUN_S = 0.5, 0.75
_TIMER_SLACK_S = 0.01


@dataclass(eq=False)
class _Part:
    """One segment's place in the utterance, in seconds of the model's audio."""

    segment: Segment
    start_s: float
    tracker: Tracker | None  # dropped once it is done, because its search is large and a chapter has hundreds
    bookmarks: BookmarkTimer | None
    end_s: float = math.inf
    word_ends: list[tuple[float, int]] = field(default_factory=list)  # seconds into the part, and code point
    word_starts_s: list[float] = field(default_factory=list)


class Marker:
    """Times one utterance's words. It does so even if no marks are wanted, to say what an interrupted user heard."""

    def __init__(
        self,
        source: MarkSource,
        speak: Speak,
        model_rate: int,
        clock: Clock,
        on_aligned: Callable[[RequestError | None], None],
    ) -> None:
        """`on_aligned` is called when a tracker's worker has timed more of the audio, or has failed."""
        self.source, self._speed, self._is_wanted = source, speak.speed, speak.marks
        self._model_rate, self._clock, self._on_aligned = model_rate, clock, on_aligned
        self._pace = Pace()
        self._parts: list[_Part] = []
        self._made_s = 0.0
        self._unsent = deque[tuple[str, Tracks]]()  # no more than for the audio in the outbox
        self._sent_source, self._shapes_end_ms = source.name, 0
        self._unsettled = deque[_Part]()  # from the first part that a worker has yet to finish
        self._settled_s = 0.0
        self._run: TrackerRun | None = None
        self._dry_at_s = 0.0
        self._lead_timer: Cancellable | None = None

    @property
    def released_s(self) -> float:
        """How much of the output may be sent. The rest waits, because marks come no later than their audio."""
        if not self._unsettled or self._settled_s > self._made_s - 1e-6:
            return math.inf
        released_s = self._settled_s / self._speed
        return released_s if released_s >= self.source.head_start_s else 0.0

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    @staticmethod
    def add_all(markers: Sequence["Marker"], progresses: Sequence[Progress]) -> None:
        """Add one patch to each of several markers. Trackers of one class hear their patches together."""
        groups = defaultdict[type[Tracker], dict[Tracker, Samples]](dict)
        for marker, progress in zip(markers, progresses, strict=True):
            tracker = marker._note_patch(progress.segment, progress.patch)
            groups[type(tracker)][tracker] = progress.patch.samples
        for kind, heard in groups.items():
            kind.hear_all(list(heard), list(heard.values()))
        for marker in markers:
            if marker._unsettled:
                marker._settle()
            else:
                marker._advance(marker._parts[-1], marker._is_wanted)

    def add_silence(self, output_s: float) -> None:
        """Move later marks back, because the output has silence here that belongs to no segment."""
        self._made_s += output_s * self._speed

    def stop(self) -> None:
        """Stop holding audio back for a worker, because the utterance has been cut short."""
        self._unsettled.clear()
        if self._run:
            self._run.is_cancelled = True
        if self._lead_timer:
            self._lead_timer.cancel()
        self._run = self._lead_timer = None

    def take(self) -> tuple[str, Tracks]:
        """Return the next marks and the name of their source. The tracks are empty if there are no new marks."""
        self._sent_source, tracks = self._unsent.popleft() if self._unsent else (self._sent_source, Tracks())
        return self._sent_source, tracks

    def heard_chars(self, played_s: float) -> int:
        """Return the end, in the text, of the last word that is complete after `played_s` of output."""
        played_s = (played_s + 5e-4) * self._speed  # Marks are rounded to milliseconds.
        whole = list(takewhile(lambda part: part.end_s <= played_s, self._parts))
        heard = next((words[-1].end for part in reversed(whole) if (words := words_of(part.segment))), 0)
        if len(whole) == len(self._parts):
            return heard
        part = self._parts[len(whole)]
        if part.tracker and not self._is_wanted:
            self._record(part, part.tracker, part.tracker.catch_up(played_s - part.start_s))
        return max([heard, *(end for end_s, end in part.word_ends if part.start_s + end_s <= played_s)])

    def word_start_s(self, played_s: float) -> float:
        """Return the start of the word that is under way after `played_s` of output, or `played_s` between words."""
        self.heard_chars(played_s)  # This times the words so far.
        at_s = (played_s + 5e-4) * self._speed
        if (part := next((part for part in self._parts if part.end_s > at_s), None)) is None:
            return played_s
        ended = sum(part.start_s + end_s <= at_s for end_s, _ in part.word_ends)
        if ended < len(part.word_starts_s):
            start_s = part.word_starts_s[ended]
        else:  # The word has yet to be timed.
            start_s = part.word_ends[-1][0] if ended else 0.0
        return min((part.start_s + start_s) / self._speed, played_s)

    def _note_patch(self, segment: Segment, patch: Patch) -> Tracker:
        if not self._parts or self._parts[-1].segment.index != segment.index:
            new = self.source.track(segment, self._model_rate, self._pace)
            bookmarks = BookmarkTimer(segment) if segment.bookmarks and self._is_wanted else None
            self._parts.append(_Part(segment, self._made_s, new, bookmarks))
            if not self._unsettled:
                self._settled_s = self._made_s
            if self._unsettled or new.worker:
                self._unsettled.append(self._parts[-1])
        part = self._parts[-1]
        assert part.tracker
        self._made_s += patch.samples.size / self._model_rate
        if patch.timing:
            part.tracker.hear_model(patch.timing)
        if patch.last:
            part.end_s, part.tracker.has_ended = self._made_s, True
        return part.tracker

    def _advance(self, part: _Part, even_if_costly: bool = True) -> None:
        if part.tracker and (even_if_costly or not part.tracker.is_costly):
            self._record(part, part.tracker, part.tracker.advance())

    def _record(self, part: _Part, tracker: Tracker, timing: Timing) -> None:
        part.word_ends += [(timed.end_s, timed.word.end) for timed in timing.words]
        part.word_starts_s += [timed.start_s for timed in timing.words]
        if tracker.is_done:
            part.tracker = None
        if not self._is_wanted:
            return

        def ms(part_s: float) -> int:
            return round(1000 * min(part.start_s + part_s, part.end_s) / self._speed)  # No mark outlasts its segment.

        words = [WordMark(w.text, w.start, w.end, ms(start_s), ms(end_s)) for w, start_s, end_s in timing.words]
        length_s = part.end_s - part.start_s if tracker.is_done else None
        # Each viseme begins where the last one ended. Silence fills any gap before a segment, and any rest of it.
        ends_s = [(SILENCE, 0.0), *((timed.viseme, timed.end_s) for timed in timing.visemes)]
        ends_s += [(SILENCE, math.inf)] * tracker.is_done
        shapes = []
        for viseme, end_s in ends_s:
            if (end_ms := ms(end_s)) > self._shapes_end_ms:
                shapes.append(VisemeMark(viseme, self._shapes_end_ms, end_ms))
                self._shapes_end_ms = end_ms
        timed = part.bookmarks.take(timing, length_s) if part.bookmarks else []
        for first in range(0, len(timed), _MAX_BOOKMARKS):
            bookmarks = [BookmarkMark(name, ms(at_s)) for name, at_s in timed[first : first + _MAX_BOOKMARKS]]
            self._unsent.append((tracker.source, Tracks(bookmarks=bookmarks)))
        for first in range(0, max(len(words), len(shapes)), _MAX_ITEMS):
            batch = slice(first, first + _MAX_ITEMS)
            self._unsent.append((tracker.source, Tracks(words[batch], shapes[batch])))

    def _settle(self) -> None:
        """Time the unsettled parts in order. A worker does one run at a time, on all the audio that has come."""
        while self._unsettled and not self._run:
            part = self._unsettled[0]
            if (tracker := part.tracker) and tracker.worker:
                is_little = not tracker.has_ended and self._made_s - part.start_s - tracker.prepared_s < _EASY_RUN_S
                if is_little and self._lead_timer and self._lead_s() > _EASY_LEAD_S + _TIMER_SLACK_S:
                    return
                if tracker.prepare():
                    unreleased_s = (part.start_s + tracker.prepared_s - self._settled_s) / self._speed
                    tracker.look_ahead_s = self._speed * look_ahead_s(self._lead_s() + unreleased_s)
                    self._run = TrackerRun(tracker, partial(self._on_run_done, part, tracker), self._lead_s())
                    tracker.worker.submit(self._run, self._clock)
                return
            self._advance(self._unsettled.popleft())
            self._release(self._unsettled[0].start_s if self._unsettled else self._made_s)

    def _on_run_done(self, part: _Part, tracker: Tracker, failure: Exception | None) -> None:
        try:
            if failure:
                raise failure
            timing = tracker.advance()
        except Exception:  # Left to the event loop, it would leave the utterance hanging.
            _log.exception("the aligner failed")
            self._on_aligned(RequestError("internal", "the aligner failed; see the server's log"))
            return
        self._run = None
        self._record(part, tracker, timing)
        self._release(part.start_s + tracker.settled_s)
        if tracker.look_ahead_s and not tracker.is_done and not self._lead_timer:
            self._guard_lead()
        self._settle()
        self._on_aligned(None)

    def _lead_s(self) -> float:
        """Return the least that the listener has left to play, which is if it played all audio as soon as it could."""
        return max(0.0, self._dry_at_s - self._clock.now_s())

    def _release(self, settled_s: float) -> None:
        self._dry_at_s = max(self._dry_at_s, self._clock.now_s()) + (settled_s - self._settled_s) / self._speed
        self._settled_s = settled_s

    def _guard_lead(self) -> None:
        """Release the audio that is held for looking ahead if the listener is running short, or else set a timer."""
        if self._run or not self._unsettled:
            return  # The end of the run comes back here.
        part, lead_s = self._unsettled[0], self._lead_s()
        if next_lead_s := next((at_s for at_s in (_EASY_LEAD_S, _MIN_LEAD_S) if lead_s > at_s + _TIMER_SLACK_S), None):
            self._lead_timer = self._clock.call_later(lead_s - next_lead_s, self._on_lead_timer)
        elif part.tracker:
            self._record(part, part.tracker, part.tracker.stop_looking_ahead())
            self._release(part.start_s + part.tracker.settled_s)

    def _on_lead_timer(self) -> None:
        self._lead_timer, settled_s = None, self._settled_s
        self._guard_lead()
        self._settle()
        if self._settled_s > settled_s:
            self._on_aligned(None)
