"""The comparison that `voxwire bench --simulate` prints."""

from collections.abc import Callable, Iterator
from statistics import median

from voxwire.tools.bench import callers
from voxwire.tools.bench.engine_server import EngineServer
from voxwire.tools.bench.figures import percentile, search_capacity
from voxwire.tools.simulation.decisions import decision_times_s
from voxwire.tools.simulation.device import MAX_BATCH, Device, StepCosts
from voxwire.tools.simulation.fcfs import FirstComeFirstServed

HEADER = ["simulated", "voxwire: p95 ms", "refused", "stuttered", "FCFS: p95 ms", "stuttered", "smooth p95 ms"]
_LISTENERS, _BURSTS = (10, 50, 100, 200, 500), (10, 100, 500)
_RUNNING_LIMITS = 48, 64, 96, MAX_BATCH  # the other policy gets its best
_SEEDS, _POISSON_S = range(5), 120.0
_DECISION_STREAMS = 500


def voxwire() -> EngineServer:
    device = Device()
    return EngineServer(device, device)


def rows(progress: Callable[[str], None]) -> Iterator[list[str]]:
    for name, load, counts in (
        ("{} listeners", callers.listeners, _LISTENERS),
        ("burst of {}", callers.burst, _BURSTS),
    ):
        for count in counts:
            progress(name.format(count))
            ours, theirs = load(voxwire(), count), load(FirstComeFirstServed(), count)
            smooth_s = min(load(FirstComeFirstServed(limit), count).smooth_p95_s for limit in _RUNNING_LIMITS)
            refused = f"{ours.refusals / len(ours.requests):.0%}"
            cells = _ms(ours.p95_s), refused, _stuttered(ours), _ms(theirs.p95_s), _stuttered(theirs), _ms(smooth_s)
            yield [name.format(count), *cells]


def conclusions(progress: Callable[[str], None]) -> Iterator[str]:
    costs = ", ".join(f"{name.replace('_', ' ')} {1000 * s:.3g}" for name, s in vars(StepCosts.fitted()).items())
    yield f"Simulated step costs, ms: {costs}."
    progress("capacity")
    capacity = search_capacity(lambda count: callers.listeners(voxwire(), count).holds, guess=100)
    theirs = search_capacity(lambda count: callers.listeners(FirstComeFirstServed(), count).holds, guess=100)
    yield f"Simulated capacity: {capacity} listeners, against {theirs} for FCFS."
    for name, fits in (("voxwire's", capacity), ("FCFS's", theirs)):
        progress(f"80% of {name} capacity")
        ours = [callers.poisson(voxwire(), 0.8 * fits, _POISSON_S, seed) for seed in _SEEDS]
        smooth_s = [
            min(
                callers.poisson(FirstComeFirstServed(n), 0.8 * fits, _POISSON_S, seed).smooth_p95_s
                for n in _RUNNING_LIMITS
            )
            for seed in _SEEDS
        ]
        yield (
            f"Poisson at 80% of {name} capacity, median of {len(ours)} runs: "
            f"p95 {_ms(median(o.p95_s for o in ours))} ms with {sum(o.stuttered for o in ours)} sentences stuttered, "
            f"against a smooth {_ms(median(smooth_s))} ms."
        )
    progress("twice the capacity")
    flooded = [callers.poisson(voxwire(), 2 * capacity, _POISSON_S, seed) for seed in _SEEDS]
    yield (
        f"Poisson at twice the capacity, worst of {len(flooded)} runs: {max(o.stuttered for o in flooded)} sentences "
        f"stuttered, and {min(o.served for o in flooded) / capacity:.0%} of capacity served."
    )
    times_s = decision_times_s(_DECISION_STREAMS)
    spread = " / ".join(f"{1000 * percentile(times_s, percent):.2f}" for percent in (50, 95, 99))
    yield f"One decision among {_DECISION_STREAMS} streams, in real time: {spread} ms (p50 / p95 / p99)."


def _stuttered(outcome: callers.Outcome) -> str:
    return f"{outcome.stuttered / len(outcome.requests):.0%}" if outcome.stuttered else "none"


def _ms(time_s: float) -> str:
    return f"{1000 * time_s:.0f}"
