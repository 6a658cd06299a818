"""The VAE's work between its matrix products: the residual sum, the snake, depthwise convolution and the state.

A stream's activations [time, channels] are addressed as one line. A negative index falls in its history.
"""

import triton
import triton.language as tl
from torch import Tensor

from voxwire.backends.voxcpm2.kernels import DEPTHWISE_TAPS, ConvHistory, Depthwise, Framing

_LANES, _OUTPUTS_PER_LANE = 256, 8
_WINDOW_ELEMENTS = 1024
_NO_SNAKE = None, None


def depthwise(x: Tensor, branch: Tensor | None, history: ConvHistory, layer: Depthwise) -> tuple[Tensor, Tensor]:
    streams, time, channels = x.shape
    branch, total = (None, None) if branch is None else (branch.contiguous(), x.new_empty(x.shape))
    out, hop = x.new_empty(x.shape), layer.dilation * channels
    lanes = triton.cdiv(time, layer.dilation * _OUTPUTS_PER_LANE) * hop
    weights = layer.taps, layer.bias, *(layer.snake_in or _NO_SNAKE), *(layer.snake_out or _NO_SNAKE)
    sizes = history.before.stride(0), history.after.stride(0), time * channels, channels, hop
    _depthwise[triton.cdiv(lanes, _LANES), streams](
        x.contiguous(), branch, *history, *weights, total, out, *sizes, DEPTHWISE_TAPS, _OUTPUTS_PER_LANE, _LANES
    )
    return x if total is None else total, out


def windows(x: Tensor, branch: Tensor | None, history: ConvHistory, layer: Framing) -> Tensor:
    streams, time, channels = x.shape
    span, hop = layer.taps * channels, layer.stride * channels
    out, branch = x.new_empty(streams, time // layer.stride, span), None if branch is None else branch.contiguous()
    outputs, weights = out.shape[1] * span, (layer.scale, layer.shift, *(layer.snake or _NO_SNAKE))
    sizes = history.before.stride(0), history.after.stride(0), time * channels, outputs, channels, span, hop
    _windows[triton.cdiv(outputs, _WINDOW_ELEMENTS), streams](
        x.contiguous(), branch, *history, *weights, out, *sizes, _WINDOW_ELEMENTS
    )
    return out


@triton.jit  # type: ignore[untyped-decorator]
def _snake(x: tl.tensor, alpha: tl.tensor, inverse: tl.tensor) -> tl.tensor:
    """The sine is a polynomial, exact to float32. `tl.sin` would bring a slow path for huge angles, and a stack."""
    angle = x * alpha
    # The square of a sine repeats every π, which is subtracted in three parts so that no digit is lost.
    turns = tl.floor(angle * 0.3183098861837907 + 0.5)
    angle = angle - turns * 3.140625 - turns * 9.67502593994140625e-4 - turns * 1.509957990978376432e-7
    square = angle * angle
    series = 1 / 120 + square * (-1 / 5040 + square * (1 / 362880 + square * (-1 / 39916800)))
    sine = angle + angle * square * (-1 / 6 + square * series)
    return x + sine * sine * inverse


@triton.jit  # type: ignore[untyped-decorator]
def _depthwise(
    x: tl.tensor,
    branch: tl.tensor,
    before: tl.tensor,
    after: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    alpha_in: tl.tensor,
    inverse_in: tl.tensor,
    alpha_out: tl.tensor,
    inverse_out: tl.tensor,
    total: tl.tensor,
    out: tl.tensor,
    before_stride: tl.tensor,
    after_stride: tl.tensor,
    size: tl.tensor,
    channels: tl.tensor,
    hop: tl.tensor,
    tap_count: tl.constexpr,
    outputs: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Each lane makes several outputs of one channel, a dilation apart, so that they share their inputs' snakes."""
    lane, stream = tl.program_id(0) * lanes + tl.arange(0, lanes), tl.program_id(1).to(tl.int64)
    channel, reach, line = lane % channels, (tap_count - 1) * hop, stream * size
    first = lane // hop * (outputs * hop) + lane % hop - reach
    before += stream * before_stride + reach
    after += stream * after_stride + reach - size

    # Every load comes before the first store, so that they are all under way at once.
    sums, remembered, weights = (), (), ()
    for step in tl.static_range(tap_count - 1 + outputs):
        at = first + step * hop
        exists = (at >= 0) & (at < size)
        value = tl.load(x + line + at, mask=exists, other=0.0)
        if branch is not None:
            value += tl.load(branch + line + at, mask=exists, other=0.0)
        sums += (value,)  # type: ignore[assignment]
        if step < tap_count - 1:
            remembered += (tl.load(before + at, mask=at < 0, other=0.0),)  # type: ignore[assignment]
    for tap in tl.static_range(tap_count):
        weights += (tl.load(taps + tap * channels + channel),)  # type: ignore[assignment]
    offset = tl.load(bias + channel)
    if alpha_in is not None:
        alpha_in, inverse_in = tl.load(alpha_in + channel), tl.load(inverse_in + channel)
    if alpha_out is not None:
        alpha_out, inverse_out = tl.load(alpha_out + channel), tl.load(inverse_out + channel)

    inputs = ()
    for step in tl.static_range(tap_count - 1 + outputs):
        at, value = first + step * hop, sums[step]
        if alpha_in is not None:
            value = _snake(value, alpha_in, inverse_in)
        if step < tap_count - 1:
            # These belong to another lane, unless they are history. A short piece passes some of that on.
            value, is_own = tl.where(at < 0, remembered[step], value), at < 0
        else:
            is_own = at < size
        inputs += (value,)  # type: ignore[assignment]
        tl.store(after + at, value, mask=is_own & (at >= size - reach))
        if step >= tap_count - 1:
            if branch is not None:
                tl.store(total + line + at, sums[step], mask=is_own)
            y = offset
            for tap in tl.static_range(tap_count):
                y += weights[tap] * inputs[step - (tap_count - 1) + tap]
            if alpha_out is not None:
                y = _snake(y, alpha_out, inverse_out)
            tl.store(out + line + at, y, mask=is_own)


@triton.jit  # type: ignore[untyped-decorator]
def _windows(
    x: tl.tensor,
    branch: tl.tensor,
    before: tl.tensor,
    after: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    alpha: tl.tensor,
    inverse: tl.tensor,
    out: tl.tensor,
    before_stride: tl.tensor,
    after_stride: tl.tensor,
    size: tl.tensor,
    outputs: tl.tensor,
    channels: tl.tensor,
    span: tl.tensor,
    hop: tl.tensor,
    block: tl.constexpr,
) -> None:
    index, stream = tl.program_id(0) * block + tl.arange(0, block), tl.program_id(1).to(tl.int64)
    channel, reach, exists = index % channels, span - hop, index < outputs
    at = index // span * hop + index % span - reach
    value = tl.load(x + stream * size + at, mask=exists & (at >= 0), other=0.0)
    remembered = tl.load(before + stream * before_stride + reach + at, mask=exists & (at < 0), other=0.0)
    if branch is not None:
        value += tl.load(branch + stream * size + at, mask=exists & (at >= 0), other=0.0)
    if scale is not None:
        value = value * tl.load(scale + channel) + tl.load(shift + channel)
    if alpha is not None:
        value = _snake(value, tl.load(alpha + channel), tl.load(inverse + channel))
    value = tl.where(at < 0, remembered, value)
    tl.store(out + stream * outputs + index, value, mask=exists)
    # The last window ends with the next piece's history.
    kept = index - (outputs - reach)
    tl.store(after + stream * after_stride + kept, value, mask=exists & (kept >= 0))
