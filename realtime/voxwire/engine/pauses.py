"""Treats silence as a kind of work, so that a `<break>` is paced and cancelled like speech."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwire.backends.base import Backend, Kind, Options, Patch, Voice, Work
from voxwire.marks import visemes
from voxwire.marks.timing import TimedViseme, Timing
from voxwire.text.segments import Segment

_PAUSE = Kind("pause", max_batch=64)
_PATCH_S = 0.5


@dataclass(eq=False)
class _Pause:
    samples: int
    next_work: Work
    made: int = 0


class WithPauses:
    """Wraps a backend, and makes silence itself for the segments that have no words."""

    def __init__(self, backend: Backend[Any, Any]) -> None:
        self._backend, self.capabilities = backend, backend.capabilities

    def steady_work(self, options: Options) -> Work:
        return self._backend.steady_work(options)

    def remaining_work(self, stream: Any) -> Iterable[Work]:
        if not isinstance(stream, _Pause):
            return self._backend.remaining_work(stream)
        left_s = (stream.samples - stream.made) / self.capabilities.sample_rate
        return [Work(_PAUSE, 1, left_s)] if left_s else []

    def expected_work(self, segment: Segment, options: Options) -> Iterable[Work]:
        return self._backend.expected_work(segment, options) if segment.spoken else [Work(_PAUSE, 1, segment.pause_s)]

    def prepare_voice(self, voice: Voice) -> Any:
        return self._backend.prepare_voice(voice)

    def open(self, segment: Segment, voice: Any, options: Options, lead_s: float = 0.0) -> Any:
        if segment.spoken:
            return self._backend.open(segment, voice, options, lead_s)
        return _Pause(round(segment.pause_s * self.capabilities.sample_rate), Work(_PAUSE, 1, _PATCH_S))

    def launch(self, streams: Sequence[Any]) -> Callable[[], list[Patch]]:
        if isinstance(streams[0], _Pause):
            return lambda: list(map(self._silence, streams))
        return self._backend.launch(streams)

    def close(self, stream: Any) -> None:
        if not isinstance(stream, _Pause):
            self._backend.close(stream)

    def _silence(self, pause: _Pause) -> Patch:
        rate, start = self.capabilities.sample_rate, pause.made
        pause.made = min(start + round(_PATCH_S * rate), pause.samples)
        timing = Timing(visemes=[TimedViseme(visemes.SILENCE, start / rate, pause.made / rate)] * (pause.made > start))
        return Patch(np.zeros(pause.made - start, np.float32), pause.made == pause.samples, timing=timing)
