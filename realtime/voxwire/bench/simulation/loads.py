"""Callers on the virtual clock, and what they heard."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from voxwire.audio.playback import PREBUFFER_S
from voxwire.bench.figures import HOLD_S, MAX_P95_S, percentile
from voxwire.bench.prompts import PROMPTS
from voxwire.bench.simulation.device import PATCH_S, patches_of
from voxwire.bench.simulation.servers import Request, Server

MEAN_SENTENCE_S = fmean(patches_of(text) * PATCH_S for text in PROMPTS)
_SETTLED_S = 20.0  # throughput counts from here, once queues have filled


@dataclass(frozen=True)
class Outcome:
    requests: list[Request]
    until_s: float

    @property
    def refusals(self) -> int:
        return sum(not request.arrivals_s for request in self.requests)

    @property
    def stuttered(self) -> int:
        """Sentences with at least one underrun."""
        return sum(_needed_delay_s(request) > 0 for request in self.requests)

    @property
    def p95_s(self) -> float:
        return self._p95_at_patch_s(0)

    @property
    def smooth_p95_s(self) -> float:
        """With the least prebuffer, in time and in patches held back, that leaves nobody an underrun."""
        return min(
            self._p95_at_patch_s(held) + max(_needed_delay_s(request, held) for request in self.requests)
            for held in range(4)
        )

    @property
    def served(self) -> float:
        """Seconds of audio for each second."""
        patches = sum(_SETTLED_S <= at_s < self.until_s for request in self.requests for at_s in request.arrivals_s)
        return patches * PATCH_S / (self.until_s - _SETTLED_S)

    @property
    def holds(self) -> bool:
        return not self.refusals and not self.stuttered and self.p95_s <= MAX_P95_S

    def _p95_at_patch_s(self, index: int) -> float:
        waits_s = (r.arrivals_s[: index + 1][-1] - r.asked_at_s if r.arrivals_s else math.inf for r in self.requests)
        return percentile(waits_s, 95)


def listeners(server: Server, count: int, seed: int = 0) -> Outcome:
    """They join over one sentence's time, and each asks for its next sentence when the last has played."""
    callers = _Callers(server, seed, MEAN_SENTENCE_S + HOLD_S, asks_again=True)
    return callers.run(index * MEAN_SENTENCE_S / count for index in range(count))


def poisson(server: Server, offered: float, until_s: float, seed: int = 0) -> Outcome:
    """`offered` is in seconds of audio for each second, and so in listeners."""
    chance = random.Random(seed)
    times_s = itertools.accumulate(chance.expovariate(offered / MEAN_SENTENCE_S) for _ in itertools.count())
    return _Callers(server, seed, until_s).run(itertools.takewhile(lambda at_s: at_s < until_s, times_s))


def burst(server: Server, count: int, seed: int = 0) -> Outcome:
    return _Callers(server, seed, math.inf).run([0.0] * count)


def _needed_delay_s(request: Request, held: int = 0) -> float:
    """How much later than usual it would have to start playing, counted from patch `held`, never to run dry."""
    arrivals_s = np.array(request.arrivals_s)
    if not arrivals_s.size:
        return 0.0
    late_s = (arrivals_s - PATCH_S * np.arange(arrivals_s.size)).max() - arrivals_s[: held + 1][-1]
    return max(0.0, float(late_s) - PREBUFFER_S)


class _Callers:
    def __init__(self, server: Server, seed: int, until_s: float, asks_again: bool = False) -> None:
        self._server, self._chance, self._until_s = server, random.Random(f"texts {seed}"), until_s
        self._on_end: Callable[[Request], None] = self._ask_again if asks_again else lambda _: None
        self._due_s: list[float] = []

    def run(self, times_s: Iterable[float]) -> Outcome:
        self._due_s, device, requests = sorted(times_s), self._server.device, []
        while True:
            while self._due_s and self._due_s[0] <= device.now_s:
                requests.append(Request(self._chance.choice(PROMPTS), heapq.heappop(self._due_s), self._on_end))
                self._server.speak(requests[-1])
            wake_s = min([self._server.run_once(), *self._due_s[:1]])
            if math.isinf(wake_s):
                return Outcome(requests, self._until_s)
            device.now_s = max(device.now_s, wake_s)

    def _ask_again(self, request: Request) -> None:
        at_s = self._server.device.now_s
        if request.arrivals_s:
            at_s = request.arrivals_s[0] + PREBUFFER_S + _needed_delay_s(request) + PATCH_S * len(request.arrivals_s)
        if at_s < self._until_s:
            heapq.heappush(self._due_s, at_s)
