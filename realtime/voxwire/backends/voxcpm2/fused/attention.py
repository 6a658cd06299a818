"""RoPE and attention: over the KV cache for the language models, and over a patch's few tokens for LocDiT and LocEnc.

The cache is read in place, and only as far as each row has got. So the cost follows the KV in use while the shapes
stay fixed, which is what a CUDA graph needs.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from voxwire.backends.voxcpm2.kernels import Place

_MIN_DOT_SIDE = 16
_MANY_QUERIES, _KEYS_PER_BLOCK = 64, 64  # for 16-bit products; float32 ones need too much shared memory


def rotate_and_store(qkv: Tensor, rope: Tensor | None, keys: Tensor, values: Tensor, place: Place) -> Tensor:
    (streams, time, all_heads, dim), kv_heads = qkv.shape, keys.shape[1]
    group = all_heads // kv_heads - 2
    q, rope = qkv.new_empty(streams, time, kv_heads * group, dim), None if rope is None else rope.contiguous()
    tensors = qkv.contiguous(), rope, keys, values, place.slots.contiguous(), place.positions.contiguous(), q
    sizes = *keys.stride()[:2], streams * time * dim, time
    _rotate_and_store[streams * time, kv_heads](*tensors, *sizes, kv_heads, group, triton.next_power_of_2(group), dim)
    return q


def attend_cached(q: Tensor, keys: Tensor, values: Tensor, place: Place) -> Tensor:
    (streams, time, heads, dim), kv_heads = q.shape, keys.shape[1]
    group, is_wide = heads // kv_heads, q.dtype == torch.float32
    queries = _MIN_DOT_SIDE if is_wide or time * group <= _MIN_DOT_SIDE else _MANY_QUERIES
    out = q.new_empty(streams, time, heads * dim)
    tensors = q, keys, values, place.slots.contiguous(), place.positions.contiguous(), out
    sizes = *q.stride()[:3], *keys.stride()[:2], time, dim**-0.5
    # A third stage of loads would need more shared memory than an RTX 4090 has.
    _attend_cached[streams, kv_heads, triton.cdiv(time * group, queries)](
        *tensors, *sizes, kv_heads, group, dim, queries, _MIN_DOT_SIDE if is_wide else _KEYS_PER_BLOCK, num_stages=2
    )
    return out


def attend_short(qkv: Tensor, rope: Tensor, kv_heads: int, wanted: slice) -> Tensor:
    streams, time, all_heads, dim = qkv.shape
    heads, (first, stop, _) = all_heads - 2 * kv_heads, wanted.indices(time)
    out, block = qkv.new_empty(streams, stop - first, heads * dim), max(_MIN_DOT_SIDE, triton.next_power_of_2(time))
    _attend_short[streams, heads](
        qkv.contiguous(), rope.contiguous(), out, first, stop, dim**-0.5, time, heads, kv_heads, dim, block
    )
    return out


@triton.jit(  # type: ignore[untyped-decorator]
    do_not_specialize=["time"], do_not_specialize_on_alignment=["slots", "positions"]
)
def _rotate_and_store(
    qkv: tl.tensor,
    rope: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    slots: tl.tensor,
    positions: tl.tensor,
    q: tl.tensor,
    slot_stride: tl.tensor,
    kv_head_stride: tl.tensor,
    sine_offset: tl.tensor,
    time: tl.tensor,
    kv_heads: tl.constexpr,
    group: tl.constexpr,
    group_block: tl.constexpr,
    dim: tl.constexpr,
) -> None:
    """One program serves one token's head of keys, with the queries that share it."""
    stream, token, kv_head = tl.program_id(0) // time, tl.program_id(0).to(tl.int64), tl.program_id(1)
    member, dims = tl.arange(0, group_block)[:, None], tl.arange(0, dim)[None, :]
    head, exists, partners = kv_head * group + member, member < group, (dims + dim // 2) % dim
    token_at = qkv + token * (kv_heads * (group + 2) * dim)
    q_at, k_at = token_at + head * dim, token_at + (kv_heads * group + kv_head) * dim
    asking, k, v = tl.load(q_at + dims, mask=exists), tl.load(k_at + dims), tl.load(k_at + kv_heads * dim + dims)
    if rope is not None:
        cos, sin = tl.load(rope + token * dim + dims), tl.load(rope + sine_offset + token * dim + dims)
        asking = (asking.to(tl.float32) * cos + tl.load(q_at + partners, mask=exists).to(tl.float32) * sin).to(v.dtype)
        k = (k.to(tl.float32) * cos + tl.load(k_at + partners).to(tl.float32) * sin).to(v.dtype)
    slot_at = tl.load(slots + stream).to(tl.int64) * slot_stride + kv_head * kv_head_stride
    stored_at = slot_at + tl.load(positions + token) * dim + dims
    tl.store(q + (token * (kv_heads * group) + head) * dim + dims, asking, mask=exists)
    tl.store(keys + stored_at, k)
    tl.store(values + stored_at, v)


@triton.jit(  # type: ignore[untyped-decorator]
    do_not_specialize=["time"], do_not_specialize_on_alignment=["slots", "positions"]
)
def _attend_cached(
    q: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    slots: tl.tensor,
    positions: tl.tensor,
    out: tl.tensor,
    stream_stride: tl.tensor,
    time_stride: tl.tensor,
    head_stride: tl.tensor,
    slot_stride: tl.tensor,
    kv_head_stride: tl.tensor,
    time: tl.tensor,
    scale: tl.tensor,
    kv_heads: tl.constexpr,
    group: tl.constexpr,
    dim: tl.constexpr,
    queries_per_block: tl.constexpr,
    keys_per_block: tl.constexpr,
) -> None:
    """One program serves a block of the queries that share one head of keys, with a running softmax."""
    stream, kv_head = tl.program_id(0).to(tl.int64), tl.program_id(1)
    query = tl.program_id(2) * queries_per_block + tl.arange(0, queries_per_block)
    token, head, dims = query // group, kv_head * group + query % group, tl.arange(0, dim)
    exists = token < time
    position = tl.load(positions + stream * time + token, mask=exists, other=0).to(tl.int32)
    asking_at = stream * stream_stride + token * time_stride + head * head_stride
    asking = tl.load(q + asking_at[:, None] + dims[None, :], mask=exists[:, None], other=0.0)

    slot_at = tl.load(slots + stream).to(tl.int64) * slot_stride + kv_head * kv_head_stride
    keys, values, used = keys + slot_at, values + slot_at, tl.max(position, 0) + 1
    peak = tl.full([queries_per_block], float("-inf"), tl.float32)
    total = tl.zeros([queries_per_block], tl.float32)
    mixed = tl.zeros([queries_per_block, dim], tl.float32)
    for first in range(0, used, keys_per_block):
        key = first + tl.arange(0, keys_per_block)
        stored_at, is_used = key[:, None] * dim + dims[None, :], key[:, None] < used
        k = tl.load(keys + stored_at, mask=is_used, other=0.0)
        v = tl.load(values + stored_at, mask=is_used, other=0.0)
        scores = tl.dot(asking, tl.trans(k), input_precision="ieee") * scale
        scores = tl.where(key[None, :] <= position[:, None], scores, float("-inf"))
        # Position 0 is visible to all, so the peak is finite from the first block on.
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(v.dtype), v, input_precision="ieee")
        peak = new_peak
    out_at = ((stream * time + token) * kv_heads * group + head) * dim
    tl.store(out + out_at[:, None] + dims[None, :], (mixed / total[:, None]).to(asking.dtype), mask=exists[:, None])


