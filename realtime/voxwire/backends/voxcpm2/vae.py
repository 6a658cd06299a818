"""The causal audio VAE, run piece by piece. Each convolution carries its past, so pieces join exactly.

Activations are [streams, time, channels]: then all but the depthwise convolutions are matrix products.
"""

import bisect
from collections.abc import Callable

import torch
from torch import Tensor

from voxwire.backends.voxcpm2.architecture import Vae
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.kernels import DEPTHWISE_TAPS, ConvHistory, Depthwise, Framing, Kernels, Snake
from voxwire.backends.voxcpm2.linear import Linear, linear

_OUTER_TAPS = 7  # of the convolutions that meet the samples
_DILATIONS = (1, 3, 9)
_HISTORY_ALIGNMENT = 16  # lets a fused kernel use wide loads

# Takes x, a residual branch that is yet to be added to it, and the layer's history. Returns the next x and branch.
_Layer = Callable[[Tensor, Tensor | None, ConvHistory], tuple[Tensor, Tensor | None]]


class _Network:
    def __init__(self, weights: Weights, kernels: Kernels) -> None:
        self._weights, self._kernels = weights, kernels
        self._layers: list[tuple[_Layer, slice]] = []  # each with its share of the state
        self._state_size = 0

    def new_state(self, streams: int) -> Tensor:
        return torch.zeros(streams, self._state_size, device=self._weights.device)

    def __call__(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the state for the next piece."""
        branch, next_state = None, self.new_state(len(state))
        for layer, share in self._layers:
            x, branch = layer(x, branch, ConvHistory(state[:, share], next_state[:, share]))
        return x, next_state

    def _add(self, layer: _Layer, history_size: int) -> None:
        self._layers.append((layer, slice(self._state_size, self._state_size + history_size)))
        self._state_size += history_size + -history_size % _HISTORY_ALIGNMENT

    def _add_windowed(self, framing: Framing, inputs: int, product: Linear, outputs: int) -> None:
        def windowed(x: Tensor, branch: Tensor | None, history: ConvHistory) -> tuple[Tensor, None]:
            return product(self._kernels.windows(x, branch, history, framing)).view(len(x), -1, outputs), None

        self._add(windowed, (framing.taps - framing.stride) * inputs)

    def _add_depthwise(self, layer: Depthwise, then: Callable[[Tensor], Tensor], is_residual: bool = False) -> None:
        def depthwise(x: Tensor, branch: Tensor | None, history: ConvHistory) -> tuple[Tensor, Tensor | None]:
            x, y = self._kernels.depthwise(x, branch, history, layer)
            return (x, then(y)) if is_residual else (then(y), None)

        self._add(depthwise, (DEPTHWISE_TAPS - 1) * layer.dilation * len(layer.bias))

    def _add_residuals(self, name: str, first_index: int, channels: int) -> None:
        for index, dilation in enumerate(_DILATIONS, first_index):
            block = f"{name}.{index}.block"
            snakes = self._snake(f"{block}.0", channels), self._snake(f"{block}.2", channels)
            layer = Depthwise(*self._depthwise_weights(f"{block}.1", channels), dilation, *snakes)
            self._add_depthwise(layer, self._product(f"{block}.3", channels, channels), is_residual=True)

    def _kernel(self, name: str, *shape: int) -> Tensor:
        """With its weight norm folded in."""
        direction = self._weights.take(f"{name}.weight_v", *shape)
        length = self._weights.take(f"{name}.weight_g", shape[0], 1, 1)
        return direction.mul_(length / torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True))

    def _snake(self, name: str, channels: int) -> Snake:
        alpha = self._weights.take(f"{name}.alpha", 1, channels, 1).flatten()
        return Snake(alpha, 1 / (alpha + 1e-9))

    def _product(self, name: str, outputs: int, inputs: int, taps: int = 1) -> Linear:
        kernel = self._kernel(name, outputs, inputs, taps)
        return linear(kernel.transpose(1, 2).flatten(1), self._weights.take(f"{name}.bias", outputs))

    def _depthwise_weights(self, name: str, channels: int) -> tuple[Tensor, Tensor]:
        taps = self._kernel(name, channels, 1, DEPTHWISE_TAPS)[:, 0].T.contiguous()
        return taps, self._weights.take(f"{name}.bias", channels)


class VaeEncoder(_Network):
    """Samples [streams, time, 1] to latents."""

    def __init__(self, weights: Weights, vae: Vae, kernels: Kernels) -> None:
        super().__init__(weights, kernels)
        channels = vae.encoder_dim
        self._add_conv("encoder.block.0", channels, 1, Framing(_OUTER_TAPS, 1))
        for index, stride in enumerate(vae.encoder_rates, 1):
            name = f"encoder.block.{index}.block"
            self._add_residuals(name, 0, channels)
            framing = Framing(2 * stride, stride, self._snake(f"{name}.3", channels))
            self._add_conv(f"{name}.4", 2 * channels, channels, framing)
            channels *= 2
        self._add_conv("encoder.fc_mu", vae.latent_dim, channels, Framing(3, 1))

    def _add_conv(self, name: str, outputs: int, inputs: int, framing: Framing) -> None:
        self._add_windowed(framing, inputs, self._product(name, outputs, inputs, framing.taps), outputs)


class Decoder(_Network):
    """Latents to samples [streams, time, 1]."""

    def __init__(self, weights: Weights, vae: Vae, kernels: Kernels) -> None:
        super().__init__(weights, kernels)
        channels, last = vae.decoder_dim, len(vae.decoder_rates) + 2
        first = Depthwise(*self._depthwise_weights("decoder.model.0", vae.latent_dim), 1)
        self._add_depthwise(first, self._product("decoder.model.1", channels, vae.latent_dim))
        for index, stride in enumerate(vae.decoder_rates, 2):
            name = f"decoder.model.{index}.block"
            condition = self._rate_condition(f"decoder.sr_cond_model.{index}", channels, vae)
            framing = Framing(2, 1, self._snake(f"{name}.0", channels), *condition)
            product = self._upsampling(f"{name}.1", channels // 2, channels, stride)
            self._add_windowed(framing, channels, product, channels // 2)
            channels //= 2
            self._add_residuals(name, 2, channels)
        self._add_output(f"decoder.model.{last + 1}", self._snake(f"decoder.model.{last}", channels))

    def _upsampling(self, name: str, outputs: int, inputs: int, stride: int) -> Linear:
        """A transposed convolution of 2 × stride taps: each step's outputs mix that step and the one before."""
        kernel = self._kernel(name, inputs, outputs, 2 * stride).unflatten(2, (2, stride)).flip(2)
        bias = self._weights.take(f"{name}.bias", outputs).repeat(stride)
        return linear(kernel.permute(3, 1, 2, 0).reshape(stride * outputs, 2 * inputs), bias)

    def _add_output(self, name: str, snake: Snake) -> None:
        """A convolution with one output is a depthwise one, summed over the channels. That needs no windows."""
        channels = len(snake.alpha)
        taps = self._kernel(name, 1, channels, _OUTER_TAPS)[0].T.contiguous()
        bias = self._weights.take(f"{name}.bias", 1).repeat(channels) / channels
        self._add_depthwise(Depthwise(taps, bias, 1, snake), lambda y: y.sum(2, keepdim=True).tanh_())

    def _rate_condition(self, name: str, channels: int, vae: Vae) -> tuple[Tensor, Tensor]:
        band = bisect.bisect_left(vae.sr_bin_boundaries, vae.out_sample_rate)
        scale, shift = (
            self._weights.take(f"{name}.{part}_embed.weight", len(vae.sr_bin_boundaries) + 1, channels)[band]
            for part in ("scale", "bias")
        )
        return scale, shift
