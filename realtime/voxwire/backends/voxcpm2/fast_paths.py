"""Switches each fast path on once it has agreed with the plain one, on this device. One that fails is reported."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from voxwire.audio.pcm import agreement_db
from voxwire.backends.voxcpm2 import kernels
from voxwire.backends.voxcpm2.link import Link
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.passes import Bucket, Capture, EagerPasses, Passes, Recorded, ReplayedPasses
from voxwire.backends.voxcpm2.slots import Slots

_log = logging.getLogger(__name__)

# bfloat16 gives about 45 dB for one operation, and a fault about 0.
_MIN_KERNEL_DB, _MIN_GRAPH_DB = 30.0, 20.0
_COMPILED_VARIANTS = 64


@dataclass
class FastPaths:
    active: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def fuse_attention(self, networks: Networks) -> None:
        with self._trying("fused attention", "attention copies the cache, and in a graph all of it"):
            from voxwire.backends.voxcpm2.fused_attention import attend_cached

            lm, sample = networks.architecture.lm_config, _sampler(networks)
            keys, values = sample(2, 3, lm.num_key_value_heads, 200, lm.kv_channels)
            slots, start = torch.tensor([[2, 0], [3, 150]], device=networks.device)
            for time in (1, 20):
                place = kernels.Place(slots, start[:, None] + torch.arange(time, device=networks.device), 200)
                q = sample(2, time, lm.num_attention_heads, lm.kv_channels)
                _require(kernels.attend_cached(q, keys, values, place), attend_cached(q, keys, values, place))
            networks.kernels.attend_cached = attend_cached

    def compile(self, networks: Networks) -> None:
        with self._trying("torch.compile", "the small operations run one by one"):
            torch._dynamo.config.recompile_limit = _COMPILED_VARIANTS
            sample = _sampler(networks)
            samples = {
                "rotate": (sample(3, 5, 7, 16), sample(2, 5, 1, 16).float()),
                "gate": (sample(3, 5, 32),),
                "snake": (sample(3, 5, 16).float(), sample(16).float(), sample(16).float()),
            }
            compiled = {name: torch.compile(getattr(kernels, name), dynamic=True, fullgraph=True) for name in samples}
            for name, inputs in samples.items():
                _require(getattr(kernels, name)(*inputs), compiled[name](*inputs))
            for name, kernel in compiled.items():
                setattr(networks.kernels, name, kernel)

    def record(self, slots: Slots, link: Link, max_width: int, capture: Capture) -> Passes:
        with self._trying("CUDA graphs", "the model runs eagerly, which is several times slower"):
            replayed = ReplayedPasses(slots, link, max_width, capture)
            for bucket, recorded in replayed.recorded.items():
                _check_graph(slots, bucket, recorded)
            return replayed
        return EagerPasses(slots, link)

    @contextlib.contextmanager
    def _trying(self, name: str, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
            self.warnings.append(f"{name} FAILED, so {consequence}. {cause}")
            _log.error("%s", self.warnings[-1], exc_info=error)
        else:
            self.active.append(name)


def _check_graph(slots: Slots, bucket: Bucket, recorded: Recorded) -> None:
    """The first and last rows get a state and inputs that the recording never saw. Both paths must change it alike."""
    rows, sample = sorted({0, bucket.rows - 1}), _sampler(slots.networks)
    for row, slot in zip(rows, reversed(rows), strict=True):
        recorded.inputs[0][row] = slot
        for buffer in recorded.inputs[1:]:
            if buffer.is_floating_point():
                buffer[row] = sample(*buffer.shape[1:])
            else:
                # Whatever the input means, a number below 16 and below the width is a valid one.
                buffer[row].random_(2 if buffer.dtype == torch.bool else min(16, max(2, bucket.width)))
    views = [view for slot in rows for view in slots.views(slot)]
    before = [sample(*view.shape).to(view.dtype) if view.is_floating_point() else view.clone() for view in views]

    def state_after(run: Callable[[], None]) -> list[Tensor]:
        for view, value in zip(views, before, strict=True):
            view.copy_(value)
        run()
        return [view.clone() for view in views]

    try:
        for old, expected, actual in zip(
            before, state_after(recorded.eager), state_after(recorded.replay), strict=True
        ):
            changed = (expected != old) | (actual != old)
            _require(
                expected[changed], actual[changed], _MIN_GRAPH_DB, f"{bucket.name} of {bucket.rows}×{bucket.width}"
            )
    finally:
        for view in views:
            view.zero_()


def _sampler(networks: Networks) -> Callable[..., Tensor]:
    return lambda *shape: torch.randn(shape, device=networks.device, dtype=networks.dtype)


def _require(expected: Tensor, actual: Tensor, min_db: float = _MIN_KERNEL_DB, what: str = "it") -> None:
    measured_db = agreement_db(expected.float().cpu().numpy(), actual.float().cpu().numpy())
    if not measured_db >= min_db:
        raise ValueError(f"{what} matches the plain path to {measured_db:.0f} dB, not {min_db:.0f}")
