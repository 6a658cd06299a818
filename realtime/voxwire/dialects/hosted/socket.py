"""Runs contexts side by side on one WebSocket, each on a session of its own.

The sessions share the socket's allowances of CPU time, so that opening more contexts gains a flood nothing.
"""

import asyncio
import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from starlette.websockets import WebSocket

from voxwire.access.accounts import Caller
from voxwire.backends.base import Voice
from voxwire.base.bounded_json import JsonObject, json_object
from voxwire.base.errors import RequestError, quoted
from voxwire.base.throttle import Allowance
from voxwire.config import LimitsConfig
from voxwire.dialects.hosted.api import Backing, Delivery, Wishes
from voxwire.dialects.hosted.context import AudioPacket, Ended, SpeechContext
from voxwire.session.driver import AsyncSession
from voxwire.session.service import Service
from voxwire.transports.websocket import check_size, converse

_MAX_UNSENT = 256  # At this many messages, the client's next message waits.
_MAX_ID_CHARS = 256
_MAX_BROKEN = 256  # The oldest are forgotten.

_Message = TypeVar("_Message")
_Context = TypeVar("_Context", bound=SpeechContext)


class _ContextSession(AsyncSession):
    """A session that tells its socket when it has output, and has the socket's limits and allowances."""

    def __init__(
        self,
        service: Service,
        caller: Caller,
        limits: LimitsConfig,
        allowances: tuple[Allowance, Allowance],
        on_wake: Callable[[AsyncSession], None],
    ) -> None:
        self.on_wake: Callable[[AsyncSession], None] | None = on_wake
        # Hosted services send audio faster than it plays, and some of their clients only save it.
        super().__init__(service, caller, runs_ahead=True)
        self.intake, self._reading = allowances
        self._limits = limits

    def wake(self) -> None:
        if self.on_wake:
            self.on_wake(self)

    def close(self) -> None:
        self.on_wake = None
        super().close()


