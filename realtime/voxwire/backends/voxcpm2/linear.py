"""Matrix products, which are nearly all of the model's time. On a CPU each weight is laid out once, for its kernel."""

import functools
import logging
import math
import time
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.checkpoint import Weights

_log = logging.getLogger(__name__)

Linear = Callable[[Tensor], Tensor]

_TYPICAL_ROWS = 22  # LocDiT's, for one stream
_FLOAT32_ROUNDING = 2.0**-23
_ACTIVATION_LEVELS = 63  # seven bits: with eight, AVX2's sums of pairs overflow


def linear(weight: Tensor, bias: Tensor | None = None) -> Linear:
    weight = weight.contiguous()
    if weight.device.type == "cpu":
        if weight.dtype == torch.float32 and has_fbgemm() and _fits_float16(weight) and _works(_halved, weight.dtype):
            return _halved(weight, bias)
        if torch.backends.mkldnn.is_available() and _works(_reordered, weight.dtype):
            return _reordered(weight, bias)
    return lambda x: functional.linear(x, weight, bias)


def _halved(weight: Tensor, bias: Tensor | None) -> Linear:
    """Weights saved in bfloat16 lose nothing in float16, the arithmetic stays float32, and half the bytes are read."""
    halves = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda x: torch.ops.quantized.linear_dynamic_fp16(x, halves)


def _reordered(weight: Tensor, bias: Tensor | None) -> Linear:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.contiguous(), packed, bias, "none", [], "")


@functools.cache
def _works(fast_path: Callable[[Tensor, Tensor | None], Linear], dtype: torch.dtype) -> bool:
    """These kernels are private to torch, so any version may change them. Small integers make the check exact."""
    weight, bias, x = (
        (torch.arange(math.prod(shape), device="cpu") % 5 - 2).reshape(shape).to(dtype)
        for shape in ((16, 32), (16,), (3, 32))
    )
    try:
        if dtype != torch.float32 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return False
        if torch.equal(fast_path(weight, bias)(x), functional.linear(x, weight, bias)):
            return True
        cause = "a wrong result"
    except Exception as error:
        cause = repr(error)
    _log.warning("one of torch's fast matrix products gave %s, so a slower one runs", cause)
    return False


def int8_linear(weight: Tensor) -> Linear:
    """Approximate. Each row of x has its own scale, so a stream's result does not depend on its batch."""
    scales = weight.float().abs().amax(1).clamp_min(1e-12) / 127
    with warnings.catch_warnings(action="ignore"):  # that torch means to move these functions
        rounded = torch.quantize_per_channel(weight.float(), scales, torch.zeros(len(scales)).long(), 0, torch.qint8)
    packed = torch.ops.quantized.linear_prepack(rounded, None)
    product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32

    def apply(x: Tensor) -> Tensor:
        peaks = x.abs().amax(-1, keepdim=True).float().clamp_min_(1e-12)
        y: Tensor = product(x / peaks, 1 / _ACTIVATION_LEVELS, _ACTIVATION_LEVELS + 1, packed)
        return y.mul_(peaks).to(x.dtype)

    return apply


def load_linear(weights: Weights, name: str, outputs: int, inputs: int, dtype: torch.dtype | None = None) -> Linear:
    weight = weights.take(f"{name}.weight", outputs, inputs, dtype=dtype)
    return linear(weight, weights.take(f"{name}.bias", outputs, dtype=dtype))


def faster_cpu_dtype() -> torch.dtype:
    """Some processors only emulate bfloat16."""

    def best_s(dtype: torch.dtype) -> float:
        product, x = linear(torch.ones(4096, 1024, dtype=dtype)), torch.ones(_TYPICAL_ROWS, 1024, dtype=dtype)
        times_s = []
        for _ in range(8):
            started_s = time.perf_counter()
            product(x)
            times_s.append(time.perf_counter() - started_s)
        return min(times_s)

    # A near tie goes to bfloat16, which gains more in a large batch.
    return torch.bfloat16 if best_s(torch.bfloat16) < 1.3 * best_s(torch.float32) else torch.float32


def has_fbgemm() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(torch.ops.quantized, "linear_prepack_fp16")


def _fits_float16(weight: Tensor) -> bool:
    return bool(weight.half().float().sub_(weight).norm() <= _FLOAT32_ROUNDING * weight.norm())
