"""The causal audio VAE, run piece by piece. Each convolution carries its past, so pieces join exactly.

Activations are [streams, time, channels]: then all but the depthwise convolutions are matrix products.
"""

import bisect
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.architecture import Vae
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.kernels import Kernels
from voxwire.backends.voxcpm2.linear import linear

_TAPS = 7
_DILATIONS = (1, 3, 9)


class _Past:
    """Hands each layer in turn its share of a flat state [streams, size], and collects the next state."""

    def __init__(self, state: Tensor) -> None:
        self._state, self._offset = state, 0
        self.tails: list[Tensor] = []

    def before(self, x: Tensor, steps: int) -> Tensor:
        size = steps * x.shape[2]
        joined = torch.cat([self._state[:, self._offset : self._offset + size].unflatten(1, (steps, -1)), x], 1)
        self._offset += size
        self.tails.append(joined[:, -steps:].flatten(1).clone())
        return joined


_Layer = Callable[[Tensor, _Past], Tensor]


class _Network:
    def __init__(self, weights: Weights, kernels: Kernels) -> None:
        self._weights, self._kernels = weights, kernels
        self._layers: list[_Layer] = []
        self._state_size = 0

    def new_state(self, streams: int) -> Tensor:
        return torch.zeros(streams, self._state_size, device=self._weights.device)

    def __call__(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the state for the next piece."""
        past = _Past(state)
        for layer in self._layers:
            x = layer(x, past)
        return x, torch.cat(past.tails, 1)

    def _kernel(self, name: str, *shape: int) -> Tensor:
        """With its weight norm folded in."""
        direction = self._weights.take(f"{name}.weight_v", *shape)
        length = self._weights.take(f"{name}.weight_g", shape[0], 1, 1)
        return direction.mul_(length / torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True))

    def _snake(self, name: str, channels: int) -> _Layer:
        alpha = self._weights.take(f"{name}.alpha", 1, channels, 1).flatten()
        inverse = 1 / (alpha + 1e-9)
        return lambda x, _: self._kernels.snake(x, alpha, inverse)

    def _conv(self, name: str, outputs: int, inputs: int, taps: int, stride: int = 1) -> _Layer:
        kernel = self._kernel(name, outputs, inputs, taps)
        product = linear(kernel.transpose(1, 2).flatten(1), self._weights.take(f"{name}.bias", outputs))
        if taps == 1:
            return lambda x, _: product(x)
        self._state_size += (taps - stride) * inputs
        return lambda x, past: product(
            past.before(x, taps - stride).flatten(1).unfold(1, taps * inputs, stride * inputs)
        )

    def _upsample(self, name: str, outputs: int, inputs: int, stride: int) -> _Layer:
        """A transposed convolution of 2 × stride taps: each step's outputs mix that step and the one before."""
        kernel = self._kernel(name, inputs, outputs, 2 * stride).unflatten(2, (2, stride)).flip(2)
        bias = self._weights.take(f"{name}.bias", outputs).repeat(stride)
        product = linear(kernel.permute(3, 1, 2, 0).reshape(stride * outputs, 2 * inputs), bias)
        self._state_size += inputs

        def upsample(x: Tensor, past: _Past) -> Tensor:
            pairs = past.before(x, 1).flatten(1).unfold(1, 2 * inputs, inputs)
            return product(pairs).view(x.shape[0], -1, outputs)

        return upsample

    def _depthwise(self, name: str, channels: int, dilation: int) -> _Layer:
        kernel = self._kernel(name, channels, 1, _TAPS)[:, :, None]
        bias = self._weights.take(f"{name}.bias", channels)
        reach = (_TAPS - 1) * dilation
        self._state_size += reach * channels

        def depthwise(x: Tensor, past: _Past) -> Tensor:
            image = past.before(x, reach)[:, None].permute(0, 3, 1, 2)  # channels last, so nothing is copied
            return functional.conv2d(image, kernel, bias, dilation=(1, dilation), groups=channels)[:, :, 0].mT

        return depthwise

    def _residual(self, name: str, channels: int, dilation: int) -> _Layer:
        branch = [
            self._snake(f"{name}.block.0", channels),
            self._depthwise(f"{name}.block.1", channels, dilation),
            self._snake(f"{name}.block.2", channels),
            self._conv(f"{name}.block.3", channels, channels, 1),
        ]

        def residual(x: Tensor, past: _Past) -> Tensor:
            y = x
            for layer in branch:
                y = layer(y, past)
            return y.add_(x)

        return residual


class Encoder(_Network):
    """Samples [streams, time, 1] to latents."""

    def __init__(self, weights: Weights, vae: Vae, kernels: Kernels) -> None:
        super().__init__(weights, kernels)
        channels = vae.encoder_dim
        self._layers.append(self._conv("encoder.block.0", channels, 1, _TAPS))
        for index, stride in enumerate(vae.encoder_rates, 1):
            name = f"encoder.block.{index}.block"
            self._layers += [self._residual(f"{name}.{i}", channels, step) for i, step in enumerate(_DILATIONS)]
            self._layers.append(self._snake(f"{name}.3", channels))
            self._layers.append(self._conv(f"{name}.4", 2 * channels, channels, 2 * stride, stride))
            channels *= 2
        self._layers.append(self._conv("encoder.fc_mu", vae.latent_dim, channels, 3))


class Decoder(_Network):
    """Latents to samples [streams, time, 1]."""

    def __init__(self, weights: Weights, vae: Vae, kernels: Kernels) -> None:
        super().__init__(weights, kernels)
        channels, last = vae.decoder_dim, len(vae.decoder_rates) + 2
        self._layers.append(self._depthwise("decoder.model.0", vae.latent_dim, 1))
        self._layers.append(self._conv("decoder.model.1", channels, vae.latent_dim, 1))
        for index, stride in enumerate(vae.decoder_rates, 2):
            name = f"decoder.model.{index}.block"
            self._layers.append(self._rate_condition(f"decoder.sr_cond_model.{index}", channels, vae))
            self._layers.append(self._snake(f"{name}.0", channels))
            self._layers.append(self._upsample(f"{name}.1", channels // 2, channels, stride))
            channels //= 2
            self._layers += [self._residual(f"{name}.{i}", channels, step) for i, step in enumerate(_DILATIONS, 2)]
        self._layers.append(self._snake(f"decoder.model.{last}", channels))
        self._layers.append(self._conv(f"decoder.model.{last + 1}", 1, channels, _TAPS))
        self._layers.append(lambda x, _: x.tanh_())

    def _rate_condition(self, name: str, channels: int, vae: Vae) -> _Layer:
        band = bisect.bisect_left(vae.sr_bin_boundaries, vae.out_sample_rate)
        scale, bias = (
            self._weights.take(f"{name}.{part}_embed.weight", len(vae.sr_bin_boundaries) + 1, channels)[band]
            for part in ("scale", "bias")
        )
        return lambda x, _: torch.addcmul(bias, x, scale)
