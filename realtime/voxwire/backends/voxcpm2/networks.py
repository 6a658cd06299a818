"""Every network of a checkpoint. They hold weights only: no stream's state lives here."""

import hashlib
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional

from voxwire.backends.voxcpm2.architecture import Architecture
from voxwire.backends.voxcpm2.checkpoint import Weights
from voxwire.backends.voxcpm2.dit import LocDiT
from voxwire.backends.voxcpm2.kernels import Kernels
from voxwire.backends.voxcpm2.linear import linear, load_linear
from voxwire.backends.voxcpm2.solver import Solver
from voxwire.backends.voxcpm2.transformer import Transformer
from voxwire.backends.voxcpm2.vae import Decoder, VaeEncoder
from voxwire.base.model_settings import Preset

_FINGERPRINT_TOKENS = 128
_MAX_POSITIONS = 8192 + 512  # the largest context, and a prefill piece's padding


class Networks:
    def __init__(self, architecture: Architecture, weights: Weights, vae: Weights, presets: Collection[Preset]) -> None:
        self.architecture, self.device, self.dtype = architecture, weights.device, weights.dtype
        self.kernels = kernels = Kernels()
        self.vae_encoder = VaeEncoder(vae, architecture.audio_vae_config, kernels)
        self.vae_decoder = Decoder(vae, architecture.audio_vae_config, kernels)
        vae.finish(unused_prefixes=("encoder.fc_logvar.", "decoder.sr_bin_boundaries"))

        lm, encoder = architecture.lm_config, architecture.encoder_config
        width, codes = lm.hidden_size, architecture.scalar_quantization_latent_dim
        self.token_embeddings = weights.take("base_lm.embed_tokens.weight", lm.vocab_size, width)
        base = architecture.lm_stack(lm.num_hidden_layers)
        self.base_lm = Transformer(weights, "base_lm", base, lm, _MAX_POSITIONS, kernels)
        residual = architecture.lm_stack(architecture.residual_lm_num_layers)
        rope_positions = 0 if architecture.residual_lm_no_rope else _MAX_POSITIONS
        self.residual_lm = Transformer(weights, "residual_lm", residual, lm, rope_positions, kernels)
        self.fuse = load_linear(weights, "fusion_concat_proj", width, 2 * width)
        self.solver = Solver(LocDiT(weights, architecture, kernels, is_int8="int8" in presets), kernels, presets)

        self._summary_token = weights.take("feat_encoder.special_token", 1, 1, 1, encoder.hidden_dim)[0]
        self._embed_latents = load_linear(weights, "feat_encoder.in_proj", encoder.hidden_dim, architecture.feat_dim)
        self._loc_enc = Transformer(weights, "feat_encoder.encoder", encoder, lm, architecture.patch_size + 1, kernels)
        self._summary_to_lm = load_linear(weights, "enc_to_lm_proj", width, encoder.hidden_dim)
        self._to_codes = load_linear(weights, "fsq_layer.in_proj", codes, width)
        self._from_codes = load_linear(weights, "fsq_layer.out_proj", width, codes)
        self._base_to_dit = load_linear(weights, "lm_to_dit_proj", architecture.dit_config.hidden_dim, width)
        self._residual_to_dit = load_linear(weights, "res_to_dit_proj", architecture.dit_config.hidden_dim, width)
        self._stop_hidden = load_linear(weights, "stop_proj", width, width)
        self._stop_out = linear(weights.take("stop_head.weight", 2, width))
        weights.finish()

    def fingerprint(self) -> str:
        sample = torch.cat([self._summary_token.flatten(), self.token_embeddings[:_FINGERPRINT_TOKENS].flatten()])
        return hashlib.sha256(sample.bfloat16().float().cpu().numpy().tobytes()).hexdigest()[:16]

    def embed_patches(self, patches: Tensor) -> Tensor:
        """LocEnc: [patches, patch size, features] to [patches, width]."""
        summary = self._summary_token.expand(patches.shape[0], 1, -1)
        tokens = torch.cat([summary, self._embed_latents(patches.to(self.dtype))], 1)
        return self._summary_to_lm(self._loc_enc.local(tokens, slice(0, 1))[:, 0])

    def quantize(self, hidden: Tensor) -> Tensor:
        levels = self.architecture.scalar_quantization_scale
        return self._from_codes((self._to_codes(hidden).tanh() * levels).round() / levels)

    def intent(self, base: Tensor, residual: Tensor) -> Tensor:
        """What the language models tell LocDiT: [streams, 2, its width]."""
        return torch.stack([self._base_to_dit(base), self._residual_to_dit(residual)], 1)

    def stop_logits(self, base: Tensor) -> Tensor:
        return self._stop_out(functional.silu(self._stop_hidden(base)))
