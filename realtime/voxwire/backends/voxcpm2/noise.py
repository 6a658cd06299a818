"""The noise that a stream's patches start from."""

import numpy as np
import torch

from voxwire.audio.pcm import Samples
from voxwire.backends.voxcpm2.architecture import Architecture

_PATCHES_PER_DRAW = 32  # One draw serves most sentences, so a step seldom calls torch for a single stream.


class Noise:
    """Drawn on the CPU and in the reference package's order, so that a seed means the same on any device."""

    def __init__(self, seed: int, architecture: Architecture) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._shape = _PATCHES_PER_DRAW, architecture.feat_dim, architecture.patch_size
        self._drawn: Samples = np.empty(0, np.float32)
        self._first = 0  # the patch that `_drawn` starts with

    def of_patch(self, index: int) -> Samples:
        """[patch size, features]. Patches are asked for in order, and again if their step fails."""
        if index == self._first + len(self._drawn):
            self._drawn, self._first = torch.randn(self._shape, generator=self._generator).numpy().swapaxes(1, 2), index
        noise: Samples = self._drawn[index - self._first]
        return noise
