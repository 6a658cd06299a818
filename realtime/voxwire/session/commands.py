"""Defines the commands that a session takes. Each is validated when it is made, and is then frozen."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from voxwire.audio.codecs import TELEPHONE_CODECS, TELEPHONE_RATE
from voxwire.audio.streams import StreamFormat, check_format
from voxwire.base.model_settings import MAX_SOLVER_STEPS, MIN_SOLVER_STEPS
from voxwire.base.validation import Strict
from voxwire.marks.poses import FaceFormat

DEFAULT_SAMPLE_RATE = 48000
_SAMPLE_RATES = (8000, 16000, 22050, 24000, 32000, 44100, 48000)


def _known_rate(rate: int) -> int:
    if rate not in _SAMPLE_RATES:
        raise ValueError(f"should be one of {', '.join(map(str, _SAMPLE_RATES))}")
    return rate


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be blank")
    return text


SampleRate = Annotated[int, AfterValidator(_known_rate)]
Speed = Annotated[float, Field(ge=0.25, le=4)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Instructions = Annotated[str, Field(max_length=500)]
_LexiconText = Annotated[str, Field(max_length=200), AfterValidator(_not_blank)]
LexiconEntries = Annotated[dict[_LexiconText, _LexiconText], Field(max_length=200)]
CfgValue = Annotated[float, Field(ge=0, le=10)]
SolverSteps = Annotated[int, Field(ge=MIN_SOLVER_STEPS, le=MAX_SOLVER_STEPS)]


class UtteranceOptions(Strict):
    """How to speak. docs/reference/protocol.md describes each field."""

    voice: str = Field("default", max_length=256)
    sample_rate: SampleRate = DEFAULT_SAMPLE_RATE
    live: bool = True
    marks: bool = False
    speed: Speed = 1.0
    seed: Seed | None = None
    language: str | None = Field(None, max_length=64)
    normalize: bool | None = None
    lexicon: LexiconEntries | None = None
    instructions: Instructions | None = None
    cfg_value: CfgValue | None = None
    inference_timesteps: SolverSteps | None = None

    def chosen(self) -> list[str]:
        """Return the names of the options that differ from their defaults."""
        return [name for name, field in UtteranceOptions.model_fields.items() if getattr(self, name) != field.default]


class Face(Strict):
    """The rig and the rate of a face's frames."""

    format: FaceFormat = "arkit"
    fps: float = Field(60, ge=24, le=120)


class Speak(UtteranceOptions):
    """Begin an utterance. With `more`, the rest of its text comes in `Append`s."""

    text: str
    id: str | None = None
    more: bool = False
    face: Face | None = None
    format: StreamFormat = "s16le"
    bit_rate: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _face_needs_marks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields if fields.get("face") is None else fields | {"marks": True}

    @model_validator(mode="before")
    @classmethod
    def _with_usual_rate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"sample_rate": TELEPHONE_RATE} | fields if fields.get("format") in TELEPHONE_CODECS else fields

    @model_validator(mode="after")
    def _format_has_rates(self) -> "Speak":
        check_format(self.format, self.sample_rate, self.bit_rate)
        return self

    def chosen(self) -> list[str]:
        return ["format"] * (self.format != "s16le") + super().chosen()


class Recite(UtteranceOptions):
    """Begin a passage: a text that comes in `Append`s, and is spoken as one utterance for each sentence.

    The key's quotas count a passage as one request. It is read only while no utterance is queued.
    """

    id: str
    is_split: bool = True  # If false, the whole text is one sentence.


class Append(Strict):
    """Add text to an utterance or a passage."""

    id: str
    text: str


class Flush(Strict):
    """Speak the text so far, without waiting for the end of its sentence."""

    id: str


class End(Strict):
    """No more text will come."""

    id: str


class Cancel(Strict):
    """Interrupt one utterance, or drop the rest of one passage. With no `id`, do that to all of them."""

    id: str | None = None
    played_ms: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _played_needs_id(self) -> "Cancel":
        if self.played_ms is not None and self.id is None:
            raise ValueError("played_ms needs the id of the utterance that it counts in")
        return self


class Playback(Strict):
    """Say how long the client's player waits between a first packet and playing it."""

    wait_ms: float = Field(ge=0, le=2000)


class MicrophoneOptions(Strict):
    """How to listen to the user. docs/reference/protocol.md describes each field."""

    sample_rate: SampleRate | None = None
    barge_in: Literal["off", "cancel", "pause"] = "pause"
    min_speech_ms: int = Field(500, ge=0, le=5000)
    silence_ms: int = Field(500, ge=100, le=5000)
    forward: bool = False


class Listen(MicrophoneOptions):
    """Start to listen to the user's microphone, or change the options that are set here."""


class Played(Strict):
    """Say where the client's player stopped for a pause."""

    id: str
    played_ms: float = Field(ge=0)


Command = Speak | Recite | Append | Flush | End | Cancel | Playback | Listen | Played
