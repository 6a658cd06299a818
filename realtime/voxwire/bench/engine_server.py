"""The real engine with no transport around it, on the caller's thread and clock."""

import time
from typing import Any

from voxwire.audio.playback import PlaybackClock
from voxwire.backends.base import Backend, Options, Voice
from voxwire.bench.callers import Clock, Request, patches_of
from voxwire.engine.core import Engine
from voxwire.engine.job import Job, Report
from voxwire.engine.warm_up import warm_up
from voxwire.errors import RequestError
from voxwire.settings import EngineConfig
from voxwire.text.segments import Segment

_OPTIONS, _VOICE = Options(seed=0), Voice()


class RealClock:
    @property
    def now_s(self) -> float:
        return time.monotonic()

    def wait_until(self, time_s: float) -> None:
        if (idle_s := time_s - self.now_s) > 0:
            time.sleep(idle_s)


class EngineServer:
    def __init__(self, backend: Backend[Any, Any], clock: Clock) -> None:
        self.clock = clock
        costs = warm_up(backend, lambda: clock.now_s)
        self.engine = Engine(backend, costs, EngineConfig(trim_silence=False), lambda: clock.now_s)
        self.run_once = self.engine.run_once

    def speak(self, request: Request) -> None:
        """It is cut at the length that speech would have, since random weights never stop."""
        patches = patches_of(request.text)

        def on_report(report: Report) -> None:
            if not isinstance(report, RequestError):
                request.arrivals_s.append(self.clock.now_s)
                job.taken_s = job.made_s
            elif report.code != "overloaded":
                raise report
            if isinstance(report, RequestError) or report.patch.last or len(request.arrivals_s) == patches:
                self.engine.end(job)
                request.on_end(request)

        job = Job(PlaybackClock(), _VOICE, _OPTIONS, on_report)
        self.engine.add_segment(job, Segment(request.text))
