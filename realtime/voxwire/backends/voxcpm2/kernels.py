"""The operations between the matrix products, in plain PyTorch. `fusions` pairs each with a Triton kernel.

A `branch` is the output of a residual block that has not been added to x yet. The next operation adds it, which saves
a pass over memory. Parameters named `rotate` and `snake` let `torch.compile` replace those parts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

DEPTHWISE_TAPS = 7
PROJECTION_EPS = 1e-8


@dataclass(frozen=True)
class Place:
    """Where a batch's rows stand in the KV cache."""

    slots: Tensor  # [streams]
    positions: Tensor  # [streams, time]
    window: int  # more than any of those positions


class Flow(NamedTuple):
    """Patches on their way from noise. A step of the solver changes the first three in place."""

    patch: Tensor  # [streams, patch size, features]
    slope: Tensor  # of the last step
    row: Tensor  # [streams], of the solver's table
    guidance: Tensor  # [streams]


class ConvHistory(NamedTuple):
    """The last inputs of a causal convolution, [streams, steps × channels]. The two must not overlap."""

    before: Tensor  # is read
    after: Tensor  # is written


class Snake(NamedTuple):
    alpha: Tensor  # [channels]
    inverse: Tensor


class Depthwise(NamedTuple):
    taps: Tensor  # [DEPTHWISE_TAPS, channels]
    bias: Tensor
    dilation: int
    snake_in: Snake | None = None
    snake_out: Snake | None = None


class Framing(NamedTuple):
    taps: int
    stride: int
    snake: Snake | None = None
    scale: Tensor | None = None  # [channels], applied with `shift` before the snake
    shift: Tensor | None = None


def rope_of(angles: Tensor) -> Tensor:
    """[cosine and sine, …, 1, dim] of angles […, dim ÷ 2]. The sine carries a sign, so that rotating is a roll."""
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)]).unsqueeze(-2)


