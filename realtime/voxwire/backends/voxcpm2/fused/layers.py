"""The transformer's work on single tokens: the residual sum with its norm, and SiLU with its product."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ELEMENTS_PER_PROGRAM, _ELEMENTS_PER_WARP = 1024, 256  # 16 bytes of bfloat16 for each thread


def add_norm(x: Tensor, branch: Tensor | None, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    x, (streams, time, width) = x if x.stride(2) == 1 else x.contiguous(), x.shape
    columns = triton.next_power_of_2(width)
    rows = max(1, _ELEMENTS_PER_PROGRAM // columns)
    branch, total = (None, None) if branch is None else (branch.contiguous(), x.new_empty(x.shape))
    normed, warps = x.new_empty(x.shape), min(16, rows * columns // _ELEMENTS_PER_WARP)
    _add_norm[(triton.cdiv(streams * time, rows),)](
        x,
        branch,
        weight,
        total,
        normed,
        *x.stride()[:2],
        streams * time,
        time,
        eps,
        width,
        rows,
        columns,
        num_warps=warps,
    )
    return x if total is None else total, normed


def gate(gate_up: Tensor) -> Tensor:
    width = gate_up.shape[-1] // 2
    out = torch.empty(*gate_up.shape[:-1], width, dtype=gate_up.dtype, device=gate_up.device)
    tokens, columns = out.numel() // width, min(triton.next_power_of_2(width), _ELEMENTS_PER_PROGRAM)
    rows = _ELEMENTS_PER_PROGRAM // columns
    _gate[triton.cdiv(tokens, rows), triton.cdiv(width, columns)](
        gate_up.contiguous(), out, tokens, width, rows, columns
    )
    return out


@triton.jit(do_not_specialize=["tokens", "time"])  # type: ignore[untyped-decorator]
def _add_norm(
    x: tl.tensor,
    branch: tl.tensor,
    weight: tl.tensor,
    total: tl.tensor,
    normed: tl.tensor,
    stream_stride: tl.tensor,
    time_stride: tl.tensor,
    tokens: tl.tensor,
    time: tl.tensor,
    eps: tl.tensor,
    width: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    token, column = tl.program_id(0) * rows + tl.arange(0, rows)[:, None], tl.arange(0, columns)[None, :]
    exists, at = (token < tokens) & (column < width), token.to(tl.int64) * width + column
    x_at = (token // time).to(tl.int64) * stream_stride + token % time * time_stride + column
    wide = tl.load(x + x_at, mask=exists, other=0.0).to(tl.float32)
    gain = tl.load(weight + column, mask=column < width, other=0.0).to(tl.float32)
    if branch is not None:
        # The norm sees the sum as it is stored, rounded.
        rounded = (wide + tl.load(branch + at, mask=exists, other=0.0).to(tl.float32)).to(total.dtype.element_ty)
        tl.store(total + at, rounded, mask=exists)
        wide = rounded.to(tl.float32)
    scale = tl.rsqrt(tl.sum(wide * wide, 1) / width + eps)
    tl.store(normed + at, (wide * scale[:, None] * gain).to(normed.dtype.element_ty), mask=exists)


@triton.jit(do_not_specialize=["tokens"])  # type: ignore[untyped-decorator]
def _gate(
    gate_up: tl.tensor,
    out: tl.tensor,
    tokens: tl.tensor,
    width: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    token = (tl.program_id(0) * rows + tl.arange(0, rows)[:, None]).to(tl.int64)
    column = tl.program_id(1) * columns + tl.arange(0, columns)[None, :]
    exists, at = (token < tokens) & (column < width), token * (2 * width) + column
    opening = tl.load(gate_up + at, mask=exists, other=0.0).to(tl.float32)
    up = tl.load(gate_up + at + width, mask=exists, other=0.0).to(tl.float32)
    opened = (opening / (1 + tl.exp(-opening))).to(out.dtype.element_ty).to(tl.float32)
    tl.store(out + token * width + column, (opened * up).to(out.dtype.element_ty), mask=exists)
