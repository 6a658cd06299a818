"""Turns one Wyoming connection's events into a session's commands, and the session's output into events.

A request that fails gets an `error`, and then its connection is closed. Home Assistant skips `error` events, so it
would wait for ever on an open connection, and after an `audio-stop` it would cache the broken speech.
"""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from voxwire.access.accounts import Caller
from voxwire.backends.base import Voice
from voxwire.base.errors import RequestError, quoted
from voxwire.base.threads import race
from voxwire.base.throttle import Allowance, Throttle
from voxwire.base.validation import parse
from voxwire.config import Config
from voxwire.dialects.leniency import Leniency
from voxwire.dialects.openai.plan import Context
from voxwire.dialects.openai.requests import SpeechSettings
from voxwire.dialects.wyoming.framing import WyomingEvent, encode_event, read_event
from voxwire.dialects.wyoming.info import PROGRAM, info
from voxwire.monitoring.logs import log_event
from voxwire.monitoring.metrics import Metrics
from voxwire.session.commands import DEFAULT_SAMPLE_RATE, Append, End, Speak
from voxwire.session.driver import AsyncSession
from voxwire.session.events import Done, Refused, Started
from voxwire.session.service import Service
from voxwire.transports.tcp import TcpConnection

_log = logging.getLogger(__name__)

TRANSPORT = "wyoming"
_UNCHANGED_RATES = 16000, 22050, 24000, 44100  # Home Assistant converts the audio itself, so these go as they are.
_KNOWN_TYPES = "describe, ping, synthesize, synthesize-start, synthesize-chunk and synthesize-stop"


class _WyomingFields(BaseModel):
    """Wyoming grows by adding fields, so those that are unknown are ignored."""

    model_config = ConfigDict(strict=True, frozen=True)


class _WyomingVoice(_WyomingFields):
    name: str | None = Field(None, max_length=128)
    speaker: str | None = Field(None, max_length=127)
    language: str | None = Field(None, max_length=64)


class _WyomingStart(_WyomingFields):
    voice: _WyomingVoice = _WyomingVoice()
    text_format: Literal["text", "ssml"] = "text"  # SSML's tags are obeyed in either.


class _WyomingText(_WyomingFields):
    text: str


@dataclass
class _TextStream:
    """The text from a `synthesize-start` to its `synthesize-stop`."""

    id: str
    has_text: bool = False


class WyomingDialect:
    """Serves the connections to the Wyoming port."""

    def __init__(
        self,
        config: Config,
        get_service: Callable[[], Service],
        admit: Callable[[], AbstractContextManager[Caller]],
        metrics: Metrics,
        throttle: Throttle,
        send_timeout_s: float,
    ) -> None:
        """`admit` holds a place among the server's connections, or raises the reason why there is none."""
        self._config, self._admit, self._metrics, self._throttle = config, admit, metrics, throttle
        self._context = Context(
            get_service, DEFAULT_SAMPLE_RATE, send_timeout_s, Leniency(config.voices.unknown == "error")
        )

    async def serve(self, connection: TcpConnection, on_first_event: Callable[[], None]) -> None:
        caller = None
        with contextlib.ExitStack() as held:
            try:
                first = await read_event(connection, self._config.limits.max_message_bytes, Allowance(self._throttle))
                on_first_event()
                caller = held.enter_context(self._admit())
                conversation = _WyomingConversation(connection, self._context, caller, self._config.wyoming.languages)
                held.callback(conversation.session.close)
                await race(conversation.read(first), conversation.write())
            except RequestError as error:
                self._metrics.count_error(TRANSPORT, error.code)
                who = {"request_id": caller and caller.request_id, "key": caller and caller.account.name}
                where = {"client": connection.address, "transport": TRANSPORT}
                log_event(_log, "refusal", who | where | {"error": error.code})
                await connection.send(_error(error))


