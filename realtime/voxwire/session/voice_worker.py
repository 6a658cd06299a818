"""Looks for a voice in every session's microphone, in batches on one thread, so that the event loop stays free."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.base.clock import Clock
from voxwire.recognition.voice_activity import MEMORY_SHAPE, VoiceDetector

_log = logging.getLogger(__name__)

_MAX_WINDOWS = 8  # of one stream in one batch, so that a backlog does not delay the other streams
# With more streams than share a beat, a window waits this long for others. A batch halves the cost of each window.
_MANY_STREAMS, _GATHER_S = 9, 0.003


@dataclass(eq=False)
class VoiceStream:
    """One microphone's windows that have yet to be judged, and what the detector remembers of the earlier ones."""

    on_judged: Callable[[float, int], None]  # given the probability of a voice, and the window's end in milliseconds
    on_failure: Callable[[], None]
    windows: deque[tuple[Samples, int]] = field(default_factory=deque)  # with their ends; the `Ear` bounds it
    memory: Samples = field(default_factory=lambda: np.zeros(MEMORY_SHAPE, np.float32))


_Batch = dict[VoiceStream, list[tuple[Samples, int]]]


class VoiceWorker:
    """Serves the sessions of one clock. One batch is under way at a time, so each stream's verdicts come in order."""

    def __init__(
        self, clock: Clock, thread: Executor | None = None, load: Callable[[], VoiceDetector] = VoiceDetector
    ) -> None:
        self._clock, self._thread, self._load = clock, thread or ThreadPoolExecutor(1, "voice"), load
        self._detector: VoiceDetector | None = None  # loaded on the thread, for the first batch
        self.streams = set[VoiceStream]()
        self._waiting: dict[VoiceStream, None] = {}  # an ordered set
        self._is_busy = self._has_failed = False
        self.check_room: Callable[[], None] = lambda: None  # raises if the server has no time for another microphone

    def submit(self, stream: VoiceStream) -> None:
        """Have a stream's windows judged. Its callbacks run on the clock's thread, as long as it is in `streams`."""
        self._waiting[stream] = None
        if not self._is_busy:
            self._is_busy = True
            # Even with no wait, the calls that share a beat share a batch.
            self._clock.call_later(_GATHER_S if len(self.streams) >= _MANY_STREAMS else 0, self._start_batch)

    def _start_batch(self) -> None:
        waiting = [stream for stream in self._waiting if stream in self.streams and stream.windows]
        batch = {
            each: [each.windows.popleft() for _ in range(min(len(each.windows), _MAX_WINDOWS))] for each in waiting
        }
        self._waiting = {stream: None for stream in waiting if stream.windows}
        self._is_busy = bool(batch)
        if batch:
            self._thread.submit(self._work, batch)

    def _work(self, batch: _Batch) -> None:
        chances = None
        try:
            chances = self._judge(batch)
        except Exception:
            if not self._has_failed:  # It would be logged 30 times a second.
                _log.exception("voice detection failed")
        self._has_failed = chances is None
        self._clock.call_soon(self._report, batch, chances)

    def _judge(self, batch: _Batch) -> dict[VoiceStream, list[float]]:
        detector = self._detector = self._detector or self._load()
        chances = {stream: list[float]() for stream in batch}
        for step in range(max(map(len, batch.values()))):
            streams = [stream for stream, windows in batch.items() if step < len(windows)]
            windows = np.array([batch[stream][step][0] for stream in streams])
            judged, memories = detector.judge(windows, np.array([stream.memory for stream in streams]).swapaxes(0, 1))
            for row, stream in enumerate(streams):
                stream.memory = memories[:, row]
                chances[stream].append(judged[row])
        return chances

    def _report(self, batch: _Batch, chances: dict[VoiceStream, list[float]] | None) -> None:
        try:
            for stream, windows in batch.items():
                if stream not in self.streams:
                    continue
                if chances is None:
                    stream.on_failure()
                    continue
                for chance, (_, end_ms) in zip(chances[stream], windows, strict=True):
                    stream.on_judged(chance, end_ms)
        finally:  # One session's failure must not leave the others deaf.
            self._start_batch()
