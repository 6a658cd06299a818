"""The open sessions, and how the server takes leave of them."""

import asyncio
import contextlib
from typing import Protocol

from voxwire.base.errors import RequestError

_FAREWELL_S = 1.0  # for the last events to be sent
_SHUTTING_DOWN = "the server is shutting down; connect again"


class OpenSession(Protocol):
    @property
    def is_heard(self) -> bool: ...

    def refresh(self) -> None: ...

    def abort(self, error: RequestError) -> None: ...


class SessionRegistry:
    """Knows every open session, so that a shutdown can wait for them or end them."""

    def __init__(self) -> None:
        self.sessions = set[OpenSession]()
        self.ended = 0  # how many sessions have left
        self.closing: RequestError | None = None  # once set, it refuses whatever is new
        self._is_empty = asyncio.Event()

    @property
    def listeners(self) -> int:
        return sum(session.is_heard for session in self.sessions)

    def check_open(self) -> None:
        if self.closing:
            raise RequestError("overloaded", self.closing.message)

    def leave(self, session: OpenSession) -> None:
        self.sessions.discard(session)
        self.ended += 1
        if not self.sessions:
            self._is_empty.set()

    async def drain(self, timeout_s: float) -> None:
        """What has been accepted is spoken, and then each session ends."""
        self.closing = self.closing or RequestError("overloaded", _SHUTTING_DOWN)
        for session in list(self.sessions):
            session.refresh()
        await self._until_empty(timeout_s)

    async def abort(self, error: RequestError | None = None) -> None:
        self.closing = error or RequestError("overloaded", _SHUTTING_DOWN)
        for session in list(self.sessions):
            session.abort(self.closing)
        await self._until_empty(_FAREWELL_S)

    async def _until_empty(self, timeout_s: float) -> None:
        self._is_empty.clear()
        if self.sessions:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_empty.wait(), timeout_s)
