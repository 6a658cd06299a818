"""Serves ElevenLabs' two WebSockets: `stream-input`, which has one context, and `multi-stream-input`."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

from starlette.websockets import WebSocket

from voxwire.audio.pcm import BYTES_PER_SAMPLE
from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.base.validation import parse
from voxwire.dialects.elevenlabs.characters import Characters, CharacterTimer
from voxwire.dialects.elevenlabs.errors import error_message
from voxwire.dialects.elevenlabs.requests import (
    KEY_FIELDS,
    ElevenLabsMessage,
    ElevenLabsSocketQuery,
    audio_format,
    query_fields,
    wishes_of,
)
from voxwire.dialects.hosted.api import Backing, Delivery, Wishes
from voxwire.dialects.hosted.context import AudioPacket, ContextOutput, Ended, SpeechContext, TimedWords
from voxwire.dialects.hosted.responses import encoded
from voxwire.dialects.hosted.socket import ContextSocket
from voxwire.session.driver import AsyncSession
from voxwire.session.events import WordMark

# Where an alignment's times count from, on which clients disagree. ElevenLabs documents `message`: the start of the
# audio that comes with it. LiveKit counts from the start of the `context`. Pipecat counts from the end of the last
# alignment, so a `chain` is `message` with each alignment made to begin where the last one ended.
_Origin = Literal["message", "context", "chain"]
# LiveKit's plugin does not name itself. It is known by its HTTP library, and by setting all of these in its URL.
_LIVEKIT_SETS = {"auto_mode", "inactivity_timeout", "enable_ssml_parsing", "enable_logging", "apply_text_normalization"}


class _AlignedContext(SpeechContext):
    """Sends each word's characters with the audio in which the word begins."""

    def __init__(self, session: AsyncSession, id_: str | None, delivery: Delivery, origin: _Origin, tag: JsonObject):
        super().__init__(session, id_, delivery)
        self._origin, self._tag = origin, tag
        self._timer, self._words = CharacterTimer(), deque[WordMark]()  # no more than for the audio in the outbox
        self._end_ms = 0
        self.is_flushed = False  # If so, a `close_context` lets the speech finish.

    def messages(self, output: ContextOutput) -> Iterator[JsonObject]:
        match output:
            case TimedWords():
                self._words += output.words
            case AudioPacket():
                self._end_ms = round(output.end_ms)
                words = []
                while self._words and self._words[0].start_ms < output.end_ms:
                    words.append(self._words.popleft())
                yield from self._aligned(output, words) if words else [self._audio(output.data)]
            case Ended():
                if self._words or self._timer.has_rest(self.text):
                    yield from self._aligned(AudioPacket(b"", self._end_ms, self._end_ms), list(self._words))
                yield final_message(self._tag)

    def _aligned(self, packet: AudioPacket, words: list[WordMark]) -> Iterator[JsonObject]:
        audio, origin_ms = packet.data, 0 if self._origin == "context" else round(packet.start_ms)
        if self._origin == "chain" and (ahead_ms := self._timer.end_ms - origin_ms):
            if ahead_ms < 0:  # An empty character takes up the pause, and leaves the text as it is.
                yield self._audio(b"", _alignment(Characters([""], [0], [-ahead_ms]), 0))
            else:
                cut = ahead_ms * self.delivery.options["sample_rate"] // 1000 * BYTES_PER_SAMPLE
                yield self._audio(audio[:cut])
                audio, origin_ms = audio[cut:], self._timer.end_ms
        timed = self._timer.through(words, self.text, origin_ms, is_last=not packet.data)
        if self._origin == "chain":  # Pipecat ends a word only at a space, and loses its place at a line break.
            timed = timed._replace(chars=[" " if char.isspace() else char for char in timed.chars])
        yield self._audio(audio, _alignment(timed, origin_ms))

    def _audio(self, audio: bytes, alignment: JsonObject | None = None) -> JsonObject:
        aligned = {"alignment": alignment, "normalizedAlignment": alignment}
        return {"audio": encoded(audio), "isFinal": None, **aligned, **self._tag}


def _alignment(timed: Characters, origin_ms: int) -> JsonObject:
    return {
        "chars": timed.chars,
        "charStartTimesMs": [start_ms - origin_ms for start_ms in timed.starts_ms],
        "charDurationsMs": [end_ms - start_ms for start_ms, end_ms in zip(timed.starts_ms, timed.ends_ms, strict=True)],
    }


def final_message(tag: JsonObject) -> JsonObject:
    return {"audio": None, "isFinal": True, "alignment": None, "normalizedAlignment": None, **tag}


