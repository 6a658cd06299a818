"""VoxCPM2 with random weights, made in memory. It has the real arithmetic and cost, and says nothing."""

import json
import math
import zlib
from dataclasses import fields, is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from voxwire.backends.voxcpm2.architecture import Architecture
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.base.model_settings import VoxCPM2Config

Size = Literal["tiny", "shallow", "full"]  # `shallow` has the published widths, and two layers in each stack

_FIRST_WORD_TOKEN, _WORD_TOKENS = 128, 1024


def config_json(size: Size) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(files("voxwire.tools.bench").joinpath("voxcpm2_config.json").read_bytes())
    lm, stacks = config["lm_config"], [config["encoder_config"], config["dit_config"]]
    if size != "full":
        lm.update(num_hidden_layers=3 if size == "tiny" else 2, vocab_size=2048)
        config.update(residual_lm_num_layers=2, dtype="float32")
        for stack in stacks:
            stack.update(num_layers=2)
    if size == "tiny":
        lm.update(hidden_size=96, intermediate_size=160, num_attention_heads=4, kv_channels=16)
        for key in ("long_factor", "short_factor"):
            lm["rope_scaling"][key] = lm["rope_scaling"][key][::8]
        for stack in stacks:
            stack.update(hidden_dim=48, ffn_dim=80, num_heads=4, kv_channels=16)
        config["audio_vae_config"].update(encoder_dim=2, decoder_dim=32, decoder_rates=[2, 5, 12, 16])
        config.update(scalar_quantization_latent_dim=24)
    return config


def random_networks(
    size: Size, device: torch.device, dtype: torch.dtype, config: VoxCPM2Config, drawn_on: torch.device | str = "cpu"
) -> Networks:
    """Weights that are drawn on the CPU are the same on every device. A GPU draws others, in far less time."""
    weights, vae = _RandomWeights(device, dtype, drawn_on), _RandomWeights(device, torch.float32, drawn_on)
    return Networks(_built(Architecture, config_json(size)), weights, vae, config.presets)


def tokenize(text: str) -> list[int]:
    return [_FIRST_WORD_TOKEN + zlib.crc32(word.encode()) % _WORD_TOKENS for word in text.split()]


class _RandomWeights(Weights):
    """Signals keep their scale from layer to layer, so that a fault anywhere is heard."""

    def __init__(self, device: torch.device, dtype: torch.dtype, drawn_on: torch.device | str) -> None:
        super().__init__(Path(), (), lambda _: torch.empty(0), device, dtype)
        self._generator = torch.Generator(drawn_on)

    def take(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        if self.device.type == "meta" or name == "stop_head.weight":  # It never stops by itself.
            return torch.zeros(shape, device=self.device, dtype=dtype or self.dtype)
        self._generator.manual_seed(zlib.crc32(name.encode()))
        values = torch.randn(shape, generator=self._generator, device=self._generator.device)
        if name.endswith(("norm.weight", "alpha", "scale_embed.weight")):
            values = 1 + 0.1 * values
        elif name.endswith("weight_g"):
            values = 0.7 + 0.05 * values
        elif name.endswith(("bias", "bias_embed.weight")):
            values *= 0.01
        elif "embed_tokens" not in name:
            values /= math.sqrt(shape[-1])
        return values.bfloat16().to(self.device, dtype or self.dtype)


def _built(kind: Any, values: Any) -> Any:
    if not is_dataclass(kind) or not isinstance(kind, type):
        return values
    return kind(**{f.name: _built(f.type, values[f.name]) for f in fields(kind) if f.name in values})
