"""The table of fused kernels: each one's switch, its plain and fused functions, and inputs on which they must agree.

The samples have the model's own widths, and cover every variant of a kernel that Triton compiles for it.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from voxwire.backends.voxcpm2 import kernels
from voxwire.backends.voxcpm2.architecture import Architecture, Stack
from voxwire.backends.voxcpm2.dit import LEADING_TOKENS
from voxwire.backends.voxcpm2.fused import attention, layers, solver, vae
from voxwire.backends.voxcpm2.kernels import (
    DEPTHWISE_TAPS,
    ConvHistory,
    Depthwise,
    Flow,
    Framing,
    Kernels,
    Place,
    Snake,
)
from voxwire.base.model_settings import FusionName

_STREAMS, _POSITIONS = 2, 192


class KernelInputs(NamedTuple):
    arguments: tuple[Any, ...]
    written: tuple[Tensor, ...] = ()  # the arguments that the operation changes


class Sampler:
    """Draws inputs. Two samplers draw the same."""

    def __init__(self, architecture: Architecture, device: torch.device, dtype: torch.dtype) -> None:
        self.architecture, self._device, self._dtype = architecture, device, dtype
        self.lm = architecture.lm_config
        self.stacks: list[Stack] = [architecture.lm_stack(1), architecture.encoder_config, architecture.dit_config]
        self._generator = torch.Generator().manual_seed(0)

    def __call__(self, *shape: int) -> Tensor:
        """In the model's precision."""
        return self.float32(*shape).to(self._dtype)

    def float32(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator).to(self._device)

    def integers(self, *values: int) -> Tensor:
        return torch.tensor(values, device=self._device)


class Fusion(NamedTuple):
    plain: Callable[..., Any]
    fused: Callable[..., Any]
    samples: Callable[[Sampler], Iterator[KernelInputs]]

    def switch_on(self, used: Kernels) -> None:
        setattr(used, self.plain.__name__, self.fused)


def _norm_samples(draw: Sampler) -> Iterator[KernelInputs]:
    for width in sorted({stack.hidden_dim for stack in draw.stacks}):
        yield KernelInputs((draw(_STREAMS, 3, width), None, draw(width), draw.lm.rms_norm_eps))
        # The last layer of LocDiT goes on with only some of its tokens. An epsilon this large shows if it is left out.
        yield KernelInputs((draw(_STREAMS, 5, width)[:, 2:], draw(_STREAMS, 3, width), draw(width), 0.5))


def _gate_samples(draw: Sampler) -> Iterator[KernelInputs]:
    for width in sorted({stack.ffn_dim for stack in draw.stacks}):
        yield KernelInputs((3 * draw(_STREAMS, 3, 2 * width),))


def _cache(draw: Sampler, time: int) -> tuple[Tensor, Tensor, Place]:
    keys, values = draw(3, 2, draw.lm.num_key_value_heads, _POSITIONS, draw.lm.kv_channels).unbind(1)
    positions = draw.integers(0, 126)[:, None] + draw.integers(*range(time))
    return keys, values, Place(draw.integers(2, 0), positions, _POSITIONS)


