"""The small operations between the matrix products, in their plain form. `fast_paths` may swap in fused ones."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Place:
    """Where a batch's rows stand in the KV cache."""

    slots: Tensor  # [streams]
    positions: Tensor  # [streams, time]
    window: int  # more than any of those positions


def rotate(qk: Tensor, rope: Tensor) -> Tensor:
    wide = qk.float()
    return torch.addcmul(wide * rope[0], wide.roll(qk.shape[-1] // 2, -1), rope[1]).to(qk.dtype)


def gate(gate_up: Tensor) -> Tensor:
    opening, up = gate_up.chunk(2, -1)
    return functional.silu(opening).mul_(up)


def snake(x: Tensor, alpha: Tensor, inverse: Tensor) -> Tensor:
    return torch.addcmul(x, (x * alpha).sin_().square_(), inverse)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    """q [streams, time, heads, dim] over k and v [streams, kv heads, positions, dim].

    Heads that share keys are laid along the query's time, so keys and values are read once, not repeated.
    """
    (streams, time), kv_heads = q.shape[:2], k.shape[1]
    grouped = q.reshape(streams, time, kv_heads, -1).transpose(1, 2).reshape(streams, kv_heads, -1, q.shape[3])
    mixed = functional.scaled_dot_product_attention(grouped, k.contiguous(), v.contiguous(), mask)
    return mixed.reshape(streams, kv_heads, time, -1).transpose(1, 2).reshape(streams, time, -1)


def attend_cached(q: Tensor, keys: Tensor, values: Tensor, place: Place) -> Tensor:
    """Each token sees its slot of keys and values [slots, kv heads, positions, dim], up to its own position."""
    query_positions = place.positions.repeat_interleave(q.shape[2] // keys.shape[1], 1)
    mask = torch.arange(place.window, device=q.device) <= query_positions[:, None, :, None]
    k, v = (stored[:, :, : place.window].index_select(0, place.slots) for stored in (keys, values))
    return attend(q, k, v, mask)


@dataclass
class Kernels:
    """One for all of a model's networks."""

    rotate: Callable[[Tensor, Tensor], Tensor] = rotate
    gate: Callable[[Tensor], Tensor] = gate
    snake: Callable[[Tensor, Tensor, Tensor], Tensor] = snake
    attend_cached: Callable[[Tensor, Tensor, Tensor, Place], Tensor] = attend_cached