class ContextSocket(ABC, Generic[_Message, _Context]):
    """One client's socket. A dialect's subclass reads its messages, and says what each does to its context."""

    def __init__(self, backing: Backing, socket: WebSocket) -> None:
        self._backing, self._socket, self._service = backing, socket, backing.get_service()
        self._caller: Caller = socket.scope["caller"]
        self._limits = self._service.limits
        self._intake, self._reading = Allowance(self._service.throttle), Allowance(self._service.throttle)
        # In the order of opening. An id may be used again while its last context is still being sent.
        self._contexts: dict[AsyncSession, _Context] = {}
        self._woken: dict[AsyncSession, None] = {}  # in the order of their turns
        self._spare: AsyncSession | None = None  # While there is no context, it ends the socket as any session would.
        self._broken: dict[str | None, RequestError] = {}  # contexts that failed before their text had ended, and why
        self._unsent = deque[str]()
        self._has_output, self._was_sent = asyncio.Event(), asyncio.Event()
        self._own_voice: tuple[tuple[str, str | None], Voice] | None = None  # the last found, which saves a lookup
        self._has_sent_audio = False
        self._is_closing = False  # Once this is set, the socket closes after its last context.
        self._failure: RequestError | None = None  # Once this is set, the socket closes with it.

    @abstractmethod
    def _read(self, id_: str | None, fields: JsonObject) -> tuple[_Message, Wishes | None]:
        """Validate a message. If it opens a context, return that context's wishes too."""

    @abstractmethod
    def _new_context(self, session: AsyncSession, id_: str | None, delivery: Delivery, first: _Message) -> _Context:
        """Make the context that a message opens."""

    @abstractmethod
    def _apply(self, id_: str | None, message: _Message) -> None:
        """Carry a message out, once any context that it opens has been made."""

    @abstractmethod
    def _report(self, id_: str | None, error: RequestError) -> None:
        """Tell the client that a context, or a message that has none, has failed."""

    @abstractmethod
    def _ends_text(self, fields: JsonObject) -> bool:
        """Return whether a message, which may be invalid, is the last that its context will get."""

    def _id_in(self, fields: JsonObject) -> str | None:
        id_ = fields.pop("context_id", None)
        if id_ is not None and not (isinstance(id_, str) and len(id_) <= _MAX_ID_CHARS):
            rule = f"context_id must be a string of at most {_MAX_ID_CHARS} characters"
            raise RequestError("invalid_request", f"{rule}, got {quoted(id_)}")
        return id_

    async def serve(self) -> None:
        self._spare = self._new_session()
        try:
            await converse(self._socket, self._receive, self._next_frame, self._backing.send_timeout_s)
        finally:
            for session in filter(None, (*self._contexts, self._spare)):
                session.close()
            self._contexts.clear()

    def _send(self, message: JsonObject) -> None:
        self._unsent.append(json.dumps(message, separators=(",", ":")))
        self._has_output.set()

    def _named(self, id_: str | None) -> list[_Context]:
        return [context for context in self._contexts.values() if context.id == id_]

    def _open_context(self, id_: str | None) -> _Context | None:
        return next((context for context in self._contexts.values() if context.id == id_ and context.is_open), None)

    def _check_room(self) -> None:
        limit = self._limits.max_queued_utterances
        if sum(max(1, context.backlog) for context in self._contexts.values()) >= limit:
            cause = f"this socket has {limit} contexts and flushes under way, which is limits.max_queued_utterances"
            raise RequestError("rate_limited", f"{cause}: end one, or wait for it")

    def _cancel(self, context: _Context) -> None:
        context.cancel()
        self._drop(context)

    async def _voice(self, wishes: Wishes) -> Voice:
        asked = wishes.voice, wishes.language
        if self._own_voice and self._own_voice[0] == asked:
            return self._own_voice[1]
        voice = await self._backing.voice(self._caller, wishes)
        if self._service.voices.own_voice(voice.name) is voice:  # A stored voice may be deleted at any time.
            self._own_voice = asked, voice
        return voice

    async def _receive(self, frame: str | bytes) -> None:
        if not (self._is_closing or self._failure):
            await self._handle(frame)
        await self._intake.wait()
        while len(self._unsent) >= _MAX_UNSENT:
            self._was_sent.clear()
            await self._was_sent.wait()

    async def _handle(self, frame: str | bytes) -> None:
        id_, has_id, is_last = None, False, True
        try:
            with self._intake.spending():
                fields = json_object(frame, "a message")
                id_, has_id = self._id_in(fields), True
                is_last = self._ends_text(fields)
                broken_by = self._broken.pop(id_, None) if is_last else self._broken.get(id_)
                check_size(frame, self._limits.max_message_bytes)
                message, wishes = self._read(id_, fields)
                if wishes and broken_by:
                    cause = "this context failed earlier, so end it or use another context_id"
                    raise RequestError(broken_by.code, f"{cause}: {broken_by.message}", None, broken_by.retry_after_s)
                if wishes:
                    self._check_room()
            voice = await self._voice(wishes) if wishes else None
            with self._intake.spending():
                if wishes and voice:
                    delivery = self._backing.delivery(wishes, voice)
                    session, self._spare = self._spare or self._new_session(), None
                    self._contexts[session] = self._new_context(session, id_, delivery, message)
                elif self._spare:
                    self._spare.refresh()
                self._apply(id_, message)
        except RequestError as error:
            if not is_last:
                self._note_broken(id_, error)
            self._refuse(id_, self._named(id_) if has_id else [], error)

    def _note_broken(self, id_: str | None, error: RequestError) -> None:
        """Text that is already on its way must not open the context again, and be spoken without its beginning."""
        if id_ is not None:  # A client that sends no ids could not choose another.
            self._broken.setdefault(id_, error.copy())
        if len(self._broken) > _MAX_BROKEN:
            del self._broken[next(iter(self._broken))]

    def _refuse(self, id_: str | None, contexts: list[_Context], error: RequestError) -> None:
        """A refused message ends its context, so that no text is spoken with words missing from its middle."""
        for context in contexts:
            context.fail(error.copy())
            self._drop(context)
        if not contexts:
            self._service.metrics.count_error(self._caller.transport, error.code)
        self._report(id_, error.copy())
        self._has_output.set()

    def _new_session(self) -> AsyncSession:
        return _ContextSession(self._service, self._caller, self._limits, (self._intake, self._reading), self._wake)

    def _wake(self, session: AsyncSession) -> None:
        self._woken[session] = None
        self._has_output.set()

    def _drop(self, context: _Context) -> None:
        del self._contexts[context.session]
        context.session.close()
        self._woken.pop(context.session, None)
        for successor in self._named(context.id)[:1]:
            self._wake(successor.session)
        if not self._contexts:
            self._has_output.set()
            try:
                self._spare = None if self._is_closing else self._new_session()
            except RequestError as error:  # The server is shutting down.
                self._failure = error.copy()

    async def _next_frame(self) -> str | None:
        if self._has_sent_audio:
            self._has_sent_audio = False
            await asyncio.sleep(0)  # Encoding a backlog must not keep other sessions waiting.
        while not self._unsent:
            if self._failure:
                raise self._failure.copy()
            if self._is_closing and not self._contexts:
                return None
            if self._woken:
                self._take_turn(next(iter(self._woken)))
            else:
                self._has_output.clear()
                await self._has_output.wait()
        self._was_sent.set()
        return self._unsent.popleft()

    def _take_turn(self, session: AsyncSession) -> None:
        """Pass on a session's next output. It then goes to the back of the line, so that contexts interleave."""
        del self._woken[session]
        if (context := self._contexts.get(session)) is None:
            self._failure = session.lifetime.ended_by
            return
        if self._named(context.id)[0] is not context or (output := context.take()) is None:
            return
        self._woken[session], self._has_sent_audio = None, isinstance(output, AudioPacket)
        if isinstance(output, Ended):
            self._drop(context)
            if output.error:
                if context.is_open:
                    self._note_broken(context.id, output.error)
                self._report(context.id, output.error)
                return
        for message in context.messages(output):
            self._send(message)
