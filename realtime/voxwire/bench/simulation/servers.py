"""The two policies, each on a device of its own."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from voxwire.audio.playback import PlaybackClock
from voxwire.backends.base import Options, Voice
from voxwire.bench.simulation.device import MAX_BATCH, Device, Stream
from voxwire.engine.core import Engine
from voxwire.engine.job import Job, Report
from voxwire.engine.warm_up import warm_up
from voxwire.errors import RequestError
from voxwire.settings import EngineConfig
from voxwire.text.segments import Segment

_OPTIONS, _VOICE = Options(seed=0), Voice()


@dataclass(eq=False)
class Request:
    text: str
    asked_at_s: float
    on_end: Callable[["Request"], None]  # spoken to its end, or refused
    arrivals_s: list[float] = field(default_factory=list)  # of each patch


class Server(Protocol):
    device: Device

    def speak(self, request: Request) -> None: ...

    def run_once(self) -> float:
        """Runs at most one step, and returns when there is next something to do."""


class Voxwire:
    def __init__(self, device: Device | None = None) -> None:
        self.device = device or Device()
        costs = warm_up(self.device, lambda: self.device.now_s)
        self.device.now_s = 0.0
        self.engine = Engine(self.device, costs, EngineConfig(), lambda: self.device.now_s)
        self.run_once = self.engine.run_once

    def speak(self, request: Request) -> None:
        def on_report(report: Report) -> None:
            if not isinstance(report, RequestError):
                request.arrivals_s.append(self.device.now_s)
                job.taken_s = job.made_s
            if isinstance(report, RequestError) or report.patch.last:
                self.engine.end(job)
                request.on_end(request)

        job = Job(PlaybackClock(), _VOICE, _OPTIONS, on_report)
        self.engine.add_segment(job, Segment(request.text))


class FirstComeFirstServed:
    """Whoever waits is prefilled first, and gets a patch at once. Otherwise every running stream gets one."""

    def __init__(self, max_running: int = MAX_BATCH) -> None:
        self.device, self._max_running = Device(), max_running
        self._waiting: deque[Request] = deque()
        self._running: dict[Request, Stream] = {}

    def speak(self, request: Request) -> None:
        self._waiting.append(request)

    def run_once(self) -> float:
        count = min(len(self._waiting), self._max_running - len(self._running))
        batch = [self._waiting.popleft() for _ in range(count)]
        if batch:
            self._running |= {request: self.device.open(Segment(request.text), None, _OPTIONS) for request in batch}
            self.device.step([self._running[request] for request in batch])
        batch = batch or list(self._running)
        if not batch:
            return math.inf
        for request, patch in zip(batch, self.device.step([self._running[request] for request in batch]), strict=True):
            request.arrivals_s.append(self.device.now_s)
            if patch.last:
                del self._running[request]
                request.on_end(request)
        return self.device.now_s