class StreamInput(ContextSocket[ElevenLabsMessage, _AlignedContext]):
    """The socket with one context. Empty text ends it, and so does any error."""

    def __init__(self, backing: Backing, socket: WebSocket) -> None:
        super().__init__(backing, socket)
        self._query = parse(ElevenLabsSocketQuery, query_fields(socket), strict=False)
        self._format = audio_format(self._query.output_format)
        self._format.check_streamable()
        if timeout_s := self._query.inactivity_timeout:
            text_timeout_s = min(timeout_s, self._limits.idle_timeout_s)
            self._limits = self._limits.model_copy(update={"text_timeout_s": text_timeout_s})

    @classmethod
    async def accept(cls, backing: Backing, socket: WebSocket) -> None:
        await socket.accept()
        served = cls(backing, socket)
        await served._voice(served._wishes(speed=1.0))  # A voice that cannot speak is refused before any text comes.
        await served.serve()

    def _wishes(self, speed: float) -> Wishes:
        voice = self._socket.path_params["voice_id"]
        return wishes_of(voice, self._query, self._format, speed, marks=True, ignored=self._query.ignored())

    def _id_in(self, fields: JsonObject) -> str | None:
        return None

    def _ends_text(self, fields: JsonObject) -> bool:
        return bool(fields.get("close_context"))

    def _read(self, id_: str | None, fields: JsonObject) -> tuple[ElevenLabsMessage, Wishes | None]:
        message = parse(ElevenLabsMessage, {name: it for name, it in fields.items() if name not in KEY_FIELDS})
        if message.model_fields_set.isdisjoint(ElevenLabsMessage.model_fields) and fields.keys().isdisjoint(KEY_FIELDS):
            raise RequestError("invalid_request", "a message needs text, flush, close_context or close_socket")
        self._backing.ignore(*message.ignored())
        speed, context = message.voice_settings.speed, self._open_context(id_)
        has_speed = "speed" in message.voice_settings.model_fields_set
        if context and has_speed and speed != context.delivery.options["speed"]:
            self._backing.ignore("voice_settings, after a context's first message")
        return message, self._wishes(speed) if message.text and not context else None

    def _new_context(
        self, session: AsyncSession, id_: str | None, delivery: Delivery, first: ElevenLabsMessage
    ) -> _AlignedContext:
        return _AlignedContext(session, id_, delivery, "message", {})

    def _apply(self, id_: str | None, message: ElevenLabsMessage) -> None:
        context = self._say(id_, message)
        if message.text == "":
            self._close()
            if not context:
                self._send(final_message({}))

    def _report(self, id_: str | None, error: RequestError) -> None:
        self._failure = error

    def _say(self, id_: str | None, message: ElevenLabsMessage) -> _AlignedContext | None:
        if context := self._open_context(id_):
            context.say(message.text or "")
            if message.flush:
                context.flush()
            elif self._query.auto_mode:
                context.flush_sentence()
        return context

    def _close(self) -> None:
        for context in self._contexts.values():
            _finish(context)
        self._is_closing = True
        self._has_output.set()


class MultiStreamInput(StreamInput):
    """The socket with many contexts. Empty text only keeps one alive, and an error ends only its own context."""

    def _id_in(self, fields: JsonObject) -> str | None:
        fields.setdefault("context_id", fields.pop("contextId", None))
        return ContextSocket._id_in(self, fields)

    def _new_context(
        self, session: AsyncSession, id_: str | None, delivery: Delivery, first: ElevenLabsMessage
    ) -> _AlignedContext:
        chained: _Origin = "chain" if self._format.format == "s16le" else "message"  # Pipecat takes only PCM.
        origin: _Origin = "context" if self._query.sync_alignment else chained
        return _AlignedContext(session, id_, delivery, origin, {"contextId": id_})

    def _apply(self, id_: str | None, message: ElevenLabsMessage) -> None:
        if context := self._say(id_, message):
            if message.flush:
                # LiveKit flushes every sentence, and may still interrupt. At its text's end it flushes with no text.
                context.is_flushed = not (message.text and self._is_livekit())
            elif message.text and message.text.strip():
                context.is_flushed = False
        if message.close_socket:
            self._close()
        elif message.close_context and context and context.is_flushed:
            _finish(context)
        elif message.close_context:
            # This is the API's only way to interrupt: to close a context that is not flushed, or to close it again.
            for interrupted in [context] if context else self._named(id_):
                self._cancel(interrupted)
                self._send(final_message({"contextId": id_}))

    def _is_livekit(self) -> bool:
        return self._query.model_fields_set >= _LIVEKIT_SETS and "aiohttp" in self._socket.headers.get("user-agent", "")

    def _report(self, id_: str | None, error: RequestError) -> None:
        self._send(error_message(error) | {"contextId": id_})
        if id_ is not None:  # Pipecat reads no errors, and would go on waiting.
            self._send(final_message({"contextId": id_}))


def _finish(context: SpeechContext) -> None:
    if context.is_open:
        context.pad()
        context.end()
