"""The one transformer that both language models, LocEnc and LocDiT are made of."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.architecture import LanguageModel, Stack
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.linear import Linear

_ALL = slice(None)


@dataclass(frozen=True)
class Place:
    """Where a batch's rows stand in the KV cache."""

    slots: Tensor  # [streams]
    positions: Tensor  # [streams, time]
    window: int  # how many positions attention reads: more than any of the above


class _Layer:
    def __init__(self, weights: Weights, name: str, stack: Stack, kv_heads: int) -> None:
        width, queries, keys = stack.hidden_dim, stack.num_heads * stack.kv_channels, kv_heads * stack.kv_channels

        def fused(part: str, inputs: int, **outputs: int) -> Linear:
            matrices = [weights.take(f"{name}.{part}.{key}_proj.weight", rows, inputs) for key, rows in outputs.items()]
            return Linear(torch.cat(matrices))

        self.attention_norm = weights.take(f"{name}.input_layernorm.weight", width)
        self.qkv = fused("self_attn", width, q=queries, k=keys, v=keys)
        self.attention_out = fused("self_attn", queries, o=width)
        self.mlp_norm = weights.take(f"{name}.post_attention_layernorm.weight", width)
        self.gate_up = fused("mlp", width, gate=stack.ffn_dim, up=stack.ffn_dim)
        self.down = fused("mlp", stack.ffn_dim, down=width)


class Transformer:
    def __init__(self, weights: Weights, name: str, stack: Stack, lm: LanguageModel, rope_positions: int) -> None:
        """With `rope_positions` zero, positions are not encoded."""
        self._heads, self._kv_heads, self._head_dim = stack.num_heads, lm.num_key_value_heads, stack.kv_channels
        self._eps = lm.rms_norm_eps
        self._layers = [_Layer(weights, f"{name}.layers.{i}", stack, self._kv_heads) for i in range(stack.num_layers)]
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
            x = self._mix(layer, x[:, kept], self._attend(q[:, kept], k.transpose(1, 2), v.transpose(1, 2), None))
        return self._norm(x, self._final_norm)

    def causal(self, x: Tensor, cache: Tensor, place: Place) -> Tensor:
        """Writes x [streams, time, width] to the cache; each token sees its slot up to its own position."""
        rope = None if self._rope is None else self._rope[:, place.positions]
        visible = torch.arange(place.window, device=x.device) <= place.positions[:, None, :, None, None]
        mask = visible.expand(-1, -1, -1, self._heads // self._kv_heads, -1).flatten(2, 3)
        for layer, (keys, values) in zip(self._layers, cache, strict=True):
            q, k, v = self._project(layer, x, rope)
            keys[place.slots[:, None], :, place.positions] = k
            values[place.slots[:, None], :, place.positions] = v
            k, v = (stored[:, :, : place.window].index_select(0, place.slots) for stored in (keys, values))
            x = self._mix(layer, x, self._attend(q, k, v, mask))
        return self._norm(x, self._final_norm)

    def _project(self, layer: _Layer, x: Tensor, rope: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        qkv = layer.qkv(self._norm(x, layer.attention_norm)).view(*x.shape[:2], -1, self._head_dim)
        qk, v = qkv[:, :, : -self._kv_heads], qkv[:, :, -self._kv_heads :]
        if rope is not None:
            qk = qk.float()
            qk = torch.addcmul(qk * rope[0], qk.roll(self._head_dim // 2, -1), rope[1]).to(x.dtype)
        return qk[:, :, : self._heads], qk[:, :, self._heads :], v

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        """Heads that share keys are laid along the query's time, so keys and values are read once, not repeated."""
        streams, time = q.shape[:2]
        q = q.reshape(streams, time, self._kv_heads, -1).transpose(1, 2)
        q = q.reshape(streams, self._kv_heads, -1, self._head_dim)
        mixed = functional.scaled_dot_product_attention(q, k.contiguous(), v.contiguous(), mask)
        return mixed.reshape(streams, self._kv_heads, time, -1).transpose(1, 2).reshape(streams, time, -1)

    def _mix(self, layer: _Layer, x: Tensor, attended: Tensor) -> Tensor:
        x = x + layer.attention_out(attended)
        gate, up = layer.gate_up(self._norm(x, layer.mlp_norm)).chunk(2, -1)
        return x + layer.down(functional.silu(gate).mul_(up))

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
