"""Lists the routes of ElevenLabs' API, and serves those that are plain HTTP."""

import json
from collections.abc import Iterator
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from voxwire.base.bounded_json import JsonObject
from voxwire.base.validation import parse
from voxwire.dialects.elevenlabs.characters import Characters, CharacterTimer
from voxwire.dialects.elevenlabs.errors import ERRORS
from voxwire.dialects.elevenlabs.requests import (
    KEY_FIELDS,
    KEY_PARAMETERS,
    ElevenLabsQuery,
    ElevenLabsSpeech,
    audio_format,
    query_fields,
    wishes_of,
)
from voxwire.dialects.elevenlabs.sockets import MultiStreamInput, StreamInput
from voxwire.dialects.hosted.api import Backing, Delivery, HostedApi, ListedVoice
from voxwire.dialects.hosted.context import AudioPacket, ContextOutput, Ended, SpeechContext, TimedWords
from voxwire.dialects.hosted.responses import MEDIA_TYPES, SpokenResponse, encoded, read_fields
from voxwire.session.driver import AsyncSession
from voxwire.session.events import WordMark
from voxwire.text.language_tags import primary
from voxwire.transports.http import JSON, Operation

_ALIGNMENT_FIELDS = "characters", "character_start_times_seconds", "character_end_times_seconds"


class _TimestampedContext(SpeechContext):
    """Words a context as the lines of `stream/with-timestamps`. Its times count from the start of the audio."""

    def __init__(self, session: AsyncSession, delivery: Delivery) -> None:
        super().__init__(session, None, delivery)
        self._timer, self._words = CharacterTimer(), list[WordMark]()

    def messages(self, output: ContextOutput) -> Iterator[JsonObject]:
        if isinstance(output, TimedWords):
            self._words += output.words
        elif (timed := self._timed(output)).chars or isinstance(output, AudioPacket):
            alignment = dict(zip(_ALIGNMENT_FIELDS, _in_seconds(timed), strict=True)) if timed.chars else None
            audio = encoded(output.data if isinstance(output, AudioPacket) else b"")
            yield {"audio_base64": audio, "alignment": alignment, "normalized_alignment": alignment}

    def _timed(self, output: ContextOutput) -> Characters:
        words, self._words = self._words, []
        is_last = isinstance(output, Ended)
        return self._timer.through(words, self.text, is_last=is_last) if words or is_last else Characters([], [], [])


class _WholeContext(_TimestampedContext):
    """Gathers one alignment for the whole text. It is written as it comes, since at once it would stall the server."""

    def __init__(self, session: AsyncSession, delivery: Delivery) -> None:
        super().__init__(session, delivery)
        self._pieces: dict[str, list[str]] = {name: [] for name in _ALIGNMENT_FIELDS}

    def hear(self, output: ContextOutput) -> None:
        if isinstance(output, TimedWords):
            self._words += output.words
        elif (timed := self._timed(output)).chars:
            for pieces, values in zip(self._pieces.values(), _in_seconds(timed), strict=True):
                pieces.append(json.dumps(values)[1:-1])

    def alignments(self) -> str:
        members = ",".join(f'"{name}":[{",".join(pieces)}]' for name, pieces in self._pieces.items())
        return f'"alignment":{{{members}}},"normalized_alignment":{{{members}}}'


def _in_seconds(timed: Characters) -> tuple[list[str], list[float], list[float]]:
    return timed.chars, [ms / 1000 for ms in timed.starts_ms], [ms / 1000 for ms in timed.ends_ms]


async def _speak(backing: Backing, request: Request, is_streamed: bool, has_timestamps: bool) -> ASGIApp:
    query = parse(ElevenLabsQuery, query_fields(request), strict=False)
    asked, audio = parse(ElevenLabsSpeech, await read_fields(backing, request)), audio_format(query.output_format)
    voice, ignored = request.path_params["voice_id"], (*query.ignored(), *asked.ignored())
    wishes = wishes_of(voice, asked, audio, asked.voice_settings.speed, has_timestamps, ignored)
    if has_timestamps and not is_streamed:
        whole = SpokenResponse(backing, request, asked.text, wishes, _WholeContext)
        return whole.whole_json(audio.is_wav, "audio_base64", _WholeContext.hear, _WholeContext.alignments)
    response = SpokenResponse(backing, request, asked.text, wishes, _TimestampedContext)
    if not has_timestamps:
        return response.audio(audio.is_wav)
    audio.check_streamable()
    return response.messages(JSON, lambda message: json.dumps(message) + "\n", failure=None)


