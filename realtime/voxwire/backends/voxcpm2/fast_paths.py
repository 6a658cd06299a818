"""Switches each fast path on once it has agreed with the plain one, on this device. One that fails is reported."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from voxwire.audio.pcm import agreement_db
from voxwire.backends.voxcpm2 import kernels
from voxwire.backends.voxcpm2.link import Link
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.passes import Bucket, Capture, EagerPasses, Passes, Recorded, ReplayedPasses
from voxwire.backends.voxcpm2.slots import Slots
from voxwire.backends.voxcpm2.toolchain import missing_for_triton
from voxwire.base.model_settings import FusionName

_log = logging.getLogger(__name__)

# For one operation, bfloat16 gives about 45 dB, TF32 about 65, and a fault about 0.
_MIN_KERNEL_DB, _MIN_FLOAT32_KERNEL_DB, _MIN_GRAPH_DB = 30.0, 50.0, 20.0
_COMPILED_VARIANTS = 64
_FUSED = "fused "
# The part of each plain operation that `torch.compile` takes.
_COMPILED_PARTS = {
    "gate": "gate",
    "rotate_and_store": "rotate",
    "attend_short": "rotate",
    "depthwise": "snake",
    "windows": "snake",
}


@dataclass
class FastPaths:
    active: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> list[str]:
        """The active paths, short enough for the start-up line."""
        others = [name for name in self.active if not name.startswith(_FUSED)]
        fused = len(self.active) - len(others)
        return [f"{fused} fused kernel{'s' * (fused > 1)}", *others] if fused else others

    def fuse(self, networks: Networks, names: Iterable[FusionName]) -> None:
        for name in names:
            try:
                _fuse(networks, name)
            except Exception as error:
                if missing := missing_for_triton():  # Then the other kernels would fail too.
                    self._warn("Fused kernels", "the model runs its plain operations, which are slower", missing, error)
                    return
                self._warn(_FUSED + name, "its plain operations run, which are slower", _cause(error), error)
            else:
                self.active.append(_FUSED + name)

    def compile(self, networks: Networks) -> None:
        """Compiles parts of the operations that are not fused."""
        used = networks.kernels
        plain = {name: part for name, part in _COMPILED_PARTS.items() if getattr(used, name) is getattr(kernels, name)}
        if not plain:
            _log.info("voxcpm2.compile has nothing to do: fused kernels already do all that it would compile")
            return
        with self._trying("torch.compile", "the small operations run one by one"):
            torch._dynamo.config.recompile_limit = _COMPILED_VARIANTS
            sample = _sampler(networks)
            samples = {
                "rotate": (sample(3, 5, 7, 16), sample(2, 5, 1, 16).float()),
                "gate": (sample(3, 5, 32),),
                "snake": (sample(3, 5, 16).float(), sample(16).float(), sample(16).float()),
            }
            compiled = {}
            for part in dict.fromkeys(plain.values()):
                compiled[part] = torch.compile(getattr(kernels, part), dynamic=True, fullgraph=True)
                _require(getattr(kernels, part)(*samples[part]), compiled[part](*samples[part]))
            for name, part in plain.items():
                whole = compiled[part] if part == name else partial(getattr(kernels, name), **{part: compiled[part]})
                setattr(used, name, whole)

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
            self._warn(name, consequence, _cause(error), error)
        else:
            self.active.append(name)

    def _warn(self, name: str, consequence: str, cause: str, error: Exception) -> None:
        self.warnings.append(f"{name} FAILED, so {consequence}. {cause}")
        _log.error("%s", self.warnings[-1], exc_info=error)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def _fuse(networks: Networks, name: FusionName) -> None:
    from voxwire.backends.voxcpm2.fusions import FUSIONS, Sampler, outcomes  # Not above: it needs Triton.

    new_sampler = partial(Sampler, networks.architecture, networks.device, networks.dtype)
    for expected, actual in outcomes(FUSIONS[name], new_sampler):
        _require(expected, actual, _MIN_FLOAT32_KERNEL_DB if expected.dtype == torch.float32 else _MIN_KERNEL_DB)
    FUSIONS[name].switch_on(networks.kernels)


def _check_graph(slots: Slots, bucket: Bucket, recorded: Recorded) -> None:
    """The first and last rows get a state and inputs that the recording never saw. Both paths must change it alike."""
    rows, sample = sorted({0, bucket.rows - 1}), _sampler(slots.networks)
    for row, slot in zip(rows, reversed(rows), strict=True):
        for index, buffer in enumerate(recorded.inputs.tensors):
            if buffer.is_floating_point():
                buffer[row] = sample(*buffer.shape[1:])
            elif index == 0:
                buffer[row] = slot
            else:
                # Whatever the input means, a number below 16 and below the width is a valid one.
                buffer[row].random_(2 if buffer.dtype == torch.bool else min(16, max(2, bucket.width)))
    # Rows that pad a batch race for the scratch slot, so it is compared only where it holds the result.
    checked_slots = [slots.scratch] if bucket.name == "prime" else rows
    views = [*(view for slot in checked_slots for view in slots.views(slot)), *slots.working_views(rows)]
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
