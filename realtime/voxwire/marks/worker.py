"""Does the trackers' slow work on a thread of its own, in batches, so that the event loop stays free."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from voxwire.base.clock import Clock

if TYPE_CHECKING:
    from voxwire.marks.source import Tracker

_GATHER_S, _MIN_LEAD_TO_GATHER_S = 0.02, 0.1


@dataclass(eq=False)
class TrackerRun:
    """One tracker's part in a call of `work_all`."""

    tracker: "Tracker"
    on_done: Callable[[Exception | None], None]
    lead_s: float  # the audio that its listener has left to play
    is_cancelled: bool = False


class MarkWorker:
    """Serves the trackers of one class, and the sessions of one clock."""

    def __init__(self, name: str, at_once: int) -> None:
        self._thread, self._at_once = ThreadPoolExecutor(1, name), at_once
        self._waiting = deque[TrackerRun]()  # at most one for each utterance
        self._is_awake = self._is_gathering = False
        self.cpu_s = 0.0  # that its thread has used

    def submit(self, run: TrackerRun, clock: Clock) -> None:
        """Queue a run. Unless it is cancelled, its `on_done` is later called on the clock's thread."""
        self._waiting.append(run)
        if run.lead_s < _MIN_LEAD_TO_GATHER_S:
            self._wake(clock)
        elif not self._is_gathering:  # This listener has audio to spare, so the run can wait for others to join it.
            self._is_gathering = True
            clock.call_later(_GATHER_S, self._end_gathering, clock)

    def _end_gathering(self, clock: Clock) -> None:
        self._is_gathering = False
        self._wake(clock)

    def _wake(self, clock: Clock) -> None:
        if self._waiting and not self._is_awake:
            self._is_awake = True
            self._thread.submit(self._work, clock)

    def _work(self, clock: Clock) -> None:
        self._is_awake = False  # Before looking, or a run submitted in between would be left behind.
        while self._waiting:
            taken = (self._waiting.popleft() for _ in range(min(len(self._waiting), self._at_once)))
            if runs := [run for run in taken if not run.is_cancelled]:
                failure = None
                try:
                    runs[0].tracker.work_all([run.tracker for run in runs])
                except Exception as error:
                    failure = error
                self.cpu_s = time.thread_time()
                clock.call_soon(_report, deque(runs), failure, clock)


def _report(finished: deque[TrackerRun], failure: Exception | None, clock: Clock) -> None:
    try:
        while finished:
            if not (run := finished.popleft()).is_cancelled:
                run.on_done(failure)
    finally:
        if finished:  # One session's failure must not leave the others waiting.
            clock.call_soon(_report, finished, failure, clock)
