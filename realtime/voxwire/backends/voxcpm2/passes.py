"""How a pass of `slots` is run: operation by operation, or padded to a bucket and replayed from a recording."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Protocol

import torch
from torch import Tensor

from voxwire.backends.voxcpm2.link import Link
from voxwire.backends.voxcpm2.slots import Slots

Name = Literal["prefill", "advance", "solve", "decode"]
Capture = Callable[[Callable[[], None]], Callable[[], None]]  # records a function, and gives one that replays it

MAX_PREFILL_ROWS, MAX_PATCH_ROWS = 8, 128
WINDOW_BUCKET = 64  # few shapes, so few kernels to compile
_PATCH_ROWS = (1, 2, 3, 4, 6, 8, 12, *range(16, MAX_PATCH_ROWS, 8))
_PREFILL_ROWS = (1, 2, 4)
_PREFILL_WIDTHS = (16, 32, 64, 128)


class Passes(Protocol):
    def run(self, name: Name, *inputs: Tensor, window: int | None = None, times: int = 1) -> None:
        """Each input has a row for each stream, and the first is their slots."""


class EagerPasses:
    def __init__(self, slots: Slots, link: Link) -> None:
        self._slots, self._link = slots, link

    def run(self, name: Name, *inputs: Tensor, window: int | None = None, times: int = 1) -> None:
        sent = [self._link.send(tensor) for tensor in inputs]
        for _ in range(times):
            getattr(self._slots, name)(*sent, *([window] if window else []))


class Bucket(NamedTuple):
    name: Name
    rows: int
    width: int = 1


@dataclass(frozen=True)
class Recorded:
    inputs: list[Tensor]  # the buffers that it reads
    eager: Callable[[], None]
    replay: Callable[[], None]


class ReplayedPasses:
    def __init__(self, slots: Slots, link: Link, max_width: int, capture: Capture) -> None:
        self._slots, self._link = slots, link
        self._patch_rows = _up_to(_PATCH_ROWS, min(slots.count, MAX_PATCH_ROWS))
        self._prefill_rows = _up_to(_PREFILL_ROWS, min(slots.count, MAX_PREFILL_ROWS))
        self._widths = _up_to(_PREFILL_WIDTHS, max_width)
        names: tuple[Name, ...] = ("decode", "solve", "advance")
        buckets = [Bucket("prefill", rows, width) for rows in self._prefill_rows for width in self._widths]
        buckets += [Bucket(name, rows) for name in names for rows in self._patch_rows]
        # Largest first, so that the smaller ones fit in the memory that it leaves.
        buckets.sort(key=lambda bucket: (-bucket.rows, -bucket.width))
        self.recorded = {bucket: self._record(bucket, capture) for bucket in buckets}

    def run(self, name: Name, *inputs: Tensor, window: int | None = None, times: int = 1) -> None:
        rows = len(inputs[0])
        if name == "prefill":
            bucket = Bucket(name, _fitting(self._prefill_rows, rows), _fitting(self._widths, inputs[-1].shape[1]))
        else:
            bucket = Bucket(name, _fitting(self._patch_rows, rows))
        recorded = self.recorded[bucket]
        for index, (buffer, given) in enumerate(zip(recorded.inputs, inputs, strict=True)):
            if given.shape != buffer.shape:
                buffer.fill_(0 if index else self._slots.scratch)
            buffer[tuple(map(slice, given.shape))].copy_(self._link.send(given))
        for _ in range(times):
            recorded.replay()

    def _record(self, bucket: Bucket, capture: Capture) -> Recorded:
        networks, (name, rows, width) = self._slots.networks, bucket
        zeros = partial(torch.zeros, dtype=torch.long, device=networks.device)
        inputs = [zeros(rows).fill_(self._slots.scratch)]
        if name == "advance":
            inputs.append(zeros(rows))
        if name == "prefill":
            audio = zeros(rows, width, networks.token_embeddings.shape[1], dtype=networks.dtype)
            inputs += [zeros(rows), zeros(rows), zeros(rows, width), zeros(rows, width, dtype=torch.bool), audio]
        # A recording cannot follow the window, so it has the widest. Fused attention takes no notice of it.
        window = [self._slots.positions] if name in ("prefill", "advance") else []
        eager = partial(getattr(self._slots, name), *inputs, *window)
        return Recorded(inputs, eager, capture(eager))


def _up_to(sizes: Sequence[int], largest: int) -> list[int]:
    return [*(size for size in sizes if size < largest), largest]


def _fitting(sizes: Sequence[int], size: int) -> int:
    return sizes[bisect.bisect_left(sizes, size)]
