"""Runs the model before anyone calls, to pay its one-off costs and to measure its steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from voxwire.backends.base import Backend, Kind, Options, Recording, Voice
from voxwire.engine.costs import CostModel
from voxwire.text.segments import Segment

_SHORT = "Ready when you are."
_LONG = "A longer sentence shows how the cost of each step grows with its size, and so how many can listen at once."
_PATCHES = 6
_CLIP_RATE = 16000
_ENOUGH_S = 0.5  # a slow model is measured on fewer patches
_TYPICAL_SEGMENT_S = 4.0


def warm_up(backend: Backend[Any, Any], clock: Callable[[], float]) -> CostModel:
    options = Options(seed=0)
    steady_kind = backend.steady_work(options).kind
    widest = min(backend.capabilities.slots, steady_kind.max_batch)
    costs, compiles = CostModel(), backend.capabilities.compiles_when_first_run
    max_patches = _PATCHES if compiles else _PATCHES // 2
    if steady_kind.worker:
        return costs

    def rehearse(text: str, count: int, costs: CostModel, voice: Voice | None = None) -> float:
        """Returns the cost of the steps before the first audio."""
        prepared = backend.prepare_voice(voice or Voice())
        streams = [backend.open(Segment(text), prepared, options) for _ in range(count)]
        started_s, setup_s, patches = clock(), 0.0, 0
        is_steady = False  # A first patch may be of a kind of its own.
        while streams and patches < max_patches and not (is_steady and clock() - started_s > _ENOUGH_S):
            kind: Kind = streams[0].next_work.kind
            batch = [stream for stream in streams if stream.next_work.kind == kind][: kind.max_batch]
            size, step_started_s = kind.sizes_of_steps(stream.next_work.step_size for stream in batch)[-1], clock()
            made = backend.step(batch)
            elapsed_s = clock() - step_started_s
            costs.calibrate(kind, size, elapsed_s)
            patches += bool(made[0].samples.size)
            is_steady |= kind == steady_kind
            setup_s += 0.0 if patches or kind.is_divided else costs.crowded_s(kind, elapsed_s, len(batch))
            for stream, patch in zip(batch, made, strict=True):
                if patch.last:
                    streams.remove(stream)
                    backend.close(stream)
            # Streams that still have to prepare go first, so that the patches are measured as one batch.
            streams.sort(key=lambda stream: stream.next_work.audio_s > 0)
        for stream in streams:
            backend.close(stream)
        return setup_s

    sample = backend.capabilities.sample_text
    short, long = (sample[: len(sample) // 4], sample) if sample else (_SHORT, _LONG)
    plan = [(short, widest), (long, 1), (short, 1)]
    for text, count in plan if compiles else plan[:1]:
        rehearse(text, count, CostModel())  # First runs allocate and compile; their times would mislead.
    setup_s = [rehearse(text, count, costs) for text, count in plan]
    # Unmeasured, a new voice's steps would seem free, and could make others stutter.
    if backend.capabilities.can_clone:
        clip = Recording(np.zeros(2 * _CLIP_RATE, np.float32), _CLIP_RATE)
        rehearse(_SHORT, 1, costs, Voice(prompt=clip, prompt_text=_SHORT))
    costs.track_setup((setup_s[1] + setup_s[2]) / 2, _TYPICAL_SEGMENT_S)
    return costs
