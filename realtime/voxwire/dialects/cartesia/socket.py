"""Serves Cartesia's WebSocket, `/tts/websocket`, with its contexts, continuations, flushes and cancels."""

import uuid
from collections import deque
from typing import NamedTuple

from starlette.websockets import WebSocket

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.base.validation import parse
from voxwire.dialects.cartesia.messages import CartesiaContext, done_message, error_message
from voxwire.dialects.cartesia.requests import CartesiaInput, CartesiaSettings
from voxwire.dialects.hosted.api import Backing, Delivery, Wishes
from voxwire.dialects.hosted.socket import ContextSocket
from voxwire.session.driver import AsyncSession
from voxwire.transports.http import turn_away

_INPUT_FIELDS = "transcript", "continue", "flush", "cancel"
_MAX_ENDED_IDS = 64  # The oldest are forgotten.
_WATCHED_SETTINGS = "voice", "output_format", "language", "generation_config", "speed"


class _CartesiaMessage(NamedTuple):
    input: CartesiaInput
    settings: JsonObject


class _SocketContext(CartesiaContext):
    """A context that remembers how its first message set it."""

    def __init__(self, session: AsyncSession, id_: str | None, delivery: Delivery, settings: JsonObject) -> None:
        super().__init__(session, id_, delivery)
        self.fingerprints = _fingerprints(settings)
        self.takes_sentences = settings.get("max_buffer_delay_ms") == 0


def _fingerprints(settings: JsonObject) -> dict[str, int]:
    """The settings themselves may be as large as a message."""
    return {name: hash(repr(settings[name])) for name in _WATCHED_SETTINGS if name in settings}


class CartesiaSocket(ContextSocket[_CartesiaMessage, _SocketContext]):
    """Nothing is sent for a context after its end or its cancel: Cartesia's SDK would end another context with it."""

    def __init__(self, backing: Backing, socket: WebSocket) -> None:
        super().__init__(backing, socket)
        self._ended_ids = deque[str | None](maxlen=_MAX_ENDED_IDS)

    @classmethod
    async def accept(cls, backing: Backing, socket: WebSocket) -> None:
        try:
            served = cls(backing, socket)
        except RequestError as error:  # The SDK passes over an error that has no context, and would wait for ever.
            await turn_away(socket, error)
        else:
            await socket.accept()
            await served.serve()

    def _id_in(self, fields: JsonObject) -> str | None:
        id_ = super()._id_in(fields)
        return str(uuid.uuid4()) if id_ is None and "transcript" in fields else id_

    def _ends_text(self, fields: JsonObject) -> bool:
        return bool(fields.get("cancel")) or not fields.get("continue")

    def _read(self, id_: str | None, fields: JsonObject) -> tuple[_CartesiaMessage, Wishes | None]:
        given = {name: value for name in _INPUT_FIELDS if (value := fields.pop(name, None)) is not None}
        message = _CartesiaMessage(parse(CartesiaInput, given), fields)
        if id_ is None or not (given.keys() - {"cancel"} or message.input.cancel):
            raise RequestError("invalid_request", "a message needs a transcript, or a context_id with cancel: true")
        is_only_an_end = not (message.input.transcript.strip() or message.input.continues)
        if message.input.cancel or is_only_an_end or self._open_context(id_):
            return message, None
        return message, parse(CartesiaSettings, fields).wishes(has_messages=True)

    def _new_context(
        self, session: AsyncSession, id_: str | None, delivery: Delivery, first: _CartesiaMessage
    ) -> _SocketContext:
        return _SocketContext(session, id_, delivery, first.settings)

    def _apply(self, id_: str | None, message: _CartesiaMessage) -> None:
        if message.input.cancel:
            for cancelled in self._named(id_):
                self._cancel(cancelled)
            self._ended_ids.append(id_)
        elif context := self._open_context(id_):
            self._continue(context, message)
        elif id_ not in self._ended_ids:  # A context with no text at all still gets its `done`.
            self._ended_ids.append(id_)
            self._send(done_message(id_))

    def _continue(self, context: _SocketContext, message: _CartesiaMessage) -> None:
        asked = message.input
        if context.text and asked.transcript.strip():
            changed = (
                name for name, it in _fingerprints(message.settings).items() if it != context.fingerprints.get(name)
            )
            self._backing.ignore(*(f"{name}, after a context's first message" for name in changed))
        context.say(asked.transcript, is_last=not (asked.continues or asked.flush))
        if asked.flush:
            self._check_room()
            context.divide()
            if not asked.continues:
                context.end()
        elif asked.continues and context.takes_sentences:
            context.flush_sentence()
        if not asked.continues:
            self._ended_ids.append(context.id)

    def _report(self, id_: str | None, error: RequestError) -> None:
        self._ended_ids.append(id_)
        self._send(error_message(error, self._socket.scope, id_))
