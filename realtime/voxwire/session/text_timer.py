"""For an utterance that is out of text: first what it holds is spoken, and in the end it fails."""

import asyncio
import time
from collections.abc import Callable

from voxwire.errors import RequestError
from voxwire.session.utterance import Utterance

_STALL_LEAD_S = 0.5  # with more audio than this in hand, a stalled sentence can wait for its end


class TextTimer:
    def __init__(
        self, stall_s: float, timeout_s: float, on_due: Callable[[Utterance, RequestError | None], None]
    ) -> None:
        self._stall_s, self._timeout_s, self._on_due = stall_s, timeout_s, on_due
        self._timer: asyncio.TimerHandle | None = None

    def start(self, utterance: Utterance, since_s: float, lead_s: float) -> None:
        now_s, call_later = time.monotonic(), asyncio.get_running_loop().call_later
        if utterance.has_stalled:
            error = RequestError("timeout", f"no text came for {self._timeout_s:g} s: send append, or end")
            self._timer = call_later(since_s + self._timeout_s - now_s, self._on_due, utterance, error)
        else:
            stall_in_s = max(utterance.text_at_s + self._stall_s - now_s, lead_s - _STALL_LEAD_S)
            self._timer = call_later(min(stall_in_s, self._timeout_s), self._on_stall, utterance)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _on_stall(self, utterance: Utterance) -> None:
        utterance.has_stalled = True
        self._on_due(utterance, None)
