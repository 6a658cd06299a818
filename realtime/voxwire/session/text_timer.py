"""For an utterance that is out of text: first what it holds is spoken, and in the end it fails."""

from collections.abc import Callable
from functools import partial

from voxwire.base.clock import Clock, Timer
from voxwire.base.errors import RequestError
from voxwire.session.utterance import ServedUtterance

_STALL_LEAD_S = 0.5  # with more audio than this in hand, a stalled sentence can wait for its end

OnDue = Callable[[ServedUtterance, RequestError | None], None]


class TextTimer:
    def __init__(self, clock: Clock, stall_s: float, timeout_s: float) -> None:
        self._clock, self._stall_s, self._timeout_s = clock, stall_s, timeout_s
        self._timer: Timer | None = None

    def start(self, utterance: ServedUtterance, since_s: float, lead_s: float, on_due: OnDue) -> None:
        now_s, call_later = self._clock.now_s(), self._clock.call_later
        if utterance.has_stalled:
            error = RequestError("timeout", f"no text came for {self._timeout_s:g} s: send append, or end")
            self._timer = call_later(since_s + self._timeout_s - now_s, partial(on_due, utterance, error))
        else:
            stall_in_s = max(utterance.text_at_s + self._stall_s - now_s, lead_s - _STALL_LEAD_S)
            self._timer = call_later(min(stall_in_s, self._timeout_s), partial(_stall, utterance, on_due))

    def put_off(self, wait_s: float, resume: Callable[[], None]) -> None:
        """The text cannot be read just now. That is no stall of the client's."""
        self._timer = self._clock.call_later(wait_s, resume)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()


def _stall(utterance: ServedUtterance, on_due: OnDue) -> None:
    utterance.has_stalled = True
    on_due(utterance, None)
