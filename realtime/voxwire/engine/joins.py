"""Makes an utterance's segments, which a model speaks separately, sound like one piece.

It cuts the silence before each segment, adds the pause after it, and fades across the join.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from voxwire.audio.leveller import Leveller
from voxwire.audio.pcm import AUDIBLE_LEVEL, NO_SAMPLES, Samples, joined
from voxwire.backends.base import Patch
from voxwire.engine.prosody import Pacer
from voxwire.marks.timing import Timing
from voxwire.text.segments import Segment

_FADE_S = 0.005
_LEAD_IN_S = 0.02  # a soft consonant begins below the threshold
_TOLERATED_S = 0.06  # A shorter silence is kept, because waiting to cut it would take longer than playing it.
FIRST_PACKET_S = 0.09  # 80 ms, and what the resampler keeps back
_GIVE_UP_S = 1.0  # a whisper may never cross the threshold


class Joins:
    """Smooths one utterance's patches. Their lengths are settled at once, for the scheduler, and levelled later."""

    def __init__(self, sample_rate: int, trims_silence: bool, levels: bool) -> None:
        self._rate, self._trims_silence = sample_rate, trims_silence
        self.leveller = Leveller(sample_rate) if levels else None
        self._onset: Onset | None = None
        self.pacer: Pacer | None = None  # for a segment with a rate of its own
        self._pause_samples = 0
        self._last_sample: float | None = None
        self._is_starting = False
        self._tail: deque[Samples] = deque()  # the segment's latest patches, as few as cover its pause
        self._tail_samples = 0

    def begin(self, segment: Segment) -> None:
        self._onset = Onset(self._rate) if self._trims_silence and segment.spoken else None
        self._pause_samples = round(segment.pause_s * self._rate) if segment.spoken else 0
        self._is_starting = True
        self.pacer = Pacer(segment.manner.rate, self._rate) if segment.manner.rate != 1 else None

    def smooth(self, patch: Patch) -> Patch:
        patch = self._onset.trim(patch) if self._onset else patch
        samples = self._continued(patch.samples)
        if self._pause_samples and samples.size:
            self._tail.append(samples)
            self._tail_samples += samples.size
            while self._tail_samples - self._tail[0].size >= self._pause_samples:
                self._tail_samples -= self._tail.popleft().size
        if patch.last:
            self._is_starting = True
            if (lacking := self._pause_samples - self._quiet_samples()) > 0:
                samples = joined([samples, self._continued(np.zeros(lacking, np.float32))])
        return patch if samples is patch.samples else replace(patch, samples=samples)

    def end_segment(self) -> None:
        """Let go of the segment's patches, each of which may be a view of its whole batch."""
        self._tail.clear()
        self._onset, self.pacer, self._tail_samples = None, None, 0

    def _quiet_samples(self) -> int:
        """Return how much silence the segment ends with, looking back only as far as its pause."""
        is_audible = np.abs(joined(self._tail)) > AUDIBLE_LEVEL
        return is_audible.size - 1 - is_audible.tobytes().rfind(1)

    def _continued(self, samples: Samples) -> Samples:
        """New audio fades in from the last sample of the old. A jump there would click."""
        if not samples.size:
            return samples
        if self._is_starting and self._last_sample is not None:
            fade = np.linspace(0, 1, min(round(_FADE_S * self._rate), samples.size), dtype=np.float32)
            samples = joined([samples[: fade.size] * fade + self._last_sample * (1 - fade), samples[fade.size :]])
        self._is_starting, self._last_sample = False, samples.item(-1)
        return samples


class Onset:
    """Cuts the silence before one segment. The cut depends only on the audio, so a seed still fixes the result."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._held, self._timing = NO_SAMPLES, Timing()
        self._cut_samples: int | None = None

    def trim(self, patch: Patch) -> Patch:
        if self._cut_samples is None:
            self._held = np.concatenate([self._held, patch.samples])
            if patch.timing:
                self._timing.words += patch.timing.words
                self._timing.visemes += patch.timing.visemes
            self._cut_samples = self._find_cut(patch.last)
            if self._cut_samples is None:
                return Patch(NO_SAMPLES)
            patch = replace(patch, samples=self._held[self._cut_samples :], timing=self._timing)
        if self._cut_samples and patch.timing:
            return replace(patch, timing=patch.timing.earlier(self._cut_samples / self._rate))
        return patch

    def _find_cut(self, is_last: bool) -> int | None:
        """Return how many samples to cut, or None while more audio is needed to tell."""
        start = self._held[: round(_GIVE_UP_S * self._rate)]
        audible = np.flatnonzero(~(np.abs(start) <= AUDIBLE_LEVEL))  # A NaN must pass, and be reported.
        if not audible.size:
            return 0 if is_last or start.size < self._held.size else None
        if audible[0] <= _TOLERATED_S * self._rate:
            return 0
        cut = int(audible[0]) - round(_LEAD_IN_S * self._rate)
        return cut if is_last or self._held.size - cut >= FIRST_PACKET_S * self._rate else None
