"""All state of all streams, allocated once, and the three batched passes over it.

The passes take and return device tensors, whose shapes depend only on the batch size, the prefill width and the
attention window. They never read a value on the host, so each can be captured as a CUDA graph.
"""

import torch
from torch import Tensor

from voxwire.backends.voxcpm2.dit import Schedule
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.transformer import Place


class Slots:
    def __init__(self, networks: Networks, count: int, positions: int) -> None:
        self._networks = networks
        shape, device = networks.architecture, networks.device
        self._caches = [lm.new_cache(count, positions) for lm in (networks.base_lm, networks.residual_lm)]
        self._vae_state = networks.vae_decoder.new_state(count)
        self._previous = torch.zeros(count, shape.patch_size, shape.feat_dim, device=device)
        self._intent = torch.zeros(count, 2, shape.dit_config.hidden_dim, device=device, dtype=networks.dtype)
        self._stop = torch.zeros(count, device=device)

    def prefill(self, tokens: Tensor, audio: Tensor, is_audio: Tensor, last: Tensor, place: Place) -> None:
        """tokens and is_audio [streams, time]; audio [streams, time, width], zero at text; last [streams]."""
        networks, is_audio = self._networks, is_audio[:, :, None]
        base = networks.base_lm.causal(
            torch.where(is_audio, audio, networks.token_embeddings[tokens]), self._caches[0], place
        )
        base = torch.where(is_audio, networks.quantize(base), base)
        residual = self._residual(base, audio, place)
        rows = torch.arange(tokens.shape[0], device=tokens.device)
        self._conclude(base[rows, last], residual[rows, last], place.slots)

    def advance(self, place: Place) -> None:
        """The language models hear each slot's latest patch."""
        networks = self._networks
        audio = networks.embed_patches(self._previous[place.slots])[:, None]
        base = networks.quantize(networks.base_lm.causal(audio, self._caches[0], place))
        self._conclude(base[:, 0], self._residual(base, audio, place)[:, 0], place.slots)

    def speak(self, slots: Tensor, noise: Tensor, guidance: Tensor, schedule: Schedule) -> Tensor:
        """Each slot's next patch: [streams, samples + 1], with its stop flag last, so that one copy fetches both."""
        patch = self._networks.dit.sample(noise, self._previous[slots], self._intent[slots], guidance, schedule)
        audio, vae_state = self._networks.vae_decoder(patch, self._vae_state[slots])
        result = torch.cat([audio[:, :, 0], self._stop[slots, None]], 1)
        # Stored last, so that a pass that fails can be run again.
        self._vae_state[slots], self._previous[slots] = vae_state, patch
        return result

    def continue_from(self, slot: int, patch: Tensor, vae_state: Tensor) -> None:
        self._previous[slot], self._vae_state[slot] = patch, vae_state

    def copy_prefix(self, slot: int, positions: int) -> list[Tensor]:
        return [cache[:, :, slot, :, :positions].clone() for cache in self._caches]

    def restore_prefix(self, slot: int, prefix: list[Tensor]) -> None:
        for cache, saved in zip(self._caches, prefix, strict=True):
            cache[:, :, slot, :, : saved.shape[3]] = saved

    def clear(self, slot: int, positions: int) -> None:
        """A mask is not enough: a NaN left in the cache would pass through a weight of zero."""
        for cache in self._caches:
            cache[:, :, slot, :, :positions] = 0
        self._previous[slot] = self._vae_state[slot] = 0

    def _residual(self, base: Tensor, audio: Tensor, place: Place) -> Tensor:
        return self._networks.residual_lm.causal(
            self._networks.fuse(torch.cat([base, audio], -1)), self._caches[1], place
        )

    def _conclude(self, base: Tensor, residual: Tensor, slots: Tensor) -> None:
        logits = self._networks.stop_logits(base)
        self._intent[slots] = self._networks.intent(base, residual)
        self._stop[slots] = (logits[:, 1] > logits[:, 0]).float()
