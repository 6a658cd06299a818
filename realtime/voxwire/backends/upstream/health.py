"""Keeps track of whether the upstream server is up, for our own `/health`."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

import httpx

_log = logging.getLogger(__name__)

_INTERVAL_S = 2.0
_DOWN_STATUSES = (500, 502, 503, 504)  # Any other shows that it is there: not every server has a /health.
UNREACHABLE = "cannot be reached"


class Health:
    def __init__(self, who: str) -> None:
        self._who, self._heard_at_s = who, -math.inf
        self.outage: str | None = None  # Callers with no key read it, so it names no address.

    def note_audio(self) -> None:
        self._heard_at_s = time.monotonic()
        self.note(None)

    def note(self, problem: str | None) -> None:
        outage = problem and f"{self._who} {problem}"
        if outage != self.outage:
            _log.warning("%s", outage or f"{self._who} is back")
        self.outage = outage

    async def watch(self, ask: Callable[[], Awaitable[httpx.Response]], is_occupied: Callable[[], bool]) -> None:
        """Until cancelled. A server that is sending audio is up, however slowly it would answer anything else."""

        def needs_asking() -> bool:
            return time.monotonic() - self._heard_at_s > _INTERVAL_S and not is_occupied()

        while True:
            await asyncio.sleep(_INTERVAL_S)
            if needs_asking():
                problem = await _problem(ask())
                if needs_asking():
                    self.note(problem)


async def _problem(answer: Awaitable[httpx.Response]) -> str | None:
    try:
        status = (await answer).status_code
    except (httpx.ConnectError, httpx.ConnectTimeout):
        return UNREACHABLE
    except httpx.HTTPError:
        return "does not answer"
    return f"answers {status} at its /health" if status in _DOWN_STATUSES else None