def rotate(qk: Tensor, rope: Tensor) -> Tensor:
    wide = qk.float()
    return torch.addcmul(wide * rope[0], wide.roll(qk.shape[-1] // 2, -1), rope[1]).to(qk.dtype)


def snake(x: Tensor, alpha: Tensor, inverse: Tensor) -> Tensor:
    return torch.addcmul(x, (x * alpha).sin_().square_(), inverse)


def add_norm(x: Tensor, branch: Tensor | None, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Returns the sum [streams, time, width], and the sum after RMS normalisation."""
    x = x if branch is None else x + branch
    return x, functional.rms_norm(x, weight.shape, weight, eps)


def gate(gate_up: Tensor) -> Tensor:
    opening, up = gate_up.chunk(2, -1)
    return functional.silu(opening).mul_(up)


def rotate_and_store(
    qkv: Tensor, rope: Tensor | None, keys: Tensor, values: Tensor, place: Place, rotate: Callable[..., Tensor] = rotate
) -> Tensor:
    """Writes the keys and values of qkv [streams, time, all heads, dim] to the cache, and returns the queries."""
    q, k, v = _split(qkv, rope, keys.shape[1], rotate)
    keys[place.slots[:, None], :, place.positions] = k
    values[place.slots[:, None], :, place.positions] = v
    return q


def attend_cached(q: Tensor, keys: Tensor, values: Tensor, place: Place) -> Tensor:
    """Each token sees its slot of keys and values [slots, kv heads, positions, dim], up to its own position."""
    query_positions = place.positions.repeat_interleave(q.shape[2] // keys.shape[1], 1)
    mask = torch.arange(place.window, device=q.device) <= query_positions[:, None, :, None]
    k, v = (stored[:, :, : place.window].index_select(0, place.slots) for stored in (keys, values))
    return _attend(q, k, v, mask)


def attend_short(
    qkv: Tensor, rope: Tensor, kv_heads: int, wanted: slice, rotate: Callable[..., Tensor] = rotate
) -> Tensor:
    """RoPE, and then attention of the `wanted` tokens over all the tokens of their stream."""
    q, k, v = _split(qkv, rope, kv_heads, rotate)
    return _attend(q[:, wanted], k.transpose(1, 2), v.transpose(1, 2))


def step_flow(flow: Flow, velocity: Tensor, strides: Tensor) -> None:
    """Guides velocity [streams, with and without intent, patch size, features] by CFG-Zero*, and takes one step.

    strides [rows, 2] says how far each row of the solver's table goes along this slope, and along the last.
    """
    led, free = velocity.float().unbind(1)
    free = free * (led * free).sum((1, 2), keepdim=True) / (free.square().sum((1, 2), keepdim=True) + PROJECTION_EPS)
    slope = free + flow.guidance[:, None, None] * (led - free)
    along, along_last = strides[flow.row][:, :, None, None].unbind(1)
    flow.patch.addcmul_(along, slope).addcmul_(along_last, flow.slope)
    flow.slope.copy_(slope)
    flow.row.add_(1).remainder_(len(strides))  # A pass may be repeated any number of times, to check or time it.


def depthwise(
    x: Tensor, branch: Tensor | None, history: ConvHistory, layer: Depthwise, snake: Callable[..., Tensor] = snake
) -> tuple[Tensor, Tensor]:
    """Returns the sum [streams, time, channels], and its causal convolution between two snakes. May spoil `branch`."""
    x = x if branch is None else branch.add_(x)
    joined = _join(history, snake(x, *layer.snake_in) if layer.snake_in else x)
    image = joined[:, None].permute(0, 3, 1, 2)  # channels last, so nothing is copied
    kernel = layer.taps.T[:, None, None]
    y = functional.conv2d(image, kernel, layer.bias, dilation=(1, layer.dilation), groups=len(kernel))[:, :, 0].mT
    return x, snake(y, *layer.snake_out) if layer.snake_out else y


def windows(
    x: Tensor, branch: Tensor | None, history: ConvHistory, layer: Framing, snake: Callable[..., Tensor] = snake
) -> Tensor:
    """Cuts the activated sum into overlapping windows [streams, time ÷ stride, taps × channels]. May spoil `branch`.

    They are copied out, so that a convolution is one matrix product. On a view, its weight is read once a stream.
    """
    x, channels = x if branch is None else branch.add_(x), x.shape[2]
    if layer.scale is not None and layer.shift is not None:
        x = torch.addcmul(layer.shift, x, layer.scale)
    joined = _join(history, snake(x, *layer.snake) if layer.snake else x)
    return joined.flatten(1).unfold(1, layer.taps * channels, layer.stride * channels).contiguous()


@dataclass
class Kernels:
    """The form of each operation that a model's networks use."""

    add_norm: Callable[[Tensor, Tensor | None, Tensor, float], tuple[Tensor, Tensor]] = add_norm
    gate: Callable[[Tensor], Tensor] = gate
    rotate_and_store: Callable[[Tensor, Tensor | None, Tensor, Tensor, Place], Tensor] = rotate_and_store
    attend_cached: Callable[[Tensor, Tensor, Tensor, Place], Tensor] = attend_cached
    attend_short: Callable[[Tensor, Tensor, int, slice], Tensor] = attend_short
    step_flow: Callable[[Flow, Tensor, Tensor], None] = step_flow
    depthwise: Callable[[Tensor, Tensor | None, ConvHistory, Depthwise], tuple[Tensor, Tensor]] = depthwise
    windows: Callable[[Tensor, Tensor | None, ConvHistory, Framing], Tensor] = windows

    def reset(self) -> None:
        """Go back to the plain forms."""
        vars(self).update(vars(Kernels()))


def _split(
    qkv: Tensor, rope: Tensor | None, kv_heads: int, rotate: Callable[..., Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    qk, v = qkv[:, :, :-kv_heads], qkv[:, :, -kv_heads:]
    if rope is not None:
        qk = rotate(qk, rope)
    return qk[:, :, :-kv_heads], qk[:, :, -kv_heads:], v


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    """q [streams, time, heads, dim] over k and v [streams, kv heads, positions, dim].

    Heads that share keys are laid along the query's time, so keys and values are read once, not repeated.
    """
    (streams, time), kv_heads = q.shape[:2], k.shape[1]
    grouped = q.reshape(streams, time, kv_heads, -1).transpose(1, 2).reshape(streams, kv_heads, -1, q.shape[3])
    mixed = functional.scaled_dot_product_attention(grouped, k.contiguous(), v.contiguous(), mask)
    return mixed.reshape(streams, kv_heads, time, -1).transpose(1, 2).reshape(streams, time, -1)


def _join(history: ConvHistory, x: Tensor) -> Tensor:
    joined = torch.cat([history.before.unflatten(1, (-1, x.shape[2])), x], 1)
    history.after.copy_(joined[:, x.shape[1] :].flatten(1))
    return joined
