"""Holds each sentence of an utterance at the loudness of those before it, without delaying any."""

import numpy as np

from voxwire.audio.pcm import AUDIBLE_LEVEL, Samples

_TRUST_S = 0.5  # a sentence is taken to be as loud as the others until it has shown otherwise for about this long
_NATURAL_DB, _MAX_GAIN_DB = 1.5, 8.0
_CEILING = 0.98


class Leveller:
    """Each sample's gain depends only on those before it, so it moves smoothly, and patches do not show."""

    def __init__(self, sample_rate: int) -> None:
        self._trust = _TRUST_S * sample_rate
        # The number of audible samples, and their energy.
        self._earlier, self._sentence = np.zeros(2), np.zeros(2)
        self._output_energy, self._peak = 0.0, 0.0

    def level(self, samples: Samples) -> Samples:
        if not samples.size:
            return samples
        magnitudes = np.abs(samples)
        is_audible = magnitudes > AUDIBLE_LEVEL
        counts = self._sentence[0] + np.cumsum(is_audible)
        energies = self._sentence[1] + np.cumsum(np.square(samples, dtype=np.float64))
        self._sentence = np.array([counts[-1], energies[-1]])
        if self._earlier[0] >= self._trust:
            usual = self._earlier[1] / self._earlier[0]
            excess_db = 10 * np.log10((energies + usual) / (counts + 1) / usual) * counts / (counts + self._trust)
            gain_db = np.clip(np.clip(excess_db, -_NATURAL_DB, _NATURAL_DB) - excess_db, -_MAX_GAIN_DB, _MAX_GAIN_DB)
            peaks = np.maximum.accumulate(np.maximum(magnitudes, self._peak))
            self._peak = float(peaks[-1])
            samples = samples * np.minimum(10 ** (gain_db / 20), _CEILING / np.clip(peaks, 1e-6, _CEILING)).astype(
                np.float32
            )
        self._output_energy += float(np.square(samples, dtype=np.float64).sum())
        return samples

    def end_sentence(self) -> None:
        self._earlier += self._sentence[0], self._output_energy
        self._sentence, self._output_energy, self._peak = np.zeros(2), 0.0, 0.0
