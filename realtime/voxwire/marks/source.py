"""Defines the interface between a session and the ways of timing words and visemes.

A `MarkSource` gives each segment a `Tracker`, which hears the segment's audio and says when each word is spoken.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from voxwire.audio.pcm import Samples
from voxwire.marks.timing import Timing
from voxwire.marks.worker import MarkWorker
from voxwire.text.segments import Segment

_MAX_LOOK_AHEAD_S = 1.0
_KEPT_LEAD_S = 0.4  # Only half of the lead beyond this is used to look ahead.


def look_ahead_s(lead_s: float) -> float:
    """Return how much audio may wait for better marks, if the listener would have `lead_s` to play with all of it."""
    return min(max(lead_s - _KEPT_LEAD_S, 0.0) / 2, _MAX_LOOK_AHEAD_S)


@dataclass
class Pace:
    """How fast a voice speaks. An utterance's segments share it, so that the later ones learn from the earlier."""

    speech_s: float = 0.8
    sounds: float = 10.0


class Tracker:
    """Times one segment while its audio arrives. A subclass overrides the inputs that it needs, and `advance`."""

    source: str  # where its times come from, as clients are told
    is_costly = True  # If so, and the caller wants no marks, it is advanced only for an interruption.
    # With a worker, `work_all` runs there whenever `prepare` allows, and the audio after `settled_s` waits for it.
    worker: MarkWorker | None = None
    settled_s = 0.0
    prepared_s = 0.0  # the end of the audio that the next `advance` will hear, if the tracker can look ahead
    look_ahead_s = 0.0  # how much of that audio `advance` may leave for later
    has_ended = False  # the segment has no more audio

    @classmethod
    def hear_all(cls, trackers: Sequence[Self], patches: Sequence[Samples]) -> None:
        """Give one patch to each of several trackers of this class, so that they can share the work."""

    def hear_model(self, timing: Timing) -> None:
        """Take the times that the model gave with a patch."""

    def prepare(self) -> bool:
        """Take in the new audio while the worker is idle, and return whether there is enough for `advance`."""
        return True

    def advance(self) -> Timing:
        """Return the words and visemes that have been timed since the last call."""
        raise NotImplementedError

    @classmethod
    def work_all(cls, trackers: Sequence[Self]) -> None:
        """Do the slow part of the next `advance` ahead of it, for several trackers of this class at once."""

    def catch_up(self, played_s: float) -> Timing:
        """Advance with no worker, at least far enough to say which words have ended by `played_s`."""
        return self.advance()

    def stop_looking_ahead(self) -> Timing:
        """Return the marks that the last `advance` left for later. This is quick, and needs no worker."""
        return Timing()

    @property
    def is_done(self) -> bool:
        """Whether the `advance` that has just returned was the last."""
        return self.has_ended


class MarkSource(NamedTuple):
    """One way of timing speech. A server chooses its sources when it starts."""

    name: str
    track: Callable[[Segment, int, Pace], Tracker]  # given the model's sample rate too
    rtf: float = 0.0  # its worker's time for each second of audio, which admission counts
    head_start_s: float = 0.0  # how much output must be timed before any leaves, unless all of it is
    held_back_s: float = 0.0  # how much earlier the engine should deliver each patch, to leave the worker time
    interpreter_s: Callable[[], float] = lambda: 0.0  # its worker's CPU time so far, if much of that is in Python


class _ModelTracker(Tracker):
    """Passes on the times that the model itself gives."""

    source, is_costly = "model", False

    def __init__(self, *_: object) -> None:
        self._timing = Timing()

    def hear_model(self, timing: Timing) -> None:
        self._timing.words += timing.words
        self._timing.visemes += timing.visemes

    def advance(self) -> Timing:
        timing, self._timing = self._timing, Timing()
        return timing


MODEL_TIMES = MarkSource(_ModelTracker.source, _ModelTracker)
