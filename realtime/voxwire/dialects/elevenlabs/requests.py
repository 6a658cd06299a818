"""Declares the fields of ElevenLabs' requests that are honoured, and translates them to wishes."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pydantic import Field
from starlette.requests import HTTPConnection

from voxwire.audio.streams import StreamFormat
from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError, quoted
from voxwire.base.validation import parse
from voxwire.dialects.hosted.api import HostedFields, LanguageName, Name, WholeText, Wishes
from voxwire.session.commands import Seed, Speak, Speed

KEY_FIELDS = "xi_api_key", "xi-api-key", "authorization"
KEY_PARAMETERS = *KEY_FIELDS, "single_use_token", "token"

_OUTPUT_FORMAT = re.compile(r"([a-z3]+)_([0-9]{4,5})(?:_([0-9]{1,3}))?")
_FORMATS: dict[str, StreamFormat] = {
    "pcm": "s16le",
    "wav": "s16le",
    "ulaw": "mulaw",
    "alaw": "alaw",
    "mp3": "mp3",
    "opus": "ogg_opus",
}
_NORMALIZE = {"auto": None, "on": True, "off": False}
_PARAM = "output_format"


class ElevenLabsVoiceSettings(HostedFields):
    speed: Speed = 1.0


class ElevenLabsSettings(HostedFields):
    """The settings that an HTTP request has in its body, and a socket in its URL."""

    model_id: Name | None = None
    language_code: LanguageName | None = None
    seed: Seed | None = None
    apply_text_normalization: Literal["auto", "on", "off"] = "auto"


class ElevenLabsSpeech(ElevenLabsSettings):
    text: WholeText
    voice_settings: ElevenLabsVoiceSettings = ElevenLabsVoiceSettings()


class ElevenLabsQuery(HostedFields):
    output_format: str = "mp3_44100_128"
    enable_logging: bool = True  # No text is kept either way, unless the operator sets `log.text`.


class ElevenLabsSocketQuery(ElevenLabsQuery, ElevenLabsSettings):
    auto_mode: bool = False
    sync_alignment: bool = False
    inactivity_timeout: int | None = Field(None, ge=1)  # in seconds
    enable_ssml_parsing: bool = True  # SSML cannot be turned off.

    def ignored(self) -> Iterator[str]:
        yield from super().ignored()
        if not self.enable_ssml_parsing:
            yield "enable_ssml_parsing=false"


class ElevenLabsMessage(HostedFields):
    """Any message on either socket."""

    text: str | None = None
    voice_settings: ElevenLabsVoiceSettings = ElevenLabsVoiceSettings()
    flush: bool = False
    close_context: bool = False
    close_socket: bool = False
    try_trigger_generation: bool = False  # Speech always starts as soon as there is enough text.


class AudioFormat(NamedTuple):
    format: StreamFormat
    sample_rate: int
    bit_rate: int | None
    is_wav: bool

    @property
    def options(self) -> JsonObject:
        return {"format": self.format, "sample_rate": self.sample_rate, "bit_rate": self.bit_rate}

    def check_streamable(self) -> None:
        if self.is_wav:
            cause = f"WAV cannot be sent in messages: set output_format to pcm_{self.sample_rate}"
            raise RequestError("invalid_request", cause, _PARAM)


def audio_format(name: str) -> AudioFormat:
    """Read an `output_format`, such as `mp3_44100_128`."""
    if not (parts := _OUTPUT_FORMAT.fullmatch(name)) or parts[1] not in _FORMATS:
        examples = "pcm_24000, mp3_44100_128, opus_48000_64, ulaw_8000, alaw_8000 or wav_44100"
        raise RequestError("invalid_request", f"output_format should be like {examples}, got {quoted(name)}", _PARAM)
    found = AudioFormat(
        _FORMATS[parts[1]], int(parts[2]), 1000 * int(parts[3]) if parts[3] else None, parts[1] == "wav"
    )
    try:
        parse(Speak, found.options | {"text": ""})
    except RequestError as error:
        raise RequestError("invalid_request", f"output_format {name}: {error.message}", _PARAM) from error
    return found


def query_fields(connection: HTTPConnection) -> dict[str, str]:
    return {name: value for name, value in connection.query_params.items() if name not in KEY_PARAMETERS and value}


def wishes_of(
    voice: str, settings: ElevenLabsSettings, audio: AudioFormat, speed: float, marks: bool, ignored: Iterable[str]
) -> Wishes:
    normalize = _NORMALIZE[settings.apply_text_normalization]
    options = audio.options | {"marks": marks, "speed": speed, "seed": settings.seed, "normalize": normalize}
    return Wishes(voice, settings.model_id, settings.language_code, options, list(ignored))
