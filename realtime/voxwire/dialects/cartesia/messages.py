"""Words a context's output, and errors, as Cartesia does. Its socket and its server-sent events share them."""

import time
from collections.abc import Iterator

from starlette.datastructures import Headers
from starlette.types import Scope

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import Code, RequestError
from voxwire.dialects.hosted.api import Delivery
from voxwire.dialects.hosted.context import AudioPacket, ContextOutput, Divided, Ended, SpeechContext, TimedWords
from voxwire.dialects.hosted.responses import encoded
from voxwire.session.driver import AsyncSession
from voxwire.session.events import WordMark
from voxwire.transports.error_form import ErrorForm
from voxwire.transports.http import HTTP_STATUS
from voxwire.transports.websocket import close_code

_PARTIAL = 206
_NAMES: dict[Code, str] = {"unknown_voice": "voice_not_found"}


class CartesiaContext(SpeechContext):
    """Gives `chunk`, `timestamps`, `flush_done` and `done`. Word times count from the context's first sample."""

    def __init__(self, session: AsyncSession, id_: str | None, delivery: Delivery) -> None:
        super().__init__(session, id_, delivery)
        self._flush_id, self._last_chunk_s = 1, time.monotonic()
        self._held: list[WordMark] = []  # a word that the next may be joined to

    def messages(self, output: ContextOutput) -> Iterator[JsonObject]:
        partial = {"context_id": self.id, "status_code": _PARTIAL, "done": False, "flush_id": self._flush_id}
        if words := self._whole_words(output):
            times = {"start": [it.start_ms / 1000 for it in words], "end": [it.end_ms / 1000 for it in words]}
            yield {"type": "timestamps", **partial, "word_timestamps": {"words": [it.text for it in words], **times}}
        match output:
            case AudioPacket():
                before_s, self._last_chunk_s = self._last_chunk_s, time.monotonic()
                step_ms = round(1000 * (self._last_chunk_s - before_s), 3)
                yield {"type": "chunk", **partial, "step_time": step_ms, "data": encoded(output.data)}
            case Divided():
                self._flush_id += 1
                yield {"type": "flush_done", **partial, "flush_done": True}
            case Ended():
                yield done_message(self.id)

    def _whole_words(self, output: ContextOutput) -> list[WordMark]:
        """Join words that have only a dash between them, since clients put a space after every word."""
        if isinstance(output, AudioPacket):
            return []
        words, self._held = self._held, []
        for word in output.words if isinstance(output, TimedWords) else ():
            if words and words[-1].text.endswith("—") and words[-1].end == word.start:
                first = words.pop()
                word = word._replace(text=first.text + word.text, start=first.start, start_ms=first.start_ms)
            words.append(word)
        if isinstance(output, TimedWords) and words[-1].text.endswith("—"):
            self._held = [words.pop()]
        return words


def done_message(id_: str | None) -> JsonObject:
    return {"type": "done", "context_id": id_, "status_code": 200, "done": True}


def error_message(error: RequestError, scope: Scope, id_: str | None = None) -> JsonObject:
    status, body = _response(error, HTTP_STATUS[error.code], scope)
    # LiveKit's plugin takes any message that is `done` for a normal end, and would hide the error.
    is_done = not Headers(scope=scope).get("user-agent", "").startswith("LiveKit")
    return {"type": "error", "context_id": id_, "status_code": status, "done": is_done, **body}


def _response(error: RequestError, status: int, scope: Scope) -> tuple[int, JsonObject]:
    name = _NAMES.get(error.code, error.code)
    body = {"error_code": name, "title": name.replace("_", " ").capitalize(), "message": error.message}
    # Older versions of the API have only `error`.
    body |= {"error": error.message, "request_id": scope["request_id"]}
    return 404 if error.code == "unknown_voice" else status, body


ERRORS = ErrorForm(
    "{error_code, title, message, error, request_id}",
    _response,
    error_message,
    close_code,
    refuses_handshake=lambda _: True,
)
