"""A session's standing with the server: what it counts against its key, and when it is over."""

import asyncio
from functools import partial

from voxwire.access.accounts import Account
from voxwire.base.clock import Clock, Timer
from voxwire.base.errors import RequestError
from voxwire.session.registry import SessionRegistry

_PLAYOUT_S = 0.25  # what a client may hold beyond the playback clock


class Lifetime:
    """Ends a session that is idle, or whose server is shutting down, and charges its key while it speaks."""

    def __init__(self, clock: Clock, account: Account, registry: SessionRegistry, idle_timeout_s: float) -> None:
        self._account, self._registry, self._idle_timeout_s = account, registry, idle_timeout_s
        self._clock = clock
        self._timer: Timer | None = None
        self._is_speaking = False
        self.is_midway = False  # through a text that its transport speaks as several utterances
        self.over = asyncio.Future[RequestError]()  # why its transport should close

    def admit(self, chars: int, now_s: float) -> None:
        if self.over.done() or not self.is_midway:
            self._registry.check_open()
            self._account.characters.check(now_s)
        if not self._is_speaking:
            self._account.streams.check()
        if not self.is_midway:
            self._account.count_request(now_s)
        self.spend(chars, now_s)

    def spend(self, chars: int, now_s: float) -> None:
        """Text for an utterance that is under way is never refused. Later ones wait it off."""
        self._account.characters.spend(chars, now_s)

    def update(self, is_speaking: bool, lead_s: float) -> None:
        """After anything that the client or the engine did."""
        if is_speaking != self._is_speaking:
            self._account.streams.take() if is_speaking else self._account.streams.give_back()
        self._is_speaking = is_speaking
        if self._timer:
            self._timer.cancel()
        if is_speaking or self.over.done():
            return
        if self._registry.closing and not self.is_midway:
            self._timer = self._clock.call_later(lead_s + _PLAYOUT_S, partial(self.end, self._registry.closing))
        else:
            error = RequestError("timeout", f"the session was idle for {self._idle_timeout_s:g} s; connect again")
            self._timer = self._clock.call_later(lead_s + self._idle_timeout_s, partial(self.end, error))

    def end(self, reason: RequestError) -> None:
        if not self.over.done():
            self.over.set_result(reason)