def _voice(voice: ListedVoice) -> JsonObject:
    return {
        "voice_id": voice.name,
        "name": voice.name,
        "category": "cloned" if voice.is_stored else "premade",
        "labels": {"language": primary(voice.language)} if voice.language else {},
        "description": voice.description or None,
        "created_at_unix": voice.created_at_s or None,
    }


async def _list_voices(backing: Backing, request: Request) -> Response:
    search = request.query_params.get("search", "").casefold()
    backing.ignore(*query_fields(request).keys() - {"search"})
    listed = await backing.listed_voices(request.scope["caller"])
    voices = [_voice(voice) for voice in listed if search in f"{voice.name} {voice.description}".casefold()]
    return JSONResponse({"voices": voices, "has_more": False, "total_count": len(voices), "next_page_token": None})


async def _get_voice(backing: Backing, request: Request) -> Response:
    return JSONResponse(_voice(await backing.listed_voice(request.scope["caller"], request.path_params["voice_id"])))


async def _list_models(backing: Backing, _: Request) -> Response:
    service = backing.get_service()
    name, tags = service.engine.capabilities.model, service.voices.languages().values()
    model = {
        "model_id": name,
        "name": name,
        "can_do_text_to_speech": True,
        "can_do_voice_conversion": False,
        "can_use_style": False,
        "can_use_speaker_boost": False,
        "maximum_text_length_per_request": service.limits.max_text_chars,
        "languages": [{"language_id": code, "name": code} for code in sorted(set(map(primary, tags)))],
    }
    return JSONResponse([model])


def _speech(path: str, summary: str, gives: tuple[str, ...] = (JSON,)) -> Operation:
    return Operation("POST", _SPEECH + path, summary, {JSON: ElevenLabsSpeech}, gives, query=("output_format",))


_SPEECH = "/v1/text-to-speech/{voice_id}"
_AUDIO = tuple(dict.fromkeys(MEDIA_TYPES.values()))

ELEVENLABS = HostedApi(
    name="ElevenLabs",
    prefix="/elevenlabs",
    errors=ERRORS,
    key_header="xi-api-key",
    key_parameters=KEY_PARAMETERS,
    key_fields=KEY_FIELDS,
    http=[
        (partial(_speak, is_streamed=False, has_timestamps=False), _speech("", "Speak a text", _AUDIO)),
        (partial(_speak, is_streamed=True, has_timestamps=False), _speech("/stream", "Stream a text", _AUDIO)),
        (
            partial(_speak, is_streamed=False, has_timestamps=True),
            _speech("/with-timestamps", "Speak a text, and time its characters"),
        ),
        (
            partial(_speak, is_streamed=True, has_timestamps=True),
            _speech("/stream/with-timestamps", "Stream a text and its characters' times, as lines of JSON"),
        ),
        (_list_voices, Operation("GET", "/v1/voices", "List the voices")),
        (_list_voices, Operation("GET", "/v2/voices", "Search the voices", query=("search",))),
        (_get_voice, Operation("GET", "/v1/voices/{voice_id}", "Describe a voice")),
        (_list_models, Operation("GET", "/v1/models", "List the one model")),
    ],
    sockets={f"{_SPEECH}/stream-input": StreamInput.accept, f"{_SPEECH}/multi-stream-input": MultiStreamInput.accept},
    advice={
        "/v1/text-to-dialogue": "text-to-dialogue is not served: set a model that uses text-to-speech, such as "
        "eleven_flash_v2_5",
        "/text-to-": "the path lacks /v1: for LiveKit, end base_url with /elevenlabs/v1",
        "/v1/v1/": "the path has /v1 twice: for Pipecat and the SDK, end the URL with /elevenlabs",
    },
)
