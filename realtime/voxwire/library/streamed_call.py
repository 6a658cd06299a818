"""A streamed call, for a reader on another thread than the speaker's loop."""

import asyncio
import contextlib
from functools import partial

from voxwire.base.threads import call_on
from voxwire.library.request import SpeechCallOptions
from voxwire.library.speaker import Speaker, SpeechCall


class StreamedCall:
    def __init__(
        self, loop: asyncio.AbstractEventLoop, speaker: Speaker, text: str | None, request: SpeechCallOptions
    ) -> None:
        """With no `text`, it comes through `append`."""
        self._loop, self._stack = loop, contextlib.AsyncExitStack()
        self._open = partial(speaker.call, text or "", request, more=text is None)
        self._call: SpeechCall | None = None
        self._early: list[str | BaseException | None] = []  # only while the voice is being fetched
        self._pulling: asyncio.Task[bytes] | None = None
        self._closing: asyncio.Task[None] | None = None

    # From any thread.

    def append(self, text: str | None) -> None:
        call_on(self._loop, self._give, text)

    def fail(self, error: BaseException) -> None:
        call_on(self._loop, self._give, error)

    def close(self) -> None:
        call_on(self._loop, lambda: setattr(self, "_closing", asyncio.create_task(self._close())))

    # On the loop.

    async def next(self) -> bytes:
        """Empty at the end."""
        self._pulling = asyncio.current_task()
        if self._call is None:
            self._call = await self._stack.enter_async_context(self._open())
            for piece in self._early:
                self._give(piece)
        return await self._call.read()

    def _give(self, piece: str | BaseException | None) -> None:
        if self._call is None:
            self._early.append(piece)
        elif isinstance(piece, BaseException):
            self._call.fail(piece)
        else:
            self._call.append(piece)

    async def _close(self) -> None:
        if self._pulling and self._pulling.cancel():
            await asyncio.wait([self._pulling])
        await self._stack.aclose()