@triton.jit  # type: ignore[untyped-decorator]
def _rotated(
    first_half: tl.tensor, exists: tl.tensor, cos: tl.tensor, sin: tl.tensor, block: tl.constexpr, dim: tl.constexpr
) -> tl.tensor:
    """A head after RoPE, its halves interleaved. Queries and keys get the same order, so scores are unchanged."""
    low = tl.load(first_half, mask=exists, other=0.0).to(tl.float32)
    high = tl.load(first_half + dim // 2, mask=exists, other=0.0).to(tl.float32)
    # Written with `+`, the compiler repeats this work in every warp of the product, with three times the registers.
    low, high = tl.sum(tl.join(low * cos, -high * sin), 2), tl.sum(tl.join(high * cos, low * sin), 2)
    kind = first_half.dtype.element_ty
    return tl.reshape(tl.join(low.to(kind), high.to(kind)), [block, dim])


@triton.jit(do_not_specialize=["first", "stop"])  # type: ignore[untyped-decorator]
def _attend_short(
    qkv: tl.tensor,
    rope: tl.tensor,
    out: tl.tensor,
    first: tl.tensor,
    stop: tl.tensor,
    scale: tl.tensor,
    time: tl.constexpr,
    heads: tl.constexpr,
    kv_heads: tl.constexpr,
    dim: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """One program serves one head of one stream. All its tokens fit in one block."""
    stream, head = tl.program_id(0).to(tl.int64), tl.program_id(1)
    token, dims, half = tl.arange(0, block)[:, None], tl.arange(0, dim)[None, :], tl.arange(0, dim // 2)[None, :]
    exists, token_at = token < time, qkv + (stream * time + token) * ((heads + 2 * kv_heads) * dim)
    q_at, k_at = token_at + head * dim, token_at + (heads + head // (heads // kv_heads)) * dim
    # The table's second half has each angle once, with the sine's own sign.
    cos = tl.load(rope + token * dim + dim // 2 + half, mask=exists, other=0.0)
    sin = tl.load(rope + (time + token) * dim + dim // 2 + half, mask=exists, other=0.0)
    v = tl.load(k_at + kv_heads * dim + dims, mask=exists, other=0.0)
    q, k = _rotated(q_at + half, exists, cos, sin, block, dim), _rotated(k_at + half, exists, cos, sin, block, dim)

    scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
    scores = tl.where(tl.arange(0, block)[None, :] < time, scores, float("-inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    mixed = tl.dot(weights.to(v.dtype), v, input_precision="ieee") / tl.sum(weights, 1)[:, None]
    out_at = ((stream * (stop - first) + token - first) * heads + head) * dim + dims
    tl.store(out + out_at, mixed.to(v.dtype), mask=(token >= first) & (token < stop))
