"""Definitions that the benchmark and the simulation share."""

import math
from collections.abc import Callable, Iterable

# Capacity is the most listeners that are held this long with no underrun, no refusal, and this p95 first packet.
HOLD_S, MAX_P95_S = 60.0, 0.5
RAMP_S = 6.0  # before that they join one by one, over about one sentence
PATCH_S = 0.16
_PRECISION = 0.03


def percentile(times_s: Iterable[float | None], percent: float) -> float:
    """By nearest rank. What never came counts as infinitely late."""
    ordered = sorted(math.inf if time_s is None else time_s for time_s in times_s)
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else math.inf


def search_capacity(holds: Callable[[int], bool], guess: int) -> int:
    """The most that held, found to within one listener or 3%. Steps away from the guess grow, and then halve."""
    held, failed, count, stride = 0, math.inf, guess, max(1, guess // 8)
    while failed - held > max(1, _PRECISION * held):
        held, failed = (count, failed) if holds(count) else (held, count)
        if math.isinf(failed):
            count += stride
        elif not held:
            count = max(1, count - stride)
        else:
            count = (held + int(failed)) // 2
        stride *= 2
    return held
