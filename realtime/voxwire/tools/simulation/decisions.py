"""The real time that the engine takes to decide on a step, among many streams."""

import time
from collections.abc import Sequence
from dataclasses import astuple

from voxwire.backends.base import Patch
from voxwire.tools.bench.callers import TimedRequest
from voxwire.tools.bench.engine_server import EngineServer
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.simulation.device import Device, SimulatedStream, StepCosts

_DECISIONS = 300
_ENDLESS = " ".join(PROMPTS)
_SPEED_UP = 5  # or that many streams would not be admitted


class _Timed(Device):
    stepped_at_s = 0.0

    def step(self, streams: Sequence[SimulatedStream]) -> list[Patch]:
        self.stepped_at_s = time.perf_counter()
        return super().step(streams)


def decision_times_s(streams: int) -> list[float]:
    """From the end of one step to the start of the next: messages, admission, timeouts and the choice of a batch.

    Before every third a newcomer arrives, which is the dearest case.
    """
    device = _Timed(StepCosts(*(cost / _SPEED_UP for cost in astuple(StepCosts.fitted()))))
    server, times_s = EngineServer(device, device), []
    settled_at_s = device.now_s + 1
    for _ in range(streams):
        server.speak(TimedRequest(_ENDLESS, device.now_s, lambda _: None))
    while server.engine.occupancy().streams < streams or device.now_s < settled_at_s:
        server.run_once()
    for index in range(_DECISIONS):
        if index % 3 == 0:
            server.speak(TimedRequest("Hi.", device.now_s, lambda _: None))
        started_s = time.perf_counter()
        server.run_once()
        times_s.append(device.stepped_at_s - started_s)
    return times_s
