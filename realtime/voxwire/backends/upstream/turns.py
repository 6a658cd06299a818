"""A lock that goes to whoever is due first."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class Turns:
    def __init__(self) -> None:
        self._due_s: dict[asyncio.Event, float] = {}  # one for each slot at most, the holder's included

    @property
    def is_taken(self) -> bool:
        return bool(self._due_s)

    @contextlib.asynccontextmanager
    async def take(self, due_s: float) -> AsyncIterator[None]:
        self._due_s[turn := asyncio.Event()] = due_s
        try:
            if len(self._due_s) == 1:
                turn.set()
            await turn.wait()
            yield
        finally:
            del self._due_s[turn]
            if turn.is_set() and self._due_s:
                min(self._due_s, key=self._due_s.__getitem__).set()
