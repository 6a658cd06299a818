"""The residual blocks of Kokoro's generator, which are four fifths of the exported graph's cost.

Each of a block's six layers normalises its input over the whole clause, bends it by x + sin²x, and convolves it. So a
layer cannot start before the last one has ended, but within a layer the tiles are independent. Each tile also sums
its own output, which gives the next layer its statistics without another pass.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.backends.kokoro.convolution import SpectralConvolution
from voxwire.backends.kokoro.graph import PartSource
from voxwire.backends.kokoro.tiles import Tiler

_TILE_POSITIONS = 1024
_VARIANCE_FLOOR = 1e-5


class Features(NamedTuple):
    """A signal, and what it takes to normalise it."""

    values: Samples  # [positions, channels]
    mean: Samples
    variance: Samples

    @classmethod
    def of(cls, values: Samples, tiler: Tiler) -> "Features":
        return _features(values, tiler.map(lambda start, end: _sums(values[start:end]), len(values), _TILE_POSITIONS))


class _SnakeLayer:
    def __init__(self, export: PartSource, block: str, half: int, index: int) -> None:
        norm, convolution = f"{block}/adain{half}.{index}/fc/Gemm", f"{block}/convs{half}.{index}/Conv"
        self._style_weights, self._style_bias = export.weight(norm, 1), export.weight(norm, 2)
        bend = 6 * index + 3 * (half - 1)  # The export numbers a block's products in order, three to a layer.
        self._frequency = export.weight(f"{block}/Mul_{bend}".removesuffix("_0"), 0).ravel()
        # x + sin²(fx) / f = (fx + sin²(fx)) / f, so the division moves into the kernel.
        kernel = export.weight(convolution, 1) / self._frequency[:, None]
        self._convolution = SpectralConvolution(kernel, export.dilation(convolution))
        self.bias, self.taps = export.weight(convolution, 2), kernel.shape[2]

    def __call__(self, source: Features, style: Samples, tiler: Tiler, residual: Samples | None = None) -> Features:
        """The result lacks the bias."""
        gain, offset = np.split(np.einsum("os,s->o", self._style_weights, style) + self._style_bias, 2)
        scale = self._frequency * (1 + gain) / np.sqrt(source.variance + _VARIANCE_FLOOR)
        shift = self._frequency * offset - source.mean * scale
        result, (length, channels) = np.empty_like(source.values), source.values.shape
        reach, stride = self._convolution.reach, self._convolution.stride

        def make_tile(start: int, end: int) -> Samples:
            padded = np.empty((stride * math.ceil((end - start) / stride) + 2 * reach, channels), np.float32)
            left, right = max(0, start - reach), min(length, end + reach)
            first = left - (start - reach)
            padded[:first] = padded[first + right - left :] = 0
            bent = np.multiply(source.values[left:right], scale, out=padded[first : first + right - left])
            bent += shift
            wave = np.sin(bent)
            bent += np.square(wave, out=wave)
            made = self._convolution(padded)[: end - start]
            if residual is None:
                result[start:end] = made
            else:
                np.add(made, residual[start:end], out=result[start:end])
            return _sums(result[start:end])

        return _features(result, tiler.map(make_tile, length, _TILE_POSITIONS, stride))


class ResidualBlock:
    """Three pairs of layers, each pair added to its own input."""

    def __init__(self, export: PartSource, name: str) -> None:
        self._pairs = [(_SnakeLayer(export, name, 1, index), _SnakeLayer(export, name, 2, index)) for index in range(3)]
        # Normalising removes any constant, so only the biases that reach the block's output count.
        self.bias: Samples = np.sum([second.bias for _, second in self._pairs], axis=0)
        self.layer_taps = [layer.taps for pair in self._pairs for layer in pair]

    def run(self, signal: Features, style: Samples, tiler: Tiler) -> Generator[None, None, Samples]:
        """Pause after each layer, and return the output without `bias`."""
        for first, second in self._pairs:
            inner = first(signal, style, tiler)
            yield
            signal = second(inner, style, tiler, signal.values)
            yield
        return signal.values


def _sums(tile: Samples) -> Samples:
    return np.stack([tile.sum(axis=0), np.einsum("pc,pc->c", tile, tile)])


def _features(values: Samples, sums: list[Samples]) -> Features:
    mean, mean_square = np.array(sums, np.float64).sum(axis=0) / len(values)
    return Features(values, mean.astype(np.float32), np.maximum(mean_square - mean**2, 0).astype(np.float32))
