"""The one transformer that both language models, LocEnc and LocDiT are made of."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from voxwire.backends.voxcpm2.architecture import LanguageModel, Stack
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.kernels import Kernels, Place, rope_of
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
        self._kv_heads, self._head_dim = lm.num_key_value_heads, stack.kv_channels
        self._eps, self._kernels = lm.rms_norm_eps, kernels
        self._layers = [
            _Layer(weights, f"{name}.layers.{i}", stack, self._kv_heads, pack) for i in range(stack.num_layers)
        ]
        self._final_norm = weights.take(f"{name}.norm.weight", stack.hidden_dim)
        self._rope = _rope_table(lm, self._head_dim, rope_positions).to(weights.device) if rope_positions else None

    def new_cache(self, slots: int, positions: int) -> Tensor:
        """[slots, layers, keys and values, kv heads, positions, dim]. A slot is in one piece, and so quick to copy."""
        return self._final_norm.new_zeros(slots, len(self._layers), 2, self._kv_heads, positions, self._head_dim)

    def local(self, x: Tensor, wanted: slice) -> Tensor:
        """Every token of x [streams, time, width] sees every other. Only the `wanted` ones are finished."""
        assert self._rope is not None
        branch = None
        for layer in self._layers:
            x, qkv = self._project(layer, x, branch)
            kept = wanted if layer is self._layers[-1] else _ALL
            x, branch = self._mix(layer, x[:, kept], self._kernels.attend_short(qkv, self._rope, self._kv_heads, kept))
        return self._kernels.add_norm(x, branch, self._final_norm, self._eps)[1]

    def causal(self, x: Tensor, cache: Tensor, place: Place) -> Tensor:
        """Writes x [streams, time, width] to the cache; each token sees its slot up to its own position."""
        rope, branch = None if self._rope is None else self._rope[:, place.positions], None
        for layer, (keys, values) in zip(self._layers, cache.movedim(0, 2), strict=True):
            x, qkv = self._project(layer, x, branch)
            q = self._kernels.rotate_and_store(qkv, rope, keys, values, place)
            x, branch = self._mix(layer, x, self._kernels.attend_cached(q, keys, values, place))
        return self._kernels.add_norm(x, branch, self._final_norm, self._eps)[1]

    def _project(self, layer: _Layer, x: Tensor, branch: Tensor | None) -> tuple[Tensor, Tensor]:
        """Returns x with the last layer's branch added, and its queries, keys and values."""
        x, normed = self._kernels.add_norm(x, branch, layer.attention_norm, self._eps)
        return x, layer.qkv(normed).view(*x.shape[:2], -1, self._head_dim)

    def _mix(self, layer: _Layer, x: Tensor, attended: Tensor) -> tuple[Tensor, Tensor]:
        """Returns x with the attention added, and the branch that the MLP makes of it."""
        x, normed = self._kernels.add_norm(x, layer.attention_out(attended), layer.mlp_norm, self._eps)
        return x, layer.down(self._kernels.gate(layer.gate_up(normed)))


def _rope_table(lm: LanguageModel, head_dim: int, positions: int) -> Tensor:
    """[cosine and sine, positions, 1, dim]."""
    scaling, trained = lm.rope_scaling, lm.rope_scaling.original_max_position_embeddings
    stretch = torch.tensor(scaling.long_factor if lm.max_position_embeddings > trained else scaling.short_factor)
    frequencies = 1 / lm.rope_theta ** (torch.arange(0, head_dim, 2) / head_dim)
    angles = torch.arange(positions)[:, None] / stretch * frequencies
    gain = math.sqrt(1 + math.log(lm.max_position_embeddings / trained, trained))
    return gain * rope_of(angles)
