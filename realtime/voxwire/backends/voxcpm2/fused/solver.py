"""Guidance, with the solver's step."""

import triton
import triton.language as tl
from torch import Tensor

from voxwire.backends.voxcpm2.kernels import PROJECTION_EPS, Flow


def step_flow(flow: Flow, velocity: Tensor, strides: Tensor) -> None:
    """The tensors of `flow` must be contiguous."""
    streams, size = len(flow.patch), flow.patch.shape[1:].numel()
    # With a second warp, one could store the next row before the other had read this one.
    _step_flow[(streams,)](
        *flow,
        velocity.contiguous(),
        strides,
        len(strides),
        PROJECTION_EPS,
        size,
        triton.next_power_of_2(size),
        num_warps=1,
    )


@triton.jit(do_not_specialize=["table_rows"])  # type: ignore[untyped-decorator]
def _step_flow(
    patch: tl.tensor,
    last_slope: tl.tensor,
    rows: tl.tensor,
    guidance: tl.tensor,
    velocity: tl.tensor,
    strides: tl.tensor,
    table_rows: tl.tensor,
    eps: tl.tensor,
    size: tl.constexpr,
    block: tl.constexpr,
) -> None:
    stream, element = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    exists, at, row = element < size, stream * size + element, tl.load(rows + stream)
    along, along_last = tl.load(strides + 2 * row), tl.load(strides + 2 * row + 1)
    before, last = tl.load(patch + at, mask=exists), tl.load(last_slope + at, mask=exists)
    led = tl.load(velocity + 2 * stream * size + element, mask=exists, other=0.0).to(tl.float32)
    free = tl.load(velocity + (2 * stream + 1) * size + element, mask=exists, other=0.0).to(tl.float32)
    free = free * tl.sum(led * free, 0) / (tl.sum(free * free, 0) + eps)
    slope = free + tl.load(guidance + stream) * (led - free)
    tl.store(patch + at, before + along * slope + along_last * last, mask=exists)
    tl.store(last_slope + at, slope, mask=exists)
    tl.store(rows + stream, (row + 1) % table_rows)
