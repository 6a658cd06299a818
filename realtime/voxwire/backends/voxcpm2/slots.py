"""All state of all streams, allocated once, and the four batched passes over it.

A pass takes device tensors and writes only to this state. Its shapes depend on the batch size, the prefill width and
the window alone, and it never reads a value on the host, so each can be captured as a CUDA graph.
"""

import torch
from torch import Tensor

from voxwire.backends.voxcpm2.kernels import Place
from voxwire.backends.voxcpm2.networks import Networks


class Slots:
    def __init__(self, networks: Networks, count: int, positions: int) -> None:
        self.networks, self.count, self.positions = networks, count, positions
        self.scratch = count  # one more slot, for the rows that pad a batch
        shape, device, rows = networks.architecture, networks.device, count + 1
        self._caches = [lm.new_cache(rows, positions) for lm in (networks.base_lm, networks.residual_lm)]
        self._vae_state = networks.vae_decoder.new_state(rows)
        self.previous, self._patch, self._slope = (
            torch.zeros(rows, shape.patch_size, shape.feat_dim, device=device) for _ in range(3)
        )
        self._intent = torch.zeros(rows, 2, shape.dit_config.hidden_dim, device=device, dtype=networks.dtype)
        self._stop, self._guidance = (torch.zeros(rows, device=device) for _ in range(2))
        self._solver_row = torch.zeros(rows, device=device, dtype=torch.long)
        # By row of the batch, not by slot: samples and then the stop flag, so that one copy fetches both.
        self.made = torch.zeros(rows, shape.patch_samples_out + 1, device=device)

    def prefill(
        self, slots: Tensor, start: Tensor, last: Tensor, tokens: Tensor, is_audio: Tensor, audio: Tensor, window: int
    ) -> None:
        """tokens and is_audio [streams, time], read from position `start` on; audio [streams, time, width].

        Past index `last` a row is padding. What that writes to the cache is overwritten before anything attends to it.
        """
        networks, is_audio = self.networks, is_audio[:, :, None]
        place = Place(slots, start[:, None] + torch.arange(tokens.shape[1], device=slots.device), window)
        heard = torch.where(is_audio, audio, networks.token_embeddings[tokens])
        base = networks.base_lm.causal(heard, self._caches[0], place)
        base = torch.where(is_audio, networks.quantize(base), base)
        residual = self._residual(base, audio, place)
        rows = torch.arange(tokens.shape[0], device=slots.device)
        self._conclude(base[rows, last], residual[rows, last], slots)

    def advance(self, slots: Tensor, position: Tensor, window: int) -> None:
        """The language models hear each slot's latest patch."""
        networks, place = self.networks, Place(slots, position[:, None], window)
        audio = networks.embed_patches(self.previous[slots])[:, None]
        base = networks.quantize(networks.base_lm.causal(audio, self._caches[0], place))
        self._conclude(base[:, 0], self._residual(base, audio, place)[:, 0], slots)

    def solve(self, slots: Tensor) -> None:
        """One evaluation of LocDiT, on the patch that `begin_patch` began."""
        solver, row = self.networks.solver, self._solver_row[slots]
        known = self.previous[slots], self._intent[slots], self._guidance[slots]
        self._patch[slots], self._slope[slots] = solver.evaluate(row, self._patch[slots], self._slope[slots], *known)
        self._solver_row[slots] = (row + 1) % solver.rows  # The scratch slot is never begun.

    def decode(self, slots: Tensor) -> None:
        patch = self._patch[slots]
        audio, vae_state = self.networks.vae_decoder(patch, self._vae_state[slots])
        self.made[: len(slots)] = torch.cat([audio[:, :, 0], self._stop[slots, None]], 1)
        # Stored last, so that a patch that fails can be made again.
        self._vae_state[slots], self.previous[slots] = vae_state, patch

    def begin_patch(self, slots: Tensor, noise: Tensor, guidance: Tensor, solver_row: int) -> None:
        self._patch[slots], self._guidance[slots] = noise, guidance
        self._slope.index_fill_(0, slots, 0)
        self._solver_row.index_fill_(0, slots, solver_row)

    def continue_from(self, slot: int, patch: Tensor, vae_state: Tensor) -> None:
        self.previous[slot], self._vae_state[slot] = patch, vae_state

    def copy_prefix(self, slot: int, positions: int) -> list[Tensor]:
        return [cache[:, :, slot, :, :positions].clone() for cache in self._caches]

    def restore_prefix(self, slot: int, prefix: list[Tensor]) -> None:
        for cache, saved in zip(self._caches, prefix, strict=True):
            cache[:, :, slot, :, : saved.shape[3]] = saved

    def clear(self, slot: int, positions: int) -> None:
        """A mask is not enough: a NaN left in the cache would pass through a weight of zero."""
        for cache in self._caches:
            cache[:, :, slot, :, :positions].zero_()
        self.previous[slot].zero_()
        self._vae_state[slot].zero_()

    def views(self, slot: int) -> list[Tensor]:
        """Everything that a slot holds."""
        states = self._vae_state, self.previous, self._patch, self._slope, self._intent, self._stop, self._guidance
        return [cache[:, :, slot] for cache in self._caches] + [x[slot] for x in (*states, self._solver_row, self.made)]

    def _residual(self, base: Tensor, audio: Tensor, place: Place) -> Tensor:
        return self.networks.residual_lm.causal(
            self.networks.fuse(torch.cat([base, audio], -1)), self._caches[1], place
        )

    def _conclude(self, base: Tensor, residual: Tensor, slots: Tensor) -> None:
        logits = self.networks.stop_logits(base)
        self._intent[slots] = self.networks.intent(base, residual)
        self._stop[slots] = (logits[:, 1] > logits[:, 0]).float()
