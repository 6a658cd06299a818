"""Defines the events that a session gives its caller, beside the audio. A dialect decides their wire form."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from voxwire.audio.streams import StreamFormat
from voxwire.base.errors import Reason, RequestError
from voxwire.marks.faces import Frames
from voxwire.monitoring.metrics import UtteranceTiming
from voxwire.session.commands import MicrophoneOptions


class Started(NamedTuple):
    """An utterance begins: the audio that follows belongs to it."""

    id: str
    sample_rate: int
    format: StreamFormat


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


class BookmarkMark(NamedTuple):
    """The moment at which speech passes one of SSML's `<mark>` tags."""

    name: str
    at_ms: int


class Levels(NamedTuple):
    """The loudness of each 20 ms frame, from `start_ms` on."""

    start_ms: int
    values: Sequence[float]


class Tracks(NamedTuple):
    """Timed marks, with one field for each track. The native protocol sends each track under its field's name."""

    words: Sequence[WordMark] = ()
    visemes: Sequence[VisemeMark] = ()
    bookmarks: Sequence[BookmarkMark] = ()


class Marks(NamedTuple):
    """Marks for audio that has yet to be sent."""

    id: str
    source: str  # where the times of the tracks came from
    tracks: Tracks
    levels: Levels
    frames: Frames | None = None


class Done(NamedTuple):
    """An utterance has ended. Each `Speak` gets exactly one `Done`."""

    id: str
    reason: Reason
    error: RequestError | None = None
    audio_ms: int = 0
    timing: UtteranceTiming | None = None


class NextSentence(NamedTuple):
    """A passage's next sentence has become an utterance. That utterance's events follow, through to its `Done`."""

    passage_id: str
    number: int  # from 0
    id: str
    text: str


class Recited(NamedTuple):
    """A passage has ended, after the `Done` of its last sentence."""

    id: str
    sentences: int


class Cancelled(NamedTuple):
    """The answer to a `Cancel`, or the news that the user's speech has interrupted: how much had been heard."""

    id: str | None
    played_ms: int | None = None
    heard_text: str | None = None
    is_by_speech: bool = False


class Refused(NamedTuple):
    """A command was refused, and no utterance ended because of it."""

    id: str | None
    error: RequestError
    about: Literal["listen", "microphone"] | None = None  # These have no id by which a client could tell.


class Listening(NamedTuple):
    """The answer to a `Listen`."""

    options: MicrophoneOptions
    at_ms: int  # on the microphone's clock, as in the next two events


class SpeechStarted(NamedTuple):
    """The microphone has a voice in it."""

    at_ms: int


class SpeechStopped(NamedTuple):
    """The voice has been followed by enough silence."""

    at_ms: int
    speech_ms: int


class Paused(NamedTuple):
    """The user's voice has silenced the speech, at this place. `Resumed` follows, or `Cancelled` by speech."""

    id: str | None = None
    played_ms: int | None = None


class Resumed(NamedTuple):
    """The speech goes on from this place, which is the start of the word that was cut."""

    id: str | None = None
    audio_ms: int | None = None


ListeningEvent = Listening | SpeechStarted | SpeechStopped | Paused | Resumed
Event = Started | Playing | Marks | Done | NextSentence | Recited | Cancelled | Refused | ListeningEvent
