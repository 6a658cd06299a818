"""Takes in one session's microphone: it bounds the audio, and cuts it into windows for the voice detector.

Audio is kept only until its window has been judged. `session/microphone.py` decides what the verdicts mean.
"""

import math
from collections.abc import Callable

import numpy as np

from voxwire.audio.decimator import Decimator
from voxwire.audio.pcm import BYTES_PER_SAMPLE, Samples, duration_s, from_s16le, joined, to_s16le
from voxwire.audio.resampler import Resampler
from voxwire.base.errors import RequestError
from voxwire.recognition.voice_activity import CONTEXT_SAMPLES, VOICE_RATE, WINDOW_SAMPLES
from voxwire.session.voice_worker import VoiceStream, VoiceWorker

_MAX_AHEAD_S = 5.0  # of real time, and of the detector; more is dropped
_DROPPED_RUN_S = 0.5  # Once audio is dropped, this much more is too, so that a fast sender gets few errors.
_MAX_RATE = 1.05  # A sound card's clock may run fast.
_MIN_FORWARDED_S = 0.01  # Shorter frames are gathered first.


class Ear:
    """Turns frames of any length and rate into 16 kHz windows, and keeps the microphone's clock."""

    def __init__(
        self,
        worker: VoiceWorker,
        sample_rate: int,
        on_judged: Callable[[float, int], None],
        on_error: Callable[[RequestError], None],
    ) -> None:
        self._worker, self._on_error = worker, on_error
        self._stream = VoiceStream(on_judged, self._on_failure)
        self.sample_rate, self._resampler = sample_rate, _resampler_from(sample_rate)
        self._pcm = b""  # less than a window; it may end in half a sample
        self._unwindowed: Samples = np.zeros(CONTEXT_SAMPLES, np.float32)
        self._heard_samples, self._dropped_s = 0, 0.0
        self._ahead_until_s = -math.inf  # when real time will have caught up with the audio
        self._is_dropping = self._has_failed = False
        self.on_audio: Callable[[bytes], None] | None = None  # given all that is heard, as 16 kHz s16le
        worker.streams.add(self._stream)

    def catch_up(self) -> int:
        """Pass on the audio that is waiting, and return the time on the microphone's clock."""
        self._resample()
        return round(1000 * (self._heard_samples / VOICE_RATE + self._dropped_s))

    def set_sample_rate(self, sample_rate: int) -> None:
        if sample_rate != self.sample_rate:
            self._resample()
            self._cut(self._resampler.flush())
            self._pcm, self.sample_rate, self._resampler = b"", sample_rate, _resampler_from(sample_rate)

    def hear(self, pcm: bytes, now_s: float) -> bool:
        """Take a frame of s16le, and return whether there was room for it."""
        length_s = duration_s(len(pcm), self.sample_rate)
        if refusal := self._refusal(length_s, now_s):
            if not self._is_dropping:
                self._resample()  # What is waiting came before the gap.
                self._on_error(refusal)
            self._is_dropping = True
            self._dropped_s += length_s
            if len(pcm) % BYTES_PER_SAMPLE:  # The next frame begins with the other half of a sample, or with a whole.
                self._pcm = self._pcm[:-1] if len(self._pcm) % BYTES_PER_SAMPLE else self._pcm + pcm[-1:]
            return False
        self._is_dropping, self._ahead_until_s = False, max(self._ahead_until_s, now_s) + length_s / _MAX_RATE
        self._pcm += pcm
        # Each call of the resampler has a cost, so the audio waits until it completes a window, or is to be forwarded.
        lacking_s = (CONTEXT_SAMPLES + WINDOW_SAMPLES - self._unwindowed.size) / VOICE_RATE
        wanted_s = min(lacking_s, _MIN_FORWARDED_S) if self.on_audio else lacking_s
        if duration_s(len(self._pcm), self.sample_rate) >= wanted_s:
            self._resample()
        return True

    def close(self) -> None:
        self._worker.streams.discard(self._stream)
        self._stream.windows.clear()
        self._pcm, self._unwindowed, self.on_audio = b"", np.zeros(CONTEXT_SAMPLES, np.float32), None
        self._resampler = Resampler(VOICE_RATE, VOICE_RATE)  # This frees the filter's buffers.

    def _refusal(self, length_s: float, now_s: float) -> RequestError | None:
        room_s = _MAX_AHEAD_S - length_s - _DROPPED_RUN_S * self._is_dropping
        if max(self._ahead_until_s - now_s, 0.0) > room_s:
            return RequestError(
                "rate_limited",
                f"the microphone's audio is over {_MAX_AHEAD_S:g} s ahead of real time, so some was dropped: "
                f"send it as it is recorded, as mono s16le at {self.sample_rate} Hz",
            )
        if len(self._stream.windows) * WINDOW_SAMPLES / VOICE_RATE > room_s:
            return RequestError("overloaded", "the server is behind with the microphone's audio, so some was dropped")
        return None

    def _resample(self) -> None:
        size = len(self._pcm) - len(self._pcm) % BYTES_PER_SAMPLE
        samples, self._pcm = from_s16le(self._pcm[:size]), self._pcm[size:]
        self._cut(self._resampler.push(samples))

    def _cut(self, samples: Samples) -> None:
        if self.on_audio and samples.size:
            self.on_audio(to_s16le(samples))
        self._heard_samples += samples.size
        rest = joined([self._unwindowed, samples])
        while (spare_samples := rest.size - CONTEXT_SAMPLES - WINDOW_SAMPLES) >= 0:
            end_ms = round(1000 * ((self._heard_samples - spare_samples) / VOICE_RATE + self._dropped_s))
            self._stream.windows.append((rest[: CONTEXT_SAMPLES + WINDOW_SAMPLES], end_ms))
            rest = rest[WINDOW_SAMPLES:]
        self._unwindowed = rest
        if self._stream.windows:
            self._worker.submit(self._stream)

    def _on_failure(self) -> None:
        if not self._has_failed:
            self._on_error(RequestError("internal", "voice detection failed; see the server's log"))
        self._has_failed = True


def _resampler_from(sample_rate: int) -> Decimator | Resampler:
    factor, rest = divmod(sample_rate, VOICE_RATE)
    return Decimator(factor) if factor > 1 and not rest else Resampler(sample_rate, VOICE_RATE)
