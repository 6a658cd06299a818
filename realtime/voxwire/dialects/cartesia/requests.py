"""Declares the fields of Cartesia's requests that are honoured, and translates them to wishes."""

from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from voxwire.audio.streams import StreamFormat, bit_rates
from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.dialects.hosted.api import HostedFields, LanguageName, Name, WholeText, Wishes
from voxwire.session.commands import SampleRate, Speed

_ENCODINGS: dict[str, StreamFormat] = {
    "pcm_s16le": "s16le",
    "pcm_f32le": "f32le",
    "pcm_mulaw": "mulaw",
    "pcm_alaw": "alaw",
}
_SPEEDS = {"slow": 0.85, "normal": 1.0, "fast": 1.2}


class CartesiaVoice(HostedFields):
    id: Name
    mode: Literal["id"] = "id"

    @model_validator(mode="before")
    @classmethod
    def _has_no_embedding(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "embedding" in fields:
            raise ValueError("an embedding cannot be used: give the id of one of GET /cartesia/voices")
        return fields


class CartesiaFormat(HostedFields):
    container: Literal["raw", "wav", "mp3"] = "raw"
    encoding: Literal["pcm_s16le", "pcm_f32le", "pcm_mulaw", "pcm_alaw"] = "pcm_s16le"
    sample_rate: SampleRate
    bit_rate: int | None = None


class CartesiaGeneration(HostedFields):
    speed: Speed | None = None
    volume: float = Field(1.0, ge=0.5, le=2)


class CartesiaInput(HostedFields):
    """What a socket's message does to its context."""

    transcript: str = ""
    continues: bool = Field(False, alias="continue")
    flush: bool = False
    cancel: bool = False


class CartesiaSettings(HostedFields):
    """How to speak. On a socket, a context's first message sets this for the whole context."""

    voice: CartesiaVoice
    output_format: CartesiaFormat
    model_id: Name | None = None
    language: LanguageName | None = None
    locale: LanguageName | None = None
    normalization: LanguageName = "auto"
    generation_config: CartesiaGeneration = CartesiaGeneration()
    speed: Literal["slow", "normal", "fast"] = "normal"
    add_timestamps: bool = False
    add_phoneme_timestamps: bool = False
    use_normalized_timestamps: bool = False
    max_buffer_delay_ms: int | None = None

    @field_validator("voice", mode="before")
    @classmethod
    def _from_bare_id(cls, voice: Any) -> Any:
        return {"id": voice} if isinstance(voice, str) else voice

    def wishes(self, has_messages: bool) -> Wishes:
        """`has_messages` is false where the response is bare audio."""
        audio, generation = self.output_format, self.generation_config
        if has_messages and audio.container != "raw":
            cause = f"only /tts/bytes gives {audio.container}: set output_format.container to raw"
            raise RequestError("unsupported", cause, "output_format.container")
        format_ = "mp3" if audio.container == "mp3" else _ENCODINGS[audio.encoding]
        # Cartesia takes bit rates that MP3 lacks at the lower sample rates. The nearest is used.
        wished = audio.bit_rate or 0
        bit_rate = min(bit_rates(format_, audio.sample_rate), key=lambda rate: abs(rate - wished), default=None)
        options: JsonObject = {"format": format_, "sample_rate": audio.sample_rate}
        options |= {"bit_rate": bit_rate} if wished else {}
        options |= {"speed": generation.speed or _SPEEDS[self.speed], "marks": self.add_timestamps and has_messages}
        options |= {"normalize": False} if self.normalization == "off" else {}
        without_effect = {
            "output_format.bit_rate": wished and wished != bit_rate,
            "normalization": self.normalization not in ("auto", "off"),
            "add_timestamps": self.add_timestamps and not has_messages,
            "add_phoneme_timestamps": self.add_phoneme_timestamps,
            "use_normalized_timestamps": self.use_normalized_timestamps,
            "max_buffer_delay_ms": self.max_buffer_delay_ms,
        }
        ignored = [*self.ignored(), *(name for name, is_ignored in without_effect.items() if is_ignored)]
        volume = f'<volume ratio="{generation.volume:.3f}"/>' if generation.volume != 1 else ""
        return Wishes(self.voice.id, self.model_id, self.language or self.locale, options, ignored, volume)


class CartesiaSpeech(CartesiaSettings):
    transcript: WholeText
    context_id: Name | None = None


class CartesiaVoiceQuery(HostedFields):
    limit: int | None = Field(None, ge=1)
    starting_after: str | None = None
    ending_before: str | None = None
    q: str = ""
    is_owner: bool | None = None
