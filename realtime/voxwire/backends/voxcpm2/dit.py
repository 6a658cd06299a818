"""LocDiT, which says which way a noisy patch must move."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.architecture import Architecture
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.kernels import Kernels
from voxwire.backends.voxcpm2.linear import Linear, int8_linear, linear, load_linear
from voxwire.backends.voxcpm2.transformer import Transformer

_NAME = "feat_decoder.estimator"
_LEADING_TOKENS = 3  # one from each language model, and the time


class LocDiT:
    def __init__(self, weights: Weights, architecture: Architecture, kernels: Kernels, is_int8: bool) -> None:
        stack, features = architecture.dit_config, architecture.feat_dim
        self._width, self._patch_size = stack.hidden_dim, architecture.patch_size
        self._device, self._dtype = weights.device, weights.dtype
        self._embed_patch = load_linear(weights, f"{_NAME}.in_proj", self._width, features)
        self._embed_previous = load_linear(weights, f"{_NAME}.cond_proj", self._width, features)
        self._velocity = load_linear(weights, f"{_NAME}.out_proj", features, self._width)
        self._time, self._interval = (
            [load_linear(weights, f"{_NAME}.{mlp}.linear_{i}", self._width, self._width, torch.float32) for i in (1, 2)]
            for mlp in ("time_mlp", "delta_time_mlp")
        )
        tokens, pack = _LEADING_TOKENS + 2 * self._patch_size, int8_linear if is_int8 else linear
        self._transformer = Transformer(
            weights, f"{_NAME}.decoder", stack, architecture.lm_config, tokens, kernels, pack
        )

    def time_tokens(self, times: Tensor) -> Tensor:
        return (self._embed_time(times, self._time) + self._embed_time(torch.zeros(1), self._interval)).to(self._dtype)

    def slope(self, patch: Tensor, time_token: Tensor, previous: Tensor, intent: Tensor, guidance: Tensor) -> Tensor:
        """patch and previous [streams, patch, features]; time_token [streams, width]; intent [streams, 2, width]."""
        embedded = self._embed_previous(previous.to(self._dtype)), self._embed_patch(patch.to(self._dtype))
        shared = torch.cat([time_token[:, None], *embedded], 1).repeat(2, 1, 1)
        # The second half of the batch is unconditioned.
        tokens = torch.cat([torch.cat([intent, torch.zeros_like(intent)]), shared], 1)
        led, free = self._velocity(self._transformer.local(tokens, slice(-self._patch_size, None))).float().chunk(2)
        free = free * (led * free).sum((1, 2), keepdim=True) / (free.square().sum((1, 2), keepdim=True) + 1e-8)
        return free + guidance[:, None, None] * (led - free)

    def _embed_time(self, times: Tensor, mlp: list[Linear]) -> Tensor:
        half = self._width // 2
        angles = 1000 * times[:, None] * torch.exp(torch.arange(half) * (-math.log(10000) / (half - 1)))
        waves = torch.cat([angles.sin(), angles.cos()], -1).to(self._device)
        return mlp[1](functional.silu(mlp[0](waves)))
