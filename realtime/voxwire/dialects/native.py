"""Translates voxwire's own protocol: JSON messages become a session's commands, and its events become JSON."""

import contextlib
import json
from collections.abc import Callable

from pydantic_core import to_json
from starlette.websockets import WebSocket

from voxwire.base.bounded_json import JsonObject, parse_json
from voxwire.base.errors import RequestError, quoted
from voxwire.base.validation import parse
from voxwire.session.commands import (
    DEFAULT_SAMPLE_RATE,
    Append,
    Cancel,
    Command,
    End,
    Flush,
    Listen,
    Playback,
    Played,
    Speak,
)
from voxwire.session.driver import AsyncSession
from voxwire.session.events import (
    Cancelled,
    Done,
    Event,
    Listening,
    Marks,
    Paused,
    Playing,
    Refused,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    Started,
)
from voxwire.session.service import Service
from voxwire.session.session import MAX_PACKET_MS, Session
from voxwire.transports.websocket import check_size, converse, error_event, error_fields

_COMMANDS: dict[str, type[Command]] = {
    "speak": Speak,
    "append": Append,
    "flush": Flush,
    "end": End,
    "cancel": Cancel,
    "playback": Playback,
    "listen": Listen,
    "played": Played,
}
_PLAIN_EVENTS = {
    Playing: "playing",
    SpeechStarted: "speech_started",
    SpeechStopped: "speech_stopped",
    Paused: "paused",
    Resumed: "resumed",
}
_ANNOUNCED_LIMITS = {"max_text_chars", "max_message_bytes", "max_queued_utterances"}
_MAX_ID_CHARS = 128


async def serve_stream(get_service: Callable[[], Service], send_timeout_s: float, socket: WebSocket) -> None:
    await socket.accept()
    service = get_service()
    with contextlib.closing(AsyncSession(service, socket.scope["caller"])) as session:
        conversation = NativeConversation(service, session)

        async def receive(frame: str | bytes) -> None:
            conversation.receive(frame)
            await session.wait_for_room()

        async def next_frame() -> str | bytes | None:
            return _frame(await session.next_output())

        await converse(socket, receive, next_frame, send_timeout_s, conversation.greeting)


class NativeConversation:
    """Translates between frames and one session. A WebSocket and a WebRTC call carry the same frames."""

    def __init__(self, service: Service, session: Session) -> None:
        self._session = session
        self._max_message_bytes = service.limits.max_message_bytes
        ready = {
            "type": "ready",
            "session": self._session.id,
            "model": service.engine.capabilities.model,
            "sample_rate": DEFAULT_SAMPLE_RATE,
            "realtime": service.engine.realtime,
            "supports": service.supports(session.is_paced),
            "limits": service.limits.model_dump(include=_ANNOUNCED_LIMITS),
        }
        self.greeting = json.dumps(ready)

    def receive(self, frame: str | bytes) -> None:
        if isinstance(frame, bytes):
            self._receive_audio(frame)
            return
        fields: JsonObject = {}
        kind = None  # stays None while the message cannot be tied to an utterance
        with self._session.intake.spending():
            try:
                fields = _decode(frame)
                self._check_id(fields)
                kind = _COMMANDS[fields.pop("type")]
                check_size(frame, self._max_message_bytes)
                self._session.submit(parse(kind, fields))
            except RequestError as error:
                self._session.refuse(kind, fields.get("id"), error)

    def take(self, max_ms: int = MAX_PACKET_MS) -> str | bytes | None:
        return _frame(self._session.take(max_ms))

    def take_reply(self) -> str | None:
        return None if (reply := self._session.take_reply()) is None else json.dumps(_encode(reply))

    def _receive_audio(self, pcm: bytes) -> None:
        if self._session.hearing.takes_frames:
            self._session.hearing.hear(pcm)
            return
        with self._session.intake.spending():
            advice = "a microphone on the call's track" if self._session.is_paced else "listen before any audio"
            message = f"binary frames are not accepted: send JSON in a text frame, or {advice}"
            self._session.announce(Refused(None, RequestError("invalid_request", message), "microphone"))

    def _check_id(self, fields: JsonObject) -> None:
        id_ = fields.get("id")
        is_known = id_ is not None and self._session.knows(id_)
        if fields["type"] != "speak":
            if id_ is not None and not is_known:
                raise RequestError("invalid_request", f"this session has no utterance with the id {quoted(id_)}")
        elif is_known:
            raise RequestError("invalid_request", f"the id {quoted(id_)} has been used in this session")
        elif id_ is None and fields.get("more") is True:
            raise RequestError("invalid_request", "more: true needs an id, for the appends to name")


def _decode(frame: str) -> JsonObject:
    """Read as far as a known `type` and a usable `id`, which say whom a refusal concerns. Null means absent."""
    fields = parse_json(frame, "the message")
    if not isinstance(fields, dict):
        raise RequestError("invalid_request", f"a message must be a JSON object, got {quoted(frame)}")
    kind, id_ = fields.get("type"), fields.get("id")
    if not isinstance(kind, str) or kind not in _COMMANDS:
        raise RequestError("invalid_request", f"type must be one of {', '.join(_COMMANDS)}; got {quoted(kind)}")
    if id_ is not None and not (isinstance(id_, str) and 0 < len(id_) <= _MAX_ID_CHARS):
        raise RequestError(
            "invalid_request", f"id must be a string of 1 to {_MAX_ID_CHARS} characters, got {quoted(id_)}"
        )
    known = _COMMANDS[kind].model_fields
    return {name: value for name, value in fields.items() if value is not None or name not in known}


def _frame(output: Event | bytes | None) -> str | bytes | None:
    if output is None or isinstance(output, bytes):
        return output
    fields = _encode(output)
    try:
        return to_json(fields).decode()  # It writes the many numbers of marks several times as fast as `json` does.
    except ValueError:  # A client's id or text may hold half a surrogate pair.
        return json.dumps(fields)


def _encode(event: Event) -> JsonObject:
    match event:
        case Started():
            return {"type": "start", **event._asdict(), "ai_generated": True}
        case Playing() | SpeechStarted() | SpeechStopped() | Paused() | Resumed():
            return {"type": _PLAIN_EVENTS[type(event)], **event._asdict()}
        case Listening():
            return {"type": "listening", **event.options.model_dump(), "at_ms": event.at_ms}
        case Marks():
            id_, source, tracks, levels, frames = event
            named = {name: [mark._asdict() for mark in track] for name, track in tracks._asdict().items()}
            marks = {"type": "marks", "id": id_, "source": source, **named, "levels": levels._asdict()}
            if frames:
                marks["frames"] = {name: value for name, value in frames._asdict().items() if value is not None}
            return marks
        case Done():
            id_, reason, error, audio_ms, timing = event
            done = {"type": "done", "id": id_, "reason": reason, "audio_ms": audio_ms}
            failure = {"error": error_fields(error)} if error else {}
            return {**done, "timing": timing.figures() if timing else None, **failure}
        case Cancelled():
            heard = {"type": "cancelled", "id": event.id, "played_ms": event.played_ms, "heard_text": event.heard_text}
            return heard | ({"cause": "speech"} if event.is_by_speech else {})
        case Refused():
            concerns = {"id": event.id, "about": event.about}
            return error_event(event.error) | {name: value for name, value in concerns.items() if value is not None}
        case _:
            raise AssertionError("only a Recite, which this protocol never sends, gives the other events")
