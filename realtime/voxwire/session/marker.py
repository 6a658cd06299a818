"""An utterance's marks: each segment's times, from whichever source it has, moved onto the output's clock."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import takewhile

from voxwire.audio.pcm import Samples
from voxwire.backends.base import Patch
from voxwire.base.errors import RequestError
from voxwire.engine.job import Progress
from voxwire.marks.alignment import Alignment, Recognizer, can_spell
from voxwire.marks.estimate import Estimator, Pace
from voxwire.marks.timing import Timing
from voxwire.session.events import Tracks, VisemeMark, WordMark
from voxwire.text.segments import Segment
from voxwire.text.words import words_of

_log = logging.getLogger(__name__)

_MAX_ITEMS = 200  # of each kind in one event: a data channel's messages hold 64 kB
_HEAD_START_S = 0.5  # aligned audio is let out word by word, so a listener needs some in hand


@dataclass(frozen=True)
class Aligner:
    recognizer: Recognizer
    worker: Executor
    rtf: float  # its time for each second of audio


@dataclass(eq=False)
class _Part:
    """One segment."""

    segment: Segment
    start_s: float  # in the model's time
    source: str
    tracker: Estimator | Alignment | None  # None if the model gives its own times, or once all are known
    end_s: float = math.inf
    word_ends: list[tuple[float, int]] = field(default_factory=list)  # seconds into the part, and code point
    unheard: list[Samples] = field(default_factory=list)  # for the aligner


class Marker:
    """Words are tracked whether or not marks were asked for, since any utterance can be interrupted."""

    def __init__(
        self,
        model_rate: int,
        speed: float,
        is_wanted: bool,
        use_model_timing: bool,
        aligner: Aligner | None,
        on_aligned: Callable[[RequestError | None], None],
    ) -> None:
        self.is_wanted = is_wanted
        self._model_rate, self._speed, self._use_model_timing = model_rate, speed, use_model_timing
        self._aligner, self._on_aligned = aligner if is_wanted else None, on_aligned
        self._pace = Pace()
        self._parts: list[_Part] = []
        self._made_s = 0.0
        self._unsent: deque[Tracks] = deque()  # no more than for the audio in the outbox
        self._unsettled: deque[_Part] = deque()  # from the first that the aligner has yet to finish
        self._settled_s = 0.0
        self._aligning: asyncio.Future[Timing] | None = None
        self.source = "model" if use_model_timing else "estimate"

    @property
    def is_aligning(self) -> bool:
        return self._aligner is not None

    @property
    def released_s(self) -> float:
        """How much of the output may leave: its marks must go first."""
        if not self._unsettled:
            return math.inf
        return self._settled_s / self._speed if self._settled_s >= _HEAD_START_S else 0.0

    @staticmethod
    def add_all(markers: Sequence["Marker"], progresses: Sequence[Progress]) -> None:
        """Add one patch to each of several markers. Those that estimate listen in one pass over them all."""
        estimators, heard = list[Estimator](), list[Samples]()
        for marker, progress in zip(markers, progresses, strict=True):
            if not marker._parts or marker._parts[-1].segment.index != progress.segment.index:
                marker._parts.append(marker._begin(progress.segment))
            if isinstance(tracker := marker._parts[-1].tracker, Estimator):
                estimators.append(tracker)
                heard.append(progress.patch.samples)
        Estimator.hear_all(estimators, heard)
        for marker, progress in zip(markers, progresses, strict=True):
            marker._add(progress.patch)

    def _add(self, patch: Patch) -> None:
        part = self._parts[-1]
        self._made_s += patch.samples.size / self._model_rate
        if patch.last:
            part.end_s = self._made_s
        if part.tracker is None:
            self._note(part, patch.timing or Timing())
        elif isinstance(part.tracker, Estimator):
            if patch.last:
                part.tracker.end()
            if self.is_wanted and part not in self._unsettled:
                self._estimate(part)
        else:
            part.unheard.append(patch.samples)
        if self._unsettled:
            self._align()

    def stop(self) -> None:
        """The audio is cut short, so the aligner holds nothing back any more."""
        self._unsettled.clear()
        if self._aligning:
            self._aligning.cancel()

    def take(self) -> Tracks | None:
        if not self._unsent:
            return None
        marks = self._unsent.popleft()
        self.source = marks.source
        return marks

    def heard_chars(self, played_s: float) -> int:
        """Where the last word ends that had been spoken after that much output."""
        played_s = (played_s + 5e-4) * self._speed  # Marks are rounded to milliseconds.
        whole = list(takewhile(lambda part: part.end_s <= played_s, self._parts))
        heard = next((words[-1].end for part in reversed(whole) if (words := words_of(part.segment))), 0)
        if len(whole) == len(self._parts):
            return heard
        part = self._parts[len(whole)]
        if not self.is_wanted:
            self._estimate(part)
        return max([heard, *(end for end_s, end in part.word_ends if part.start_s + end_s <= played_s)])

    def _begin(self, segment: Segment) -> _Part:
        tracker: Estimator | Alignment | None = None
        if self._aligner and can_spell(self._aligner.recognizer, words := words_of(segment)):
            tracker = Alignment(self._aligner.recognizer, words, self._model_rate)
        elif self._aligner or not self._use_model_timing:
            tracker = Estimator(segment, self._model_rate, self._pace)
        source = "model" if tracker is None else "estimate" if isinstance(tracker, Estimator) else "aligned"
        part = _Part(segment, self._made_s, source, tracker)
        if self._unsettled or isinstance(tracker, Alignment):
            self._settled_s = self._settled_s if self._unsettled else self._made_s
            self._unsettled.append(part)
        return part

    def _estimate(self, part: _Part) -> None:
        if isinstance(part.tracker, Estimator):
            self._note(part, part.tracker.timing())
            if part.end_s < math.inf:
                part.tracker = None  # Its search is large, and a chapter has hundreds.

    def _note(self, part: _Part, timing: Timing) -> None:
        part.word_ends += [(timed.end_s, timed.word.end) for timed in timing.words]
        if not self.is_wanted:
            return

        def span(start_s: float, end_s: float) -> tuple[int, int]:
            start_ms, end_ms = (round(1000 * (part.start_s + s) / self._speed) for s in (start_s, end_s))
            return start_ms, end_ms

        words = [WordMark(w.text, w.start, w.end, *span(*times_s)) for w, *times_s in timing.words]
        shapes = [VisemeMark(viseme, *span(*times_s)) for viseme, *times_s in timing.visemes]
        for first in range(0, max(len(words), len(shapes)), _MAX_ITEMS):
            batch = slice(first, first + _MAX_ITEMS)
            self._unsent.append(Tracks(part.source, words[batch], shapes[batch]))

    def _align(self) -> None:
        """One run at a time, each on all the audio that has come meanwhile."""
        while self._aligner and self._unsettled and not self._aligning:
            part = self._unsettled[0]
            self._estimate(part)  # Such a part has waited, so that marks keep their order.
            if not isinstance(part.tracker, Alignment):
                self._unsettled.popleft()
                self._settled_s = self._unsettled[0].start_s if self._unsettled else self._made_s
                continue
            for samples in part.unheard:
                part.tracker.hear(samples, samples is part.unheard[-1] and part.end_s < math.inf)
            part.unheard.clear()
            if not part.tracker.can_advance:
                return
            self._aligning = asyncio.wrap_future(self._aligner.worker.submit(part.tracker.advance))
            self._aligning.add_done_callback(self._on_run_done)

    def _on_run_done(self, run: asyncio.Future[Timing]) -> None:
        if run.cancelled() or not self._unsettled:
            return
        if error := run.exception():
            _log.error("the aligner failed", exc_info=error)
            self._on_aligned(RequestError("internal", "the aligner failed; see the server's log"))
            return
        part, self._aligning = self._unsettled[0], None
        assert isinstance(part.tracker, Alignment)
        self._note(part, run.result())
        self._settled_s = part.start_s + part.tracker.settled_s
        if part.tracker.is_done:
            part.tracker = None
        self._align()
        self._on_aligned(None)