class _WyomingConversation:
    """Translates between one connection and its session. Requests are spoken in the order in which they come."""

    def __init__(self, connection: TcpConnection, context: Context, caller: Caller, languages: list[str]) -> None:
        self._connection, self._context, self._caller, self._languages = connection, context, caller, languages
        self._service = context.get_service()
        # A client may play nothing until it has all the audio.
        self.session = AsyncSession(self._service, caller, runs_ahead=True)
        model_rate = self._service.engine.capabilities.sample_rate
        self._rate = model_rate if model_rate in _UNCHANGED_RATES else context.sample_rate
        self._ids = map(str, itertools.count())
        self._stream: _TextStream | None = None
        self._streamed_ids = set[str]()  # of the queued utterances that end with `synthesize-stopped`

    async def read(self, event: WyomingEvent) -> None:
        while True:
            await self._receive(event)
            await self.session.wait_for_room()
            await asyncio.sleep(0)  # A flood of events must not keep other sessions waiting.
            event = await read_event(self._connection, self._service.limits.max_message_bytes, self.session.intake)

    async def write(self) -> None:
        """Send the session's output, until an utterance fails or the session is over."""
        form, has_started = {"rate": self._rate, "width": 2, "channels": 1}, False
        while True:
            try:
                output = await self.session.next_output()
            except RequestError as reason:
                return await self._connection.send(_error(reason))
            match output:
                case bytes():
                    await self._connection.send(encode_event("audio-chunk", form, output))
                case Started():
                    has_started = True
                    await self._connection.send(encode_event("audio-start", form))
                case Refused(error=error):
                    await self._connection.send(_error(error))
                case Done(error=RequestError() as error):
                    return await self._connection.send(_error(error))
                case Done(id=id_):
                    start = b"" if has_started else encode_event("audio-start", form)  # Blank text has no audio.
                    stopped = encode_event("synthesize-stopped") if id_ in self._streamed_ids else b""
                    has_started = False
                    self._streamed_ids.discard(id_)
                    await self._connection.send(start + encode_event("audio-stop") + stopped)

    async def _receive(self, event: WyomingEvent) -> None:
        self.session.refresh()  # Any event shows that the client is not idle.
        if event.type == "describe":
            await self._describe()
        elif event.type == "ping":
            with self.session.intake.spending():
                pong = encode_event("pong", {"text": event.data.get("text")})
            await self._connection.send(pong)
        elif event.type in ("synthesize", "synthesize-start") and not self._stream:
            await self._begin(event)
        else:
            with self.session.intake.spending():
                self._go_on(event)

    async def _describe(self) -> None:
        library, model = self._service.voices, self._service.engine.capabilities.model
        stored, _ = await library.records(self._caller.account.name)
        with self.session.intake.spending():
            answer = encode_event("info", info(model, library, stored, self._languages))
        await self._connection.send(answer)

    async def _begin(self, event: WyomingEvent) -> None:
        asked, is_streamed = parse(_WyomingStart, event.data).voice, event.type == "synthesize-start"
        voice = await self._find_voice(asked)
        with self.session.intake.spending():
            id_, text = next(self._ids), "" if is_streamed else _text(event)
            options = {"voice": voice.name, "language": asked.language or None, "sample_rate": self._rate}
            self.session.submit(parse(Speak, {"id": id_, "text": text, "more": is_streamed, **options}), voice)
        if is_streamed:
            self._stream = _TextStream(id_)
            self._streamed_ids.add(id_)

    def _go_on(self, event: WyomingEvent) -> None:
        match event.type, self._stream:
            case "synthesize", _TextStream(has_text=True):
                pass  # A streaming client repeats its whole text, for servers that cannot stream.
            case "synthesize" | "synthesize-chunk", _TextStream() as stream:
                text = _text(event)
                self.session.submit(Append(id=stream.id, text=text))
                stream.has_text |= bool(text)
            case "synthesize-stop", _TextStream() as stream:
                self._stream = None
                self.session.submit(End(id=stream.id))
            case "synthesize-start", _:
                raise RequestError("invalid_request", "synthesize-start came before the last one's synthesize-stop")
            case "synthesize-chunk" | "synthesize-stop", _:
                raise RequestError("invalid_request", f"{event.type} came with no synthesize-start before it")
            case "select-program", _:
                if (name := event.data.get("name")) != PROGRAM:
                    raise RequestError("unsupported", f"the only program here is {PROGRAM}, not {quoted(name)}")
            case _:  # No client waits on an event that its server may not know, so the connection stays open.
                unknown = f"the event {quoted(event.type)} is not served here; these are: {_KNOWN_TYPES}"
                self.session.refuse(None, None, RequestError("unsupported", unknown))

    async def _find_voice(self, asked: _WyomingVoice) -> Voice:
        """A speaker is a voice here, named `voice:speaker`, or just `speaker` if it belongs to the default voice."""
        name, language, own_voice = asked.name or "default", asked.language, self._service.voices.own_voice
        if asked.speaker:
            if model := own_voice(name):
                names_of_default = self._service.engine.capabilities.voices[:2]
                if model.name in names_of_default and (speaker := own_voice(asked.speaker)):
                    return speaker
                language = language or (model.language.tag if model.language else None)
            name = f"{name}:{asked.speaker}"
        settings = SpeechSettings(voice=name, language=language or "auto")
        return await self._context.voice(self._service, self._caller, settings)


def _text(event: WyomingEvent) -> str:
    return parse(_WyomingText, event.data).text


def _error(error: RequestError) -> bytes:
    return encode_event("error", {"text": error.message, "code": error.code})
