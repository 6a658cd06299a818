"""Makes an utterance's segments, which a model speaks apart, sound like one piece."""

from dataclasses import replace

import numpy as np

from voxwire.audio.leveller import Leveller
from voxwire.audio.pcm import AUDIBLE_LEVEL, Samples
from voxwire.backends.base import Patch
from voxwire.engine.onset import Onset
from voxwire.text.segments import Segment

_FADE_S = 0.005


class Joins:
    def __init__(self, sample_rate: int, trims_silence: bool, levels: bool) -> None:
        self._rate, self._trims_silence = sample_rate, trims_silence
        self._leveller = Leveller(sample_rate) if levels else None
        self._onset: Onset | None = None
        self._pause_samples = 0
        self._last_sample: float | None = None
        self._is_starting = False
        self._quiet_samples = 0  # at the end of this segment's audio so far

    def begin(self, segment: Segment) -> None:
        self._onset = Onset(self._rate) if self._trims_silence and segment.spoken else None
        self._pause_samples, self._quiet_samples = round(segment.pause_s * self._rate) if segment.spoken else 0, 0
        self._is_starting = True

    def smooth(self, patch: Patch) -> Patch:
        patch = self._onset.trim(patch) if self._onset else patch
        samples = self._continued(self._leveller.level(patch.samples) if self._leveller else patch.samples)
        if self._pause_samples and samples.size:
            audible = np.flatnonzero(np.abs(samples) > AUDIBLE_LEVEL)
            self._quiet_samples = (
                samples.size - 1 - int(audible[-1]) if audible.size else self._quiet_samples + samples.size
            )
        if patch.last:
            self._is_starting = True
            if (lacking := self._pause_samples - self._quiet_samples) > 0:
                samples = np.concatenate([samples, self._continued(np.zeros(lacking, np.float32))])
            if self._leveller:
                self._leveller.end_sentence()
        return patch if samples is patch.samples else replace(patch, samples=samples)

    def _continued(self, samples: Samples) -> Samples:
        """New audio fades in from the last sample of the old. A jump there would click."""
        if not samples.size:
            return samples
        if self._is_starting and self._last_sample is not None:
            fade = np.linspace(0, 1, min(round(_FADE_S * self._rate), samples.size), dtype=np.float32)
            samples = np.concatenate(
                [samples[: fade.size] * fade + self._last_sample * (1 - fade), samples[fade.size :]]
            )
        self._is_starting, self._last_sample = False, float(samples[-1])
        return samples