def _store_samples(draw: Sampler) -> Iterator[KernelInputs]:
    heads, dim = draw.lm.num_attention_heads + 2 * draw.lm.num_key_value_heads, draw.lm.kv_channels
    for time, rope in ((1, None), (3, kernels.rope_of(draw.float32(_STREAMS, 3, dim // 2)))):
        keys, values, place = _cache(draw, time)
        yield KernelInputs((draw(_STREAMS, time, heads, dim), rope, keys, values, place), (keys, values))


def _cached_samples(draw: Sampler) -> Iterator[KernelInputs]:
    for time in (1, 11):
        q = draw(_STREAMS, time, draw.lm.num_attention_heads + 1, draw.lm.kv_channels)[:, :, :-1]
        yield KernelInputs((q, *_cache(draw, time)))


def _short_samples(draw: Sampler) -> Iterator[KernelInputs]:
    shape, kv_heads = draw.architecture, draw.lm.num_key_value_heads
    for stack, time, last_wanted in (
        (shape.encoder_config, 1 + shape.patch_size, slice(0, 1)),
        (shape.dit_config, LEADING_TOKENS + 2 * shape.patch_size, slice(-shape.patch_size, None)),
    ):
        for wanted in (slice(None), last_wanted):
            qkv = draw(_STREAMS, time, stack.num_heads + 2 * kv_heads, stack.kv_channels)
            yield KernelInputs((qkv, kernels.rope_of(draw.float32(time, stack.kv_channels // 2)), kv_heads, wanted))


def _flow_samples(draw: Sampler) -> Iterator[KernelInputs]:
    shape = draw.architecture.patch_size, draw.architecture.feat_dim
    patch, slope = draw.float32(_STREAMS, *shape), draw.float32(_STREAMS, *shape)
    flow = Flow(patch, slope, draw.integers(4, 1), 2 + draw.float32(_STREAMS))
    velocity = draw(_STREAMS, 2, *shape) + draw(_STREAMS, 1, *shape)
    yield KernelInputs((flow, velocity, draw.float32(5, 2)), flow[:3])


def _vae_sample(draw: Sampler, time: int, channels: int, reach: int, has_branch: bool, layer: object) -> KernelInputs:
    x, branch = draw.float32(_STREAMS, time, channels), draw.float32(_STREAMS, time, channels)
    # As in a network's state, the history is a part of longer rows.
    before, after = (draw.float32(_STREAMS, 16 * reach * channels) for _ in range(2))
    history = ConvHistory(before[:, : reach * channels], after[:, : reach * channels])
    return KernelInputs((x, branch if has_branch else None, history, layer), (after,))


def _snake(draw: Sampler, channels: int) -> Snake:
    return Snake(3 * draw.float32(channels), draw.float32(channels))


def _depthwise_samples(draw: Sampler) -> Iterator[KernelInputs]:
    channels = 32
    # The first two pieces are shorter than their history.
    for time, dilation, has_branch, snakes in ((4, 1, False, 0), (32, 9, True, 2), (60, 3, False, 2), (70, 1, True, 1)):
        weights = draw.float32(DEPTHWISE_TAPS, channels), draw.float32(channels)
        layer = Depthwise(*weights, dilation, *(_snake(draw, channels) for _ in range(snakes)))
        yield _vae_sample(draw, time, channels, (DEPTHWISE_TAPS - 1) * dilation, has_branch, layer)


def _window_samples(draw: Sampler) -> Iterator[KernelInputs]:
    upsampling = Framing(2, 1, _snake(draw, 32), draw.float32(32), draw.float32(32))
    for time, channels, has_branch, layer in (
        (4, 32, False, upsampling),
        (20, 32, True, upsampling),
        (20, 32, True, Framing(10, 5, _snake(draw, 32))),
        (160, 1, False, Framing(7, 1)),
        (1, 32, False, Framing(3, 1)),
    ):
        yield _vae_sample(draw, time, channels, layer.taps - layer.stride, has_branch, layer)


FUSIONS: dict[FusionName, Fusion] = {
    "add_norm": Fusion(kernels.add_norm, layers.add_norm, _norm_samples),
    "rope_cache": Fusion(kernels.rotate_and_store, attention.rotate_and_store, _store_samples),
    "attention": Fusion(kernels.attend_cached, attention.attend_cached, _cached_samples),
    "short_attention": Fusion(kernels.attend_short, attention.attend_short, _short_samples),
    "silu_product": Fusion(kernels.gate, layers.gate, _gate_samples),
    "solver_step": Fusion(kernels.step_flow, solver.step_flow, _flow_samples),
    "vae_depthwise": Fusion(kernels.depthwise, vae.depthwise, _depthwise_samples),
    "vae_windows": Fusion(kernels.windows, vae.windows, _window_samples),
}


def outcomes(fusion: Fusion, new_sampler: Callable[[], Sampler]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields the plain and the fused form of each result, and of whatever either changed in its arguments."""
    for untouched, first, second in zip(*(fusion.samples(new_sampler()) for _ in range(3)), strict=True):
        results = fusion.plain(*first.arguments), fusion.fused(*second.arguments)
        if results[0] is not None:
            yield from zip(*(each if isinstance(each, tuple) else [each] for each in results), strict=True)
        for old, expected, actual in zip(untouched.written, first.written, second.written, strict=True):
            changed = (expected != old) | (actual != old)
            yield expected[changed], actual[changed]
