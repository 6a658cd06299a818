"""What a client may send, checked at the edge into frozen values."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError, model_validator

from voxwire.base.bounded_json import parse_json
from voxwire.base.errors import RequestError, quoted
from voxwire.base.validation import Strict, explain

Event = dict[str, Any]

DEFAULT_SAMPLE_RATE = 48000
_SAMPLE_RATES = (8000, 16000, 22050, 24000, 32000, 44100, 48000)
_MAX_ID_CHARS = 128


def _known_rate(rate: int) -> int:
    if rate not in _SAMPLE_RATES:
        raise ValueError(f"should be one of {', '.join(map(str, _SAMPLE_RATES))}")
    return rate


SampleRate = Annotated[int, AfterValidator(_known_rate)]
Speed = Annotated[float, Field(ge=0.25, le=4)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Instructions = Annotated[str, Field(max_length=500)]
CfgValue = Annotated[float, Field(ge=0, le=10)]
SolverSteps = Annotated[int, Field(ge=2, le=50)]


class UtteranceOptions(Strict):
    voice: str = Field("default", max_length=256)
    sample_rate: SampleRate = DEFAULT_SAMPLE_RATE
    live: bool = True
    marks: bool = False
    speed: Speed = 1.0
    seed: Seed | None = None
    language: str | None = Field(None, max_length=64)
    normalize: bool | None = None
    instructions: Instructions | None = None
    cfg_value: CfgValue | None = None
    inference_timesteps: SolverSteps | None = None

    def chosen(self) -> list[str]:
        """The options that differ from their defaults."""
        return [name for name, field in UtteranceOptions.model_fields.items() if getattr(self, name) != field.default]


class Speak(UtteranceOptions):
    type: Literal["speak"]
    text: str
    id: str | None = None
    more: bool = False


class Append(Strict):
    type: Literal["append"]
    id: str
    text: str


class EndOfText(Strict):
    type: Literal["flush", "end"]
    id: str


class Cancel(Strict):
    type: Literal["cancel"]
    id: str | None = None
    played_ms: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _played_needs_id(self) -> "Cancel":
        if self.played_ms is not None and self.id is None:
            raise ValueError("played_ms needs the id of the utterance that it counts in")
        return self


Message = Speak | Append | EndOfText | Cancel
_TYPES: dict[str, type[Message]] = {
    "speak": Speak,
    "append": Append,
    "flush": EndOfText,
    "end": EndOfText,
    "cancel": Cancel,
}


def decode(frame: str | bytes) -> dict[str, Any]:
    """As far as a known `type` and a usable `id`, which say whom a refusal concerns. Null means absent."""
    if isinstance(frame, bytes):
        raise RequestError("invalid_request", "binary frames are not accepted: send JSON in a text frame")
    fields = parse_json(frame, "the message")
    if not isinstance(fields, dict):
        raise RequestError("invalid_request", f"a message must be a JSON object, got {quoted(frame)}")
    kind, id_ = fields.get("type"), fields.get("id")
    if not isinstance(kind, str) or kind not in _TYPES:
        raise RequestError("invalid_request", f"type must be one of {', '.join(_TYPES)}; got {quoted(kind)}")
    if id_ is not None and not (isinstance(id_, str) and 0 < len(id_) <= _MAX_ID_CHARS):
        raise RequestError(
            "invalid_request", f"id must be a string of 1 to {_MAX_ID_CHARS} characters, got {quoted(id_)}"
        )
    known = _TYPES[kind].model_fields
    return {name: value for name, value in fields.items() if value is not None or name not in known}


def validate(fields: dict[str, Any]) -> Message:
    model = _TYPES[fields["type"]]
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise RequestError("invalid_request", explain(error, model)) from error


def error_fields(error: RequestError) -> Event:
    wait = {"retry_after_s": error.retry_after_s} if error.retry_after_s else {}
    return {"code": error.code, "message": error.message, **wait}


def error_event(error: RequestError, id_: str | None = None) -> Event:
    return {"type": "error", **error_fields(error)} | ({} if id_ is None else {"id": id_})
