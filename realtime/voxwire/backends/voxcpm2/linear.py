"""Matrix products, which are nearly all of the model's time."""

import time

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.checkpoint import Weights

_TYPICAL_ROWS = 22  # LocDiT's, for one stream


class Linear:
    """On a CPU the weight is laid out for oneDNN once, instead of on every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._is_packed = weight.device.type == "cpu" and _can_pack(weight.dtype)
        weight = weight.contiguous()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS) if self._is_packed else weight
        self._bias = bias

    @classmethod
    def load(cls, weights: Weights, name: str, outputs: int, inputs: int, dtype: torch.dtype | None = None) -> "Linear":
        weight = weights.take(f"{name}.weight", outputs, inputs, dtype=dtype)
        return cls(weight, weights.take(f"{name}.bias", outputs, dtype=dtype))

    def __call__(self, x: Tensor) -> Tensor:
        if not self._is_packed:
            return functional.linear(x, self._weight, self._bias)
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x.contiguous(), self._weight, self._bias, "none", [], "")
        return y


def faster_cpu_dtype() -> torch.dtype:
    """bfloat16 halves the memory traffic, but some processors only emulate it."""

    def best_s(dtype: torch.dtype) -> float:
        linear, x = Linear(torch.ones(4096, 1024, dtype=dtype)), torch.ones(_TYPICAL_ROWS, 1024, dtype=dtype)
        times_s = []
        for _ in range(8):
            started_s = time.perf_counter()
            linear(x)
            times_s.append(time.perf_counter() - started_s)
        return min(times_s)

    # A near tie goes to bfloat16: this one matrix stays in the cache, and the model's do not.
    return torch.bfloat16 if best_s(torch.bfloat16) < 1.3 * best_s(torch.float32) else torch.float32


def _can_pack(dtype: torch.dtype) -> bool:
    has_onednn = torch.backends.mkldnn.is_available()
    return bool(has_onednn and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()))
