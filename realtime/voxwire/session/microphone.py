"""Decides when the user is speaking, and what that does to the server's speech. It does no I/O.

The detector judges one *window* of the microphone at a time. A *sound* runs from a window with a voice until
`silence_ms` without one. Its *overlap* is how much of its voice came while the server had something to say.
"""

import math
from dataclasses import dataclass
from typing import Protocol

from voxwire.base.clock import Cancellable, Clock
from voxwire.recognition.voice_activity import VOICE_RATE, WINDOW_SAMPLES
from voxwire.session.commands import MicrophoneOptions
from voxwire.session.events import Event, SpeechStarted, SpeechStopped

_WINDOW_MS = 1000 * WINDOW_SAMPLES // VOICE_RATE
# A window this likely to hold a voice begins a sound, and a less likely one keeps it going. Silero advises these.
_VOICE_CHANCE, _FADING_CHANCE = 0.5, 0.35
# The detector often takes a cough for a voice, but is seldom this sure of it. To cancel the speech, it must be sure of
# this share of `min_speech_ms`. Failing that, as with a faint or muffled voice, it takes this many times as long.
_SURE_CHANCE, _SURE_SHARE, _UNSURE_FACTOR = 0.99, 0.5, 3
_STALL_S = 0.5  # If no window comes for this long beyond `silence_ms`, the sound is over.
_MAX_PAUSE_S = 15.0  # Sounds that keep a pause going for this long are an interruption.
# A loudspeaker's echo stops with each pause and returns with each resumption, so the speech would never get on.
# After this many pauses, each this soon after the last, sounds no longer pause it. They can still cancel it.
_MAX_QUICK_PAUSES, _QUICK_MS = 3, 1000


class Interruptible(Protocol):
    """What a microphone needs of its session."""

    @property
    def has_speech(self) -> bool:
        """Whether anything is playing, or waiting to play."""

    def announce(self, event: Event) -> None: ...

    def pause_speech(self) -> None: ...

    def resume_speech(self) -> None: ...

    def cancel_speech(self) -> None:
        """Stop everything. This ends a pause too."""


@dataclass
class _Sound:
    voice_until_ms: int
    voice_ms: int = 0
    overlap_ms: int = 0
    sure_ms: int = 0  # of the overlap

    def is_speech(self, min_speech_ms: int) -> bool:
        is_sure = self.sure_ms >= _SURE_SHARE * min_speech_ms
        return self.overlap_ms >= max(min_speech_ms * (1 if is_sure else _UNSURE_FACTOR), 1)


class Microphone:
    """Follows one session's user, and pauses, resumes or cancels the session's speech."""

    def __init__(self, session: Interruptible, clock: Clock) -> None:
        self._session, self._clock = session, clock
        self.options = MicrophoneOptions()
        self._sound: _Sound | None = None
        self._paused_at_s: float | None = None
        self._quick_pauses, self._overlap_ended_ms = 0, -math.inf
        self._heard_at_s = -math.inf
        self._stall_timer: Cancellable | None = None

    def set_options(self, options: MicrophoneOptions) -> None:
        self.options = options
        if options.barge_in != "pause":
            self._resume()
        if self._sound:
            self._watch_for_stall()
        self.react()

    def hear(self, chance: float, end_ms: int) -> None:
        """Take the probability of a voice in the next window, which ends at that time on the microphone's clock."""
        self._heard_at_s = self._clock.now_s()
        if self._sound is None:
            if chance < _VOICE_CHANCE:
                return
            self._sound = self._begin_sound(end_ms - _WINDOW_MS)
        sound = self._sound
        if chance >= _FADING_CHANCE:
            sound.voice_until_ms = end_ms
        if chance >= _VOICE_CHANCE:
            sound.voice_ms += _WINDOW_MS
            if self._is_overlapping:
                sound.overlap_ms += _WINDOW_MS
                sound.sure_ms += _WINDOW_MS * (chance >= _SURE_CHANCE)
            else:
                sound.overlap_ms = sound.sure_ms = 0
        if end_ms - sound.voice_until_ms >= self.options.silence_ms:
            self._end_sound(sound)
        else:
            self.react()

    def react(self) -> None:
        """Pause or cancel the speech if the present sound calls for that. Call this when new speech is queued."""
        if not (self._sound and self._is_overlapping) or self.options.barge_in == "off":
            return
        now_s = self._clock.now_s()
        is_overdue = self._paused_at_s is not None and now_s - self._paused_at_s >= _MAX_PAUSE_S
        if is_overdue or self._sound.is_speech(self.options.min_speech_ms):
            self._paused_at_s = None
            self._sound.overlap_ms = self._sound.sure_ms = self._quick_pauses = 0
            self._session.cancel_speech()
        elif self.options.barge_in == "pause" and self._paused_at_s is None and self._quick_pauses < _MAX_QUICK_PAUSES:
            self._paused_at_s = now_s
            self._session.pause_speech()

    def close(self) -> None:
        self._sound = self._paused_at_s = None
        if self._stall_timer:
            self._stall_timer.cancel()

    @property
    def _is_overlapping(self) -> bool:
        return self._paused_at_s is not None or self._session.has_speech

    def _begin_sound(self, at_ms: int) -> _Sound:
        if at_ms - self._overlap_ended_ms > _QUICK_MS:
            self._quick_pauses = 0
        self._session.announce(SpeechStarted(at_ms))
        self._watch_for_stall()
        return _Sound(at_ms)

    def _end_sound(self, sound: _Sound) -> None:
        self._sound = None
        if self._stall_timer:
            self._stall_timer.cancel()
        if sound.overlap_ms:
            self._quick_pauses += 1
            self._overlap_ended_ms = sound.voice_until_ms + self.options.silence_ms
        self._session.announce(SpeechStopped(sound.voice_until_ms, sound.voice_ms))
        self._resume()

    def _resume(self) -> None:
        if self._paused_at_s is not None:
            self._paused_at_s = None
            self._session.resume_speech()

    def _watch_for_stall(self) -> None:
        """Set one timer for many windows. When it is due, it looks at whether any have come since."""
        if self._stall_timer:
            self._stall_timer.cancel()
        left_s = self._heard_at_s + self.options.silence_ms / 1000 + _STALL_S - self._clock.now_s()
        self._stall_timer = self._clock.call_later(max(left_s, 0.0), self._on_stall_timer, self._heard_at_s)

    def _on_stall_timer(self, heard_at_s: float) -> None:
        if heard_at_s != self._heard_at_s:
            self._watch_for_stall()
        elif self._sound:
            self._end_sound(self._sound)
