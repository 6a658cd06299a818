"""LocDiT, and the guided flow that turns noise into a patch."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.architecture import Architecture
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.linear import Linear
from voxwire.backends.voxcpm2.transformer import Transformer

_NAME = "feat_decoder.estimator"
_LEADING_TOKENS = 3  # one from each language model, and the time


@dataclass(frozen=True)
class Schedule:
    time_tokens: Tensor  # [evaluations, width]
    strides: tuple[float, ...]


class LocDiT:
    def __init__(self, weights: Weights, architecture: Architecture) -> None:
        stack, features = architecture.dit_config, architecture.feat_dim
        self._width, self._patch_size = stack.hidden_dim, architecture.patch_size
        self._device, self._dtype = weights.device, weights.dtype
        self._embed_patch = Linear.load(weights, f"{_NAME}.in_proj", self._width, features)
        self._embed_previous = Linear.load(weights, f"{_NAME}.cond_proj", self._width, features)
        self._velocity = Linear.load(weights, f"{_NAME}.out_proj", features, self._width)
        self._time, self._interval = (
            [Linear.load(weights, f"{_NAME}.{mlp}.linear_{i}", self._width, self._width, torch.float32) for i in (1, 2)]
            for mlp in ("time_mlp", "delta_time_mlp")
        )
        tokens = _LEADING_TOKENS + 2 * self._patch_size
        self._transformer = Transformer(weights, f"{_NAME}.decoder", stack, architecture.lm_config, tokens)
        self._schedules: dict[int, Schedule] = {}

    def schedule(self, solver_steps: int) -> Schedule:
        """Times run from 1 to 0, sway-warped. CFG-Zero* stands still for the first 4% of them."""
        if solver_steps not in self._schedules:
            even = torch.linspace(1, 0, solver_steps + 1)
            times = (even + (torch.cos(math.pi / 2 * even) - 1 + even))[max(1, int(0.04 * (solver_steps + 1))) :]
            tokens = self._embed_time(times[:-1], self._time) + self._embed_time(torch.zeros(1), self._interval)
            self._schedules[solver_steps] = Schedule(tokens.to(self._dtype), tuple(times.diff().tolist()))
        return self._schedules[solver_steps]

    def sample(self, noise: Tensor, previous: Tensor, intent: Tensor, guidance: Tensor, schedule: Schedule) -> Tensor:
        """noise and previous [streams, patch, features], intent [streams, 2, width], guidance [streams]."""
        streams = noise.shape[0]
        # The second half of the batch is unconditioned.
        intent = torch.cat([intent, torch.zeros_like(intent)])
        context = self._embed_previous(previous.to(self._dtype)).repeat(2, 1, 1)
        patch = noise
        for time_token, stride in zip(schedule.time_tokens, schedule.strides, strict=True):
            current = self._embed_patch(patch.to(self._dtype)).repeat(2, 1, 1)
            tokens = torch.cat([intent, time_token.expand(2 * streams, 1, -1), context, current], 1)
            velocity = self._velocity(self._transformer.local(tokens, slice(-self._patch_size, None))).float()
            led, free = velocity[:streams], velocity[streams:]
            free = free * (led * free).sum((1, 2), keepdim=True) / (free.square().sum((1, 2), keepdim=True) + 1e-8)
            patch = patch + stride * (free + guidance[:, None, None] * (led - free))
        return patch

    def _embed_time(self, times: Tensor, mlp: list[Linear]) -> Tensor:
        half = self._width // 2
        angles = 1000 * times[:, None] * torch.exp(torch.arange(half) * (-math.log(10000) / (half - 1)))
        waves = torch.cat([angles.sin(), angles.cos()], -1).to(self._device)
        return mlp[1](functional.silu(mlp[0](waves)))
