"""Runs a session on an asyncio event loop. This is the session that dialects use."""

import asyncio
import logging

from voxwire.access.accounts import Caller
from voxwire.audio.streams import is_compressed
from voxwire.base.clock import Cancellable
from voxwire.base.errors import RequestError
from voxwire.session.cast import ResolvedVoice, VoiceLookup
from voxwire.session.events import Event, Started
from voxwire.session.service import Service
from voxwire.session.session import Session

_log = logging.getLogger(__name__)


class AsyncSession(Session):
    """A session that finds voices in tasks, and whose output can be awaited."""

    def __init__(self, service: Service, caller: Caller, is_paced: bool = False, runs_ahead: bool = False) -> None:
        self._has_output, self._was_read = asyncio.Event(), asyncio.Event()
        self._is_compressing = False
        super().__init__(service, caller, is_paced, runs_ahead)

    async def next_output(self) -> Event | bytes:
        """Wait for the next event or packet. Once the session is over and all has been taken, raise the reason."""
        if self._is_compressing:
            await asyncio.sleep(0)  # Encoding a backlog must not keep other sessions waiting.
        while (output := self.take()) is None:
            if reason := self.lifetime.ended_by:
                raise reason.copy()
            self._has_output.clear()
            await self._has_output.wait()
        if isinstance(output, Started):
            self._is_compressing = is_compressed(output.format)
        return output

    async def wait_for_room(self) -> None:
        """Wait until the client's next message may be read."""
        await self.intake.wait()
        while not self.has_room:
            self._was_read.clear()
            await self._was_read.wait()

    def wake(self) -> None:
        self._has_output.set()

    def take_reply(self) -> Event | None:
        self._was_read.set()
        return super().take_reply()

    def find_voice(self, id_: str, lookup: VoiceLookup) -> Cancellable:
        return asyncio.create_task(self._look_up(id_, lookup))

    async def _look_up(self, id_: str, lookup: VoiceLookup) -> None:
        found: ResolvedVoice | RequestError
        try:
            found = await lookup()
        except RequestError as error:
            found = error.copy()  # The traceback would keep the voice alive.
        except Exception:
            _log.exception("finding a voice failed")
            found = RequestError("internal", "the voice could not be found; see the server's log")
        self.on_voice(id_, found)
