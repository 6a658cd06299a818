"""Convolution by short Fourier transforms, which needs a half to a third of the usual multiplications.

The signal is cut into overlapping blocks. In a block's spectrum, a convolution is one complex product for each
frequency, and a complex product takes three real ones. The transforms are small matrices, so the whole is three matrix
products. The result differs from a direct convolution only by rounding.
"""

from functools import cache

import numpy as np
import onnx.parser
from numpy.typing import NDArray

from voxwire.audio.pcm import Samples
from voxwire.backends.kokoro.graph import Subgraph

# A reshape's 0 keeps that dimension. A row holds `dilation` positions side by side, so that taps are one row apart.
_PRODUCTS = """
<ir_version: 9, opset_import: ["": 20]>
products (
    float[rows, width] signal, int64[block, blocks] block_rows, float[points, block] forward,
    float[points, channels, channels] kernel, float[made, points] inverse, int64[3] by_channel, int64[3] by_block
) => (float[blocks, made, width] result)
<int64[2] flat = {0, -1}>
{
    cut = Gather(signal, block_rows)
    cut_flat = Reshape(cut, flat)
    spectra_flat = MatMul(forward, cut_flat)
    spectra = Reshape(spectra_flat, by_channel)
    filtered = MatMul(spectra, kernel)
    filtered_flat = Reshape(filtered, flat)
    made_flat = MatMul(inverse, filtered_flat)
    made_blocks = Reshape(made_flat, by_block)
    result = Transpose<perm = [1, 0, 2]>(made_blocks)
}
"""


class SpectralConvolution:
    """One dilated convolution, with as many channels out as in. It runs on the thread that calls it."""

    def __init__(self, kernel: Samples, dilation: int) -> None:
        """`kernel` is [out, in, taps], with an odd number of taps."""
        self._channels, _, taps = kernel.shape
        self._dilation, self._block = dilation, 2 * (taps + 1)  # Longer blocks were no faster.
        self._forward, of_kernel, self._inverse = _transforms(self._block, taps)
        self._kernel = np.tensordot(of_kernel, kernel.T, 1)
        self._products = _products()
        self.reach = dilation * (taps // 2)  # the positions to each side that an output depends on
        self.stride = dilation * len(self._inverse)  # the positions that one block makes

    def __call__(self, signal: Samples) -> Samples:
        """Turn [reach + blocks × stride + reach, channels] into [blocks × stride, channels]."""
        blocks, width = (len(signal) - 2 * self.reach) // self.stride, self._dilation * self._channels
        block_rows = np.add.outer(np.arange(self._block), len(self._inverse) * np.arange(blocks))
        shapes = np.array([0, -1, self._channels]), np.array([0, -1, width])
        rows = signal.reshape(-1, width)
        (result,) = self._products(rows, block_rows, self._forward, self._kernel, self._inverse, *shapes)
        return result.reshape(-1, self._channels)


@cache
def _products() -> Subgraph:
    return Subgraph(onnx.parser.parse_model(_PRODUCTS).SerializeToString(), threads=1)


def _transforms(block: int, taps: int) -> tuple[Samples, Samples, Samples]:
    """Return F, K and I such that `I @ ((F @ signal) * (K @ kernel))` is the kernel slid along one block."""
    waves = np.fft.rfft(np.eye(block), axis=0)  # [frequencies, block]
    of_kernel = waves[:, :taps].conj()
    back = 2 / block * waves[:, : block - taps + 1]
    back[[0, -1]] /= 2  # These two frequencies are real, and have no mirror image.

    def points(rows: NDArray[np.complex128], *inner: NDArray[np.float64]) -> Samples:
        return np.concatenate([rows.real[[0, -1]], *(part[1:-1] for part in inner)]).astype(np.float32)

    # (a + bi)(c + di) = (a + b)c - b(c + d) + i((a + b)c + a(d - c))
    (a, b), (c, d) = (waves.real, waves.imag), (of_kernel.real, of_kernel.imag)
    inverse = points(back, back.real + back.imag, -back.real, back.imag)
    return points(waves, a + b, b, a), points(of_kernel, c, c + d, d - c), np.ascontiguousarray(inverse.T)
