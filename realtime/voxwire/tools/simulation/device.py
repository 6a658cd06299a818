"""A GPU that only spends virtual time, at the costs that Nano-vLLM-VoxCPM 2.0.5 publishes for an RTX 4090."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwire.backends.base import Backend, Capabilities, Kind, Options, Patch, Voice, Work
from voxwire.text.segments import Segment
from voxwire.tools.bench.callers import patches_of
from voxwire.tools.bench.figures import PATCH_S

# Streams at once, the median first packet in ms for its short text and for its long one, and the RTF.
PUBLISHED = ((1, 36, 43, 0.086), (8, 44, 60, 0.115), (32, 77, 190, 0.252), (64, 158, 319, 0.538))
_PUBLISHED_TOKENS = 4, 110  # estimated from those texts' lengths
_TOKENS_PER_WORD = 1.25
MAX_BATCH = 512  # its default
_SLOTS = 1024
_SAMPLES = np.ones(4, np.float32)


@dataclass(frozen=True)
class StepCosts:
    """In seconds. A prefill makes no audio: a first packet takes one, and then a patch."""

    patch_fixed: float
    patch_per_stream: float
    prefill_fixed: float
    prefill_per_stream: float
    prefill_per_token: float

    @classmethod
    def fitted(cls) -> "StepCosts":
        """By least squares on the relative error, since the table's figures span a factor of nine."""
        terms, times_s = [], []
        for streams, *first_packets_ms, rtf in PUBLISHED:
            terms += [[1, streams, 0, 0, 0], *([1, streams, 1, streams, streams * n] for n in _PUBLISHED_TOKENS)]
            times_s += [rtf * PATCH_S, *(ms / 1000 for ms in first_packets_ms)]
        return cls(*np.linalg.lstsq(np.array(terms) / np.c_[times_s], np.ones(len(terms)))[0].tolist())

    def patch_s(self, streams: int) -> float:
        return self.patch_fixed + self.patch_per_stream * streams

    def prefill_s(self, streams: int, tokens: int) -> float:
        return self.prefill_fixed + self.prefill_per_stream * streams + self.prefill_per_token * tokens


@dataclass(eq=False, slots=True)
class SimulatedStream:
    tokens: int
    patches_left: int
    next_work: Work


class Device(Backend[Any, SimulatedStream]):
    """A backend, and the clock that it moves."""

    capabilities = Capabilities("simulated", "simulated", round(_SAMPLES.size / PATCH_S), _SLOTS, ("default",))
    _steady, _prefill = Work(Kind("patch", MAX_BATCH), 1, PATCH_S), Kind("prefill", MAX_BATCH)

    def __init__(self, costs: StepCosts | None = None) -> None:
        self.costs, self.now_s = costs or StepCosts.fitted(), 0.0

    def wait_until(self, time_s: float) -> None:
        self.now_s = max(self.now_s, time_s)

    def steady_work(self, options: Options) -> Work:
        return self._steady

    def prepare_voice(self, voice: Voice) -> None:
        return None

    def open(self, segment: Segment, voice: None, options: Options, lead_s: float = 0.0) -> SimulatedStream:
        tokens = round(len(segment.spoken.split()) * _TOKENS_PER_WORD)
        return SimulatedStream(tokens, patches_of(segment.spoken), Work(self._prefill, tokens))

    def step(self, streams: Sequence[SimulatedStream]) -> list[Patch]:
        if streams[0].next_work.kind == self._prefill:
            self.now_s += self.costs.prefill_s(len(streams), sum(stream.tokens for stream in streams))
            for stream in streams:
                stream.next_work = self._steady
            return [Patch(_SAMPLES[:0])] * len(streams)
        self.now_s += self.costs.patch_s(len(streams))
        for stream in streams:
            stream.patches_left -= 1
        more, last = Patch(_SAMPLES), Patch(_SAMPLES, last=True)
        return [more if stream.patches_left else last for stream in streams]

    def close(self, stream: SimulatedStream) -> None:
        return None
