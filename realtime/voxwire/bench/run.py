"""The benchmark: one listener, in turns with the peer, and then many at once."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from voxwire.bench.measure import Measurement, measure
from voxwire.bench.peers import Peer, measure_peer
from voxwire.bench.prompts import PROMPTS
from voxwire.client import Client, connect

# Thread pools spin for a while after their work, which would slow whoever is measured next.
_SETTLE_S = 0.15


@dataclass(frozen=True)
class Plan:
    listeners: int
    prompts: tuple[str, ...] = PROMPTS
    rounds: int = 1
    max_audio_s: float | None = None


@dataclass
class Series:
    name: str
    measurements: list[Measurement] = field(default_factory=list)
    wall_s: float = 0.0


async def run_alone(url: str, plan: Plan, peer: Peer | None, progress: Callable[[str], None]) -> list[Series]:
    """Ours, and the peer's if there is one."""
    ours, theirs = Series("voxwire, 1 listener"), Series(peer.name if peer else "")
    if peer:
        measure_peer(peer, plan.prompts[0], plan.max_audio_s)  # Its warm-up; the server has had its own.
    texts = plan.prompts * plan.rounds
    for number, text in enumerate(texts, 1):
        progress(f"one listener: {number}/{len(texts)}")
        async with connect(url) as client:
            await asyncio.sleep(_SETTLE_S)
            ours.measurements.append(await measure(client, text, plan.max_audio_s))
        if peer:
            await asyncio.sleep(_SETTLE_S)
            theirs.measurements.append(measure_peer(peer, text, plan.max_audio_s))
    for series in (ours, theirs):
        series.wall_s = sum(measurement.total_s for measurement in series.measurements)
    return [ours, theirs] if peer else [ours]


async def run_together(url: str, plan: Plan, progress: Callable[[str], None]) -> Series:
    """All start at the same moment, and each asks for its next sentence when the last has played."""
    series, each = Series(f"voxwire, {plan.listeners} listeners"), len(plan.prompts)

    async def listen(client: Client, first: int) -> None:
        for turn in range(each):
            measurement = await measure(client, plan.prompts[(first + turn) % each], plan.max_audio_s)
            series.measurements.append(measurement)
            progress(f"{plan.listeners} listeners: {len(series.measurements)}/{plan.listeners * each}")
            if client.ready["realtime"] and turn < each - 1:
                await asyncio.sleep(measurement.listener.lead_s(time.monotonic()))

    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(connect(url)) for _ in range(plan.listeners)]
        await asyncio.sleep(_SETTLE_S)
        started_s = time.monotonic()
        await asyncio.gather(*(listen(client, first) for first, client in enumerate(clients)))
    series.wall_s = max(m.sent_at_s + m.total_s for m in series.measurements) - started_s
    return series
