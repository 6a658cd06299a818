"""`kernels.attend_cached` as one Triton kernel. It reads the cache in place, and only as far as each row has got.

So its cost follows the KV in use while its shapes stay fixed, which is what a CUDA graph needs.
"""

import triton
import triton.language as tl
from torch import Tensor

from voxwire.backends.voxcpm2.kernels import Place

_KEYS_PER_BLOCK = 64
_FEW_QUERIES, _MANY_QUERIES = 16, 64  # 16 is the least that a tensor core takes


def attend_cached(q: Tensor, keys: Tensor, values: Tensor, place: Place) -> Tensor:
    (streams, time, heads, dim), (_, kv_heads, capacity, _) = q.shape, keys.shape
    group = heads // kv_heads
    queries = _FEW_QUERIES if time * group <= _FEW_QUERIES else _MANY_QUERIES
    out = q.new_empty(streams, time, heads * dim)
    tensors = q, keys, values, place.slots.contiguous(), place.positions.contiguous(), out
    kernel[streams, kv_heads, triton.cdiv(time * group, queries)](
        *tensors, *q.stride()[:3], time, capacity, dim**-0.5, kv_heads, group, dim, queries, _KEYS_PER_BLOCK
    )
    return out


@triton.jit  # type: ignore[untyped-decorator]
def kernel(
    q: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    slots: tl.tensor,
    positions: tl.tensor,
    out: tl.tensor,
    stream_stride: int,
    time_stride: int,
    head_stride: int,
    time: int,
    capacity: int,
    scale: float,
    kv_heads: tl.constexpr,
    group: tl.constexpr,
    dim: tl.constexpr,
    queries_per_block: tl.constexpr,
    keys_per_block: tl.constexpr,
) -> None:
    """One program serves a block of the queries that share one head of keys, with a running softmax."""
    stream, kv_head = tl.program_id(0), tl.program_id(1)
    query = tl.program_id(2) * queries_per_block + tl.arange(0, queries_per_block)
    token, head, dims = query // group, kv_head * group + query % group, tl.arange(0, dim)
    exists = token < time
    position = tl.load(positions + stream * time + token, mask=exists, other=0).to(tl.int32)
    asking_at = stream * stream_stride + token * time_stride + head * head_stride
    asking = tl.load(q + asking_at[:, None] + dims[None, :], mask=exists[:, None], other=0.0)

    slot_at = (tl.load(slots + stream) * kv_heads + kv_head) * capacity * dim
    used = tl.max(position, 0) + 1
    peak = tl.full([queries_per_block], float("-inf"), tl.float32)
    total = tl.zeros([queries_per_block], tl.float32)
    mixed = tl.zeros([queries_per_block, dim], tl.float32)
    for first in range(0, used, keys_per_block):
        key = first + tl.arange(0, keys_per_block)
        stored_at, is_used = slot_at + key[:, None] * dim + dims[None, :], key[:, None] < used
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
