"""A checkpoint's `config.json`. A variant that this runtime does not compute is refused, not approximated."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from voxwire.base.errors import SetupError


@dataclass(frozen=True)
class RopeScaling:
    long_factor: list[float]
    short_factor: list[float]
    original_max_position_embeddings: int


@dataclass(frozen=True)
class LanguageModel:
    hidden_size: int
    intermediate_size: int
    max_position_embeddings: int
    num_attention_heads: int
    num_hidden_layers: int
    num_key_value_heads: int
    kv_channels: int
    rms_norm_eps: float
    rope_theta: float
    rope_scaling: RopeScaling
    vocab_size: int
    use_mup: Literal[False]


@dataclass(frozen=True)
class Stack:
    hidden_dim: int
    ffn_dim: int
    num_heads: int
    num_layers: int
    kv_channels: int
    dit_mean_mode: Literal[False] = False


@dataclass(frozen=True)
class Vae:
    encoder_dim: int
    encoder_rates: list[int]
    latent_dim: int
    decoder_dim: int
    decoder_rates: list[int]
    sr_bin_boundaries: list[int]
    sample_rate: int
    out_sample_rate: int
    depthwise: Literal[True] = True
    use_noise_block: Literal[False] = False
    cond_type: Literal["scale_bias", "scale_bias_init"] = "scale_bias"
    cond_out_layer: Literal[False] = False


@dataclass(frozen=True)
class Architecture:
    architecture: Literal["voxcpm2"]
    lm_config: LanguageModel
    encoder_config: Stack
    dit_config: Stack
    audio_vae_config: Vae
    patch_size: int
    feat_dim: int
    scalar_quantization_latent_dim: int
    scalar_quantization_scale: int
    residual_lm_num_layers: int
    residual_lm_no_rope: bool
    dtype: str

    @property
    def patch_samples_in(self) -> int:
        return self.patch_size * math.prod(self.audio_vae_config.encoder_rates)

    @property
    def patch_samples_out(self) -> int:
        return self.patch_size * math.prod(self.audio_vae_config.decoder_rates)

    def lm_stack(self, layers: int) -> Stack:
        lm = self.lm_config
        return Stack(
            hidden_dim=lm.hidden_size,
            ffn_dim=lm.intermediate_size,
            num_heads=lm.num_attention_heads,
            num_layers=layers,
            kv_channels=lm.kv_channels,
        )


def read_architecture(folder: Path) -> Architecture:
    # Not above: the model alone runs without pydantic.
    from pydantic import TypeAdapter, ValidationError

    from voxwire.base.validation import explain

    file = folder / "config.json"
    try:
        return TypeAdapter(Architecture).validate_json(file.read_bytes())
    except ValidationError as error:
        raise SetupError(f"{file} is not a VoxCPM2 that voxwire can run: {explain(error, Architecture)}") from error
