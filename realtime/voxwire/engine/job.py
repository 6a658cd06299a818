"""Describes an utterance as the engine sees it, and what the engine reports about it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from voxwire.audio.playback import PlaybackClock
from voxwire.backends.base import Options, Patch, Voice, Work
from voxwire.base.errors import RequestError
from voxwire.engine.first_audio import FirstAudio
from voxwire.engine.joins import Joins
from voxwire.text.segments import Segment


class Progress(NamedTuple):
    """One patch of a job's audio, with the job's timing so far."""

    segment: Segment
    patch: Patch
    queue_s: float  # from first having text to being admitted
    compute_s: float  # of every step that has served the utterance


Report = Progress | RequestError


class SpeakerChange(NamedTuple):
    """Who speaks from one segment on, when SSML changes the voice or the language."""

    voice: Voice
    options: Options
    first_audio: FirstAudio | None


class JobState(Enum):
    """How far a job has got through admission."""

    NEW = auto()  # it can still be refused
    ADMITTED = auto()  # it stays so while it waits for more text, and for a slot again
    ENDED = auto()


@dataclass(eq=False, kw_only=True)
class Job:
    """The engine's record of one utterance. A session makes it, and then only the engine's thread touches it."""

    clock: PlaybackClock  # one for all of a session's jobs
    voice: Voice
    options: Options
    report: Callable[[Report], None]  # called on the engine's thread
    live: bool = True
    speed: float = 1.0
    held_back_s: float = 0.0  # of its output, which its listener cannot count on
    runs_ahead: bool = False  # past the lead limit it goes on as background work, and does not wait
    first_audio: FirstAudio | None = None  # its voice takes the place of `voice`, once it has one
    aligner_rtf: float = 0.0  # the aligner's time for each second of its audio, if it is aligned
    host_rtf: float = 0.0  # the host's usual CPU time for each second of its output
    owner: str = ""  # the key whose share it counts against

    segments: deque[Segment] = field(default_factory=deque)  # sessions hand over a few at a time
    speaker_changes: dict[int, SpeakerChange] = field(default_factory=dict)  # by the index of a segment in `segments`
    pace: float = 1.0  # `speed` times the current segment's rate: how fast the listener uses the model's audio
    stream: Any = None
    joins: Joins = field(init=False)
    state: JobState = JobState.NEW
    steady: Work = field(init=False)
    work: Work = field(init=False)  # the open stream's next

    waiting_since_s: float = 0.0
    queue_s: float = 0.0  # how long it waited to be admitted
    is_newcomer: bool = True  # nobody is listening yet, so it has no deadline
    withheld_s: float = 0.0  # what a newcomer has made, and must keep until the rest can follow in time
    served_at_s: float = -math.inf
    compute_s: float = 0.0
    made_s: float = 0.0  # in output time, as is `taken_s`
    taken_s: float = 0.0
    blocked_since_s: float | None = None

    def __post_init__(self) -> None:
        self.pace = self.speed

    def turn_to(self, segment: Segment) -> None:
        """Take on the speaker and the rate of the segment that is next."""
        self.pace = self.speed * segment.manner.rate
        if speaker_change := self.speaker_changes.pop(segment.index, None):
            self.voice, self.options, self.first_audio = speaker_change
