"""Runs the sound network, which says what is heard in each frame of speech. `tools/training` makes its weights.

It is a causal LSTM. For each frame it gives the probability of each half of each class in `sounds.py`.
"""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.base.onnx_sessions import cpu_session
from voxwire.marks.bands import BANDS
from voxwire.marks.sounds import SOUND_COUNT

CLASSES = 2 * SOUND_COUNT
WIDTH = 128
CONTEXT_FRAMES = 3  # the earlier frames that it reads with each new one
DELAY_FRAMES = 3  # It settles on a frame's sound after hearing this many more, and gives a first opinion before that.


class SoundNetwork:
    """Any thread may call it. It computes on that thread alone, and without the interpreter's lock."""

    def __init__(self) -> None:
        self._session = cpu_session(files("voxwire.marks").joinpath("sounds.onnx").read_bytes())

    def hear(self, powers: Sequence[Samples], memories: Samples, mixes: Samples) -> tuple[Samples, Samples]:
        """Take each stream's [context + frames, bands], and its memory in [2, streams, width].

        Return the logarithm of the probabilities times `mixes`, as [streams, delay + frames, columns], and the new
        memories. A stream's last `DELAY_FRAMES` rows are first opinions, and the next call gives those frames again.
        """
        lengths = np.array([len(own) - CONTEXT_FRAMES for own in powers], np.int32)
        padded = np.zeros((len(powers), max(map(len, powers)), BANDS), np.float32)
        for row, own in zip(padded, powers, strict=True):
            row[: len(own)] = own
        feed = {"powers": padded, "lengths": lengths, "hidden": memories[:1], "cell": memories[1:], "mixes": mixes}
        settled, latest, hidden, cell = self._session.run(None, feed)
        heard = np.zeros((len(powers), len(settled) + DELAY_FRAMES, mixes.shape[1]), np.float32)
        heard[:, : len(settled)] = settled.transpose(1, 0, 2)
        heard[np.arange(len(powers))[:, None], lengths[:, None] + np.arange(DELAY_FRAMES)] = latest
        return heard, np.concatenate([hidden, cell])
