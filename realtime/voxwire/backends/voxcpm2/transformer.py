"""The one transformer that both language models, LocEnc and LocDiT are made of."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.architecture import LanguageModel, Stack
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.kernels import Kernels, Place, attend
from voxwire.backends.voxcpm2.linear import Linear, linear

_ALL = slice(None)


class _Layer:
    def __init__(
        self, weights: Weights, name: str, stack: Stack, kv_heads: int, pack: Callable[[Tensor], Linear]
    ) -> None:
        width, queries, keys = stack.hidden_dim, stack.num_heads * stack.kv_channels, kv_heads * stack.kv_channels

        def fused(part: str, inputs: int, **outputs: int) -> Linear:
            matrices = [weights.take(f"{name}.{part}.{key}_proj.weight", rows, inputs) for key, rows in outputs.items()]
            return pack(torch.cat(matrices))

        self.attention_norm = weights.take(f"{name}.input_layernorm.weight", width)
        self.qkv = fused("self_attn", width, q=queries, k=keys, v=keys)
        self.attention_out = fused("self_attn", queries, o=width)
        self.mlp_norm = weights.take(f"{name}.post_attention_layernorm.weight", width)
        self.gate_up = fused("mlp", width, gate=stack.ffn_dim, up=stack.ffn_dim)
        self.down = fused("mlp", stack.ffn_dim, down=width)


class Transformer:
    def __init__(
        self,
        weights: Weights,
        name: str,
        stack: Stack,
        lm: LanguageModel,
        rope_positions: int,
        kernels: Kernels,
        pack: Callable[[Tensor], Linear] = linear,
    ) -> None:
        """With `rope_positions` zero, positions are not encoded."""
        self._heads, self._kv_heads, self._head_dim = stack.num_heads, lm.num_key_value_heads, stack.kv_channels
        self._eps, self._kernels = lm.rms_norm_eps, kernels
        self._layers = [
            _Layer(weights, f"{name}.layers.{i}", stack, self._kv_heads, pack) for i in range(stack.num_layers)
        ]
        self._final_norm = weights.take(f"{name}.norm.weight", stack.hidden_dim)
        self._rope = _rope_table(lm, self._head_dim, rope_positions).to(weights.device) if rope_positions else None

    def new_cache(self, slots: int, positions: int) -> Tensor:
        # [layers, keys and values, slots, kv heads, positions, dim]
        return self._final_norm.new_zeros(len(self._layers), 2, slots, self._kv_heads, positions, self._head_dim)

    def local(self, x: Tensor, wanted: slice) -> Tensor:
        """Every token of x [streams, time, width] sees every other. Only the `wanted` ones are finished."""
        for layer in self._layers:
            q, k, v = self._project(layer, x, self._rope)
            kept = wanted if layer is self._layers[-1] else _ALL
            x = self._mix(layer, x[:, kept], attend(q[:, kept], k.transpose(1, 2), v.transpose(1, 2)))
        return self._norm(x, self._final_norm)

    def causal(self, x: Tensor, cache: Tensor, place: Place) -> Tensor:
        """Writes x [streams, time, width] to the cache; each token sees its slot up to its own position."""
        rope = None if self._rope is None else self._rope[:, place.positions]
        for layer, (keys, values) in zip(self._layers, cache, strict=True):
            q, k, v = self._project(layer, x, rope)
            keys[place.slots[:, None], :, place.positions] = k
            values[place.slots[:, None], :, place.positions] = v
            x = self._mix(layer, x, self._kernels.attend_cached(q, keys, values, place))
        return self._norm(x, self._final_norm)

    def _project(self, layer: _Layer, x: Tensor, rope: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        qkv = layer.qkv(self._norm(x, layer.attention_norm)).view(*x.shape[:2], -1, self._head_dim)
        qk, v = qkv[:, :, : -self._kv_heads], qkv[:, :, -self._kv_heads :]
        if rope is not None:
            qk = self._kernels.rotate(qk, rope)
        return qk[:, :, : self._heads], qk[:, :, self._heads :], v

    def _mix(self, layer: _Layer, x: Tensor, attended: Tensor) -> Tensor:
        x = x + layer.attention_out(attended)
        return x + layer.down(self._kernels.gate(layer.gate_up(self._norm(x, layer.mlp_norm))))

    def _norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, self._eps)


def _rope_table(lm: LanguageModel, head_dim: int, positions: int) -> Tensor:
    """[cosine and sine, positions, 1, dim]. The sine carries the rotation's sign, so that rotating is a roll."""
    scaling, trained = lm.rope_scaling, lm.rope_scaling.original_max_position_embeddings
    stretch = torch.tensor(scaling.long_factor if lm.max_position_embeddings > trained else scaling.short_factor)
    frequencies = 1 / lm.rope_theta ** (torch.arange(0, head_dim, 2) / head_dim)
    angles = torch.arange(positions)[:, None] / stretch * frequencies
    cos, sin = angles.cos(), angles.sin()
    gain = math.sqrt(1 + math.log(lm.max_position_embeddings / trained, trained))
    return gain * torch.stack([torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)])[:, :, None]
