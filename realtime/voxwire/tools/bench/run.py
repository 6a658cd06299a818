"""Runs each part of a plan, one after another."""

import asyncio
from collections.abc import Callable, Sequence

from voxwire.base.errors import SetupError
from voxwire.tools.bench import loads
from voxwire.tools.bench.figures import MAX_P95_S, percentile, search_capacity
from voxwire.tools.bench.listeners import listener
from voxwire.tools.bench.peers import Peer, measure_peer
from voxwire.tools.bench.plan import BenchPlan, Results, Series

_MAX_GUESS = 64
_SHARING_GAIN = 1.2  # of many streams over one, at least


def run_plan(
    plan: BenchPlan,
    peers: Sequence[Peer],
    direct: Peer | None,
    peer_throughput: Callable[[], dict[str, float]] | None,
    progress: loads.ShowProgress,
) -> Results:
    results, in_process = Results(), [*filter(None, [direct]), *peers]
    progress("warming up")
    asyncio.run(_warm_up(plan))
    for peer in in_process:
        measure_peer(peer, plan.prompts[0], plan.max_audio_s)
    results.alone, results.peers = asyncio.run(loads.alone(plan, in_process, progress))
    results.direct = results.peers.pop(0) if direct else None
    for transport in plan.transports:
        if plan.listeners:
            results.together.append(asyncio.run(loads.together(plan, transport, plan.listeners, progress)))
        if plan.rate_per_s:
            results.arrivals.append(asyncio.run(loads.poisson(plan, transport, plan.rate_per_s, progress)))
        if plan.burst:
            results.arrivals.append(asyncio.run(loads.burst(plan, transport, plan.burst, progress)))

    def try_count(count: int) -> bool:
        if peer_throughput:
            progress("the peer's throughput")
            results.peer_throughputs.append(peer_throughput())
        results.trials[count] = asyncio.run(loads.held(plan, plan.transports[-1], count, progress))
        return holds(results.trials[count])

    if plan.finds_capacity:
        speed = sum(m.audio_s for m in results.alone[0].measurements) / max(results.alone[0].wall_s, 1e-3)
        results.capacity = search_capacity(try_count, guess=min(max(1, round(_SHARING_GAIN * speed)), _MAX_GUESS))
    return results


def holds(series: Series) -> bool:
    is_smooth = not any(m.error or m.underruns for m in series.measurements)
    return is_smooth and percentile((m.first_packet_s for m in series.measurements), 95) <= MAX_P95_S


async def _warm_up(plan: BenchPlan) -> None:
    """Also prepares a stored voice, and stops the run at once if the server takes none of its requests."""
    for transport in plan.transports:
        async with listener(plan, transport, Series("")) as speak:
            if (first := await speak(plan.prompts[0])).error:
                raise SetupError(f"the first request over {transport} failed ({first.error}): {first.detail!r}")
