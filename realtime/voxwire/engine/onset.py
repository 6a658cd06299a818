"""Cuts the silence that a model puts before a segment, so that first sound follows first packet."""

from dataclasses import replace

import numpy as np

from voxwire.audio.pcm import AUDIBLE_LEVEL, NO_SAMPLES
from voxwire.backends.base import Patch
from voxwire.marks.timing import Timing

_LEAD_IN_S = 0.02  # a soft consonant begins below the threshold
_TOLERATED_S = 0.06  # to cut less would take longer than to play it
_FIRST_PACKET_S = 0.09  # 80 ms, and what the resampler keeps back
_GIVE_UP_S = 1.0  # a whisper may never cross the threshold


class Onset:
    """For one segment. What it cuts depends on the audio alone, so a seed still fixes the result."""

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
        """None while more audio is needed."""
        start = self._held[: round(_GIVE_UP_S * self._rate)]
        audible = np.flatnonzero(~(np.abs(start) <= AUDIBLE_LEVEL))  # A NaN must pass, and be reported.
        if not audible.size:
            return 0 if is_last or start.size < self._held.size else None
        if audible[0] <= _TOLERATED_S * self._rate:
            return 0
        cut = int(audible[0]) - round(_LEAD_IN_S * self._rate)
        return cut if is_last or self._held.size - cut >= _FIRST_PACKET_S * self._rate else None
