"""Turns visemes and loudness into frames of blend shape weights, as an utterance is spoken.

Sampling the visemes at a video's rate would jump between shapes, and miss any closure of the lips that falls between
two frames. Here each viseme fades in over those before it, and each closure is given a frame of full contact.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxwire.audio.pcm import FRAME_MS as LEVEL_MS
from voxwire.marks.poses import RIGS, VISEMES, FaceFormat
from voxwire.marks.visemes import SILENCE

_MAX_EVENT_FRAMES = 60  # That is about 10 kB of JSON, and a data channel's messages hold 64 kB.
_MAX_DISORDER_MS = 500  # Fades are in order to within this.
_LEAD_MS, _LAG_MS = 50.0, 30.0  # A shape starts to form before its sound, and is complete this long after.
_RELEASE_MS = 50.0  # the fastest that the mouth goes from one shape to the next, except into a contact
_MAX_GAP_MS = 60.0  # A longer gap between two visemes is a pause.
_CONTACTS = ("PP", "FF")  # where the lips meet, or the lower lip meets the teeth

_SILENT_LEVEL, _QUIET_LEVEL, _LOUD_LEVEL = 0.004, 0.01, 0.16
_LOUDNESS_MS = 40.0  # Loudness is averaged over this long on either side.
# The mouth may move from just before a sound until well after it, so that the hush inside a "t" or "k" is no pause.
_AROUND_SOUND_MS, _AROUND_SOUND = (-50.0, -10.0, 90.0, 150.0), (0.0, 1.0, 1.0, 0.0)

_ROW = {viseme: row for row, viseme in enumerate(VISEMES)}
_IS_CONTACT = np.isin(VISEMES, _CONTACTS)
# Weights are rounded to hundredths. Most are zero, and JSON writes the integer faster and shorter.
_HUNDREDTHS = np.array([0, *(count / 100 for count in range(1, 101))], object)


class Frames(NamedTuple):
    """Consecutive poses of a face. Frame n of an utterance shows the instant n / fps."""

    start_ms: float
    fps: float
    names: Sequence[str] | None  # only with an utterance's first frames
    values: Sequence[Sequence[float]]


class _Fade(NamedTuple):
    """The span in which a viseme takes over from all those before it."""

    row: int
    from_ms: float
    to_ms: float


class FaceAnimator:
    """One utterance's face. It keeps only the visemes and levels that frames still to come depend on."""

    def __init__(self, format_: FaceFormat, fps: float) -> None:
        self._rig, self._fps, self._frame_ms = RIGS[format_], fps, 1000 / fps
        self._fades = deque([_Fade(_ROW[SILENCE], -2 * _LEAD_MS, -_LEAD_MS)])
        self._last_end_ms = 0.0  # of the latest viseme
        self._held_until_ms = -_LEAD_MS  # No later fade may begin sooner, or it would spoil a contact.
        self._levels: list[float] = []
        self._first_level = 0  # how many have been dropped
        self._taken = 0  # frames
        self._is_at_rest = True  # in the last frame that was taken
        self._rests_at_ms: float | None = None  # once the audio has ended

    @property
    def taken_ms(self) -> float:
        """The time of the first frame that has not been taken."""
        return self._taken * 1000 / self._fps

    def add(self, visemes: Iterable[tuple[str, int, int]], levels: Iterable[float]) -> None:
        """Add visemes, each with its start and end in milliseconds, and the next levels of the audio."""
        for viseme, start_ms, end_ms in visemes:
            if start_ms - self._last_end_ms > _MAX_GAP_MS:
                self._begin(SILENCE, self._last_end_ms, start_ms)
            self._begin(viseme, start_ms, end_ms)
            self._last_end_ms = end_ms
        self._levels += levels

    def end(self) -> None:
        """All the audio has been added. If it leaves the mouth open, a few more frames close it."""
        if self._rests_at_ms is None:
            while self._fades[-1].from_ms >= self._heard_ms:  # A source may guess at sounds that never come.
                self._fades.pop()
            start_ms = max(self._heard_ms - self._frame_ms, min(self._held_until_ms, self._heard_ms), self.taken_ms - 1)
            self._rests_at_ms = start_ms + _RELEASE_MS
            self._fades.append(_Fade(_ROW[SILENCE], start_ms, self._rests_at_ms))

    def take(self) -> Frames | None:
        """Return the next frames whose audio has been added, if there are any."""
        stop = self._frame_from(self._heard_ms)
        if stop <= self._taken and self._rests_at_ms is not None and not self._is_at_rest:
            stop = self._frame_from(self._rests_at_ms) + 1
        stop = min(stop, self._taken + _MAX_EVENT_FRAMES)
        if stop <= self._taken:
            return None
        times_ms = np.arange(self._taken, stop, dtype=np.float64) * self._frame_ms
        hundredths = np.rint(100 * self._weights(times_ms)).astype(np.intp)
        names = None if self._taken else self._rig.names
        frames = Frames(round(self.taken_ms, 3), self._fps, names, _HUNDREDTHS[hundredths].tolist())
        self._taken, self._is_at_rest = stop, frames.values[-1] == self._rig.loud[_ROW[SILENCE]].tolist()
        self._forget()
        return frames

    @property
    def _heard_ms(self) -> int:
        return (self._first_level + len(self._levels)) * LEVEL_MS

    def _frame_from(self, time_ms: float) -> int:
        """Return the first frame at or after that time."""
        return math.ceil(time_ms / self._frame_ms - 1e-6)

    def _begin(self, viseme: str, start_ms: float, end_ms: float) -> None:
        previous = self._fades[-1].row
        if _ROW[viseme] == previous:
            return
        if _IS_CONTACT[previous]:
            self._held_until_ms = max(self._held_until_ms, start_ms)
        # Frames that have been taken stay as they are, so a viseme that is known late fades in faster.
        from_ms = max(start_ms - _LEAD_MS, self._held_until_ms, self.taken_ms - self._frame_ms)
        if viseme in _CONTACTS:
            contact_ms = self._contact_ms(start_ms, end_ms)
            if viseme != "PP":  # Closed lips show more than any other shape, so only they may take another's frame.
                contact_ms = max(contact_ms, self._frame_from(from_ms + 1) * self._frame_ms)
            to_ms = min(max(start_ms, from_ms + _LAG_MS), contact_ms)
            from_ms, self._held_until_ms = min(from_ms, to_ms - 1), contact_ms
        else:
            to_ms = max(start_ms + _LAG_MS, from_ms + _RELEASE_MS)
        self._fades.append(_Fade(_ROW[viseme], from_ms, to_ms))

    def _contact_ms(self, start_ms: float, end_ms: float) -> float:
        """Return the time of a frame that must show full contact: the first inside the sound, or else the nearest."""
        frame = self._frame_from(start_ms)
        if frame * self._frame_ms >= end_ms:
            frame = round((start_ms + end_ms) / 2 / self._frame_ms)
        return max(frame, self._taken) * self._frame_ms

    def _weights(self, times_ms: NDArray[np.float64]) -> NDArray[np.float64]:
        shares = self._shares(times_ms)  # [frames, visemes]
        loudness, activity = self._sound(times_ms)
        # In silence the mouth rests, whatever the visemes say. Lips close in silence, so contacts are exempt.
        moving = shares * np.where(_IS_CONTACT, 1.0, activity[:, None])
        moving[:, _ROW[SILENCE]] += 1 - moving.sum(axis=1)
        quiet, loud = moving @ self._rig.quiet, moving @ self._rig.loud
        return quiet + loudness[:, None] * (loud - quiet)

    def _shares(self, times_ms: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each viseme's share of each frame."""
        last_ms, begun = times_ms[-1], list[_Fade]()
        for fade in self._fades:
            if fade.from_ms > last_ms + _MAX_DISORDER_MS:
                break
            if fade.from_ms <= last_ms:
                begun.append(fade)
        rows, from_ms, to_ms = np.fromiter(chain(*begun[::-1]), float).reshape(-1, 3).T  # the latest first
        progress = ((times_ms[:, None] - from_ms) / (to_ms - from_ms)).clip(0.0, 1.0)
        eased = progress * progress * (3 - 2 * progress)
        eased[:, 1:] *= np.cumprod(1 - eased, axis=1)[:, :-1]  # Each gets its part of what the later ones leave.
        shares: NDArray[np.float64] = eased @ (rows[:, None] == np.arange(len(VISEMES)))
        return shares

    def _sound(self, times_ms: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return how loud each frame is, and how near it is to any sound, both from 0 to 1."""
        levels = np.array(self._levels[: int(times_ms[-1] - _AROUND_SOUND_MS[0]) // LEVEL_MS + 1 - self._first_level])
        since_ms = times_ms[:, None] - (self._first_level + 0.5 + np.arange(levels.size)) * LEVEL_MS
        nearness = np.maximum(_LOUDNESS_MS - np.abs(since_ms), 1e-9)
        level = np.maximum(nearness @ levels / nearness.sum(axis=1), _QUIET_LEVEL)
        loudness = np.minimum(np.log(level / _QUIET_LEVEL) / math.log(_LOUD_LEVEL / _QUIET_LEVEL), 1.0)
        activity = (np.interp(since_ms, _AROUND_SOUND_MS, _AROUND_SOUND) * (levels > _SILENT_LEVEL)).max(axis=1)
        return loudness, activity

    def _forget(self) -> None:
        while len(self._fades) > 1 and self._fades[1].to_ms <= self.taken_ms - self._frame_ms:
            self._fades.popleft()
        if (count := int(self.taken_ms - _AROUND_SOUND_MS[-1]) // LEVEL_MS - 1 - self._first_level) > 0:
            del self._levels[:count]
            self._first_level += count
