"""Carries the engine's reports to the event loop, which wakes once for a whole step and takes them in batches."""

import logging
import threading
from collections import deque
from typing import Protocol

from voxwire.audio.pcm import STREAMS_AT_ONCE
from voxwire.base.clock import Clock
from voxwire.base.errors import RequestError
from voxwire.engine.job import Progress, Report
from voxwire.session.utterance import ServedUtterance

_log = logging.getLogger(__name__)

_MAX_REPORTS = 160  # a little over the largest step
_MAX_WAIT_S = 0.05


class Recipient(Protocol):
    """What the mailbox needs of a session."""

    def unfinished(self, id_: str) -> ServedUtterance | None: ...

    def on_report(self, utterance: ServedUtterance, report: Report) -> None:
        """The utterance has been given a patch, or has failed."""


class Mailbox:
    """Queues the reports of all sessions, and gives their patches to the utterances several at a time."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._reports = deque[tuple[Recipient, str, Report]]()  # past `_MAX_REPORTS`, the engine waits
        self._is_awake, self._has_room = False, threading.Event()

    def post(self, recipient: Recipient, id_: str, report: Report) -> None:
        """Queue a report. This runs on the engine's thread.

        If the event loop is slower than the device, the engine waits here. Otherwise urgent audio would queue behind
        audio that was made far ahead. The wait counts as part of a step, so admission learns of the limit too.
        """
        if len(self._reports) >= _MAX_REPORTS and self._clock.is_running():
            self._has_room.clear()
            self._has_room.wait(_MAX_WAIT_S)
        self._reports.append((recipient, id_, report))
        if not self._is_awake:
            self._is_awake = True
            self._clock.call_soon(self._hand_out)

    def _hand_out(self) -> None:
        """Deliver one batch. The rest wait for the loop's next turn, so that this batch's packets leave first."""
        try:
            _accept(self._next_batch(), self._clock.now_s())
        finally:
            if len(self._reports) < _MAX_REPORTS:
                self._has_room.set()
            self._is_awake = False  # Before looking, or a report posted in between would be left behind.
            if self._reports:
                self._is_awake = True
                self._clock.call_later(0, self._hand_out)

    def _next_batch(self) -> dict[ServedUtterance, tuple[Recipient, Progress]]:
        batch: dict[ServedUtterance, tuple[Recipient, Progress]] = {}
        while self._reports and len(batch) < STREAMS_AT_ONCE:
            recipient, id_, report = self._reports[0]
            if (utterance := recipient.unfinished(id_)) in batch:
                break
            self._reports.popleft()
            if utterance and isinstance(report, Progress):
                batch[utterance] = recipient, report
            elif utterance:
                recipient.on_report(utterance, report)
        return batch


def _accept(batch: dict[ServedUtterance, tuple[Recipient, Progress]], now_s: float) -> None:
    failure = None
    try:
        ServedUtterance.accept_all(list(batch), [progress for _, progress in batch.values()], now_s)
    except Exception:  # Left to the event loop, it would leave these utterances hanging.
        _log.exception("converting audio failed")
        failure = RequestError("internal", "the audio could not be converted; see the server's log")
    for utterance, (recipient, progress) in batch.items():
        recipient.on_report(utterance, failure or progress)
