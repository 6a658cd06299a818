"""What a session tells its caller, beside the audio. A dialect gives each its form on the wire."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from voxwire.base.errors import RequestError
from voxwire.monitoring.metrics import UtteranceTiming

Reason = Literal["complete", "cancelled", "length_limit", "error"]


class Started(NamedTuple):
    """The audio that follows is this utterance's."""

    id: str
    sample_rate: int


class Playing(NamedTuple):
    """A paced transport starts to play, or goes on after a gap, this far into the utterance."""

    id: str
    audio_ms: int


class WordMark(NamedTuple):
    text: str
    start: int  # in code points of the caller's text, as is `end`
    end: int
    start_ms: int
    end_ms: int


class VisemeMark(NamedTuple):
    viseme: str
    start_ms: int
    end_ms: int


class Levels(NamedTuple):
    """How loud each frame is."""

    start_ms: int
    values: Sequence[float]


class Tracks(NamedTuple):
    """Timed words and mouth shapes, and where their times came from."""

    source: str
    words: Sequence[WordMark] = ()
    visemes: Sequence[VisemeMark] = ()


class Marks(NamedTuple):
    id: str
    tracks: Tracks
    levels: Levels


class Done(NamedTuple):
    """Each `Speak` ends in exactly one."""

    id: str
    reason: Reason
    error: RequestError | None = None
    audio_ms: int = 0
    timing: UtteranceTiming | None = None


class Cancelled(NamedTuple):
    """The answer to a `Cancel`: how much had been heard."""

    id: str | None
    played_ms: int | None = None
    heard_text: str | None = None


class Refused(NamedTuple):
    """A command was refused, and no utterance ended because of it."""

    id: str | None
    error: RequestError


Event = Started | Playing | Marks | Done | Cancelled | Refused
