"""The benchmark: one listener, in turns with what it is compared to, and then many at once."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import psutil

from voxwire.bench.measure import Measurement, measure
from voxwire.bench.peers import Peer, measure_peer
from voxwire.client import connect

# Thread pools spin for a while after their work, which would slow whoever is measured next.
_SETTLE_S = 0.15

Speak = Callable[[str], Awaitable[Measurement]]


@dataclass(frozen=True)
class Plan:
    url: str
    realtime: bool
    transports: tuple[str, ...]
    listeners: int
    prompts: tuple[str, ...]
    rounds: int = 1
    max_audio_s: float | None = None
    marks: bool = False
    server_pid: int | None = None


@dataclass
class Series:
    name: str
    measurements: list[Measurement] = field(default_factory=list)
    wall_s: float = 0.0
    setups_s: list[float] = field(default_factory=list)
    loop_cpu_s: float | None = None  # of the server's event loop, which does all but run the model


async def run_alone(
    plan: Plan, peer: Peer | None, progress: Callable[[str], None]
) -> tuple[list[Series], Series | None]:
    """Ours on each transport, and the peer's."""
    ours = {transport: Series(f"{transport}, 1 listener") for transport in plan.transports}
    theirs = Series(peer.name if peer else "")
    if peer:
        measure_peer(peer, plan.prompts[0], plan.max_audio_s)  # Its warm-up; the server has had its own.
    texts = plan.prompts * plan.rounds
    for number, text in enumerate(texts, 1):
        progress(f"one listener: {number}/{len(texts)}")
        for transport, series in ours.items():
            async with _listener(plan, transport, series) as speak:
                # Each time at another point between two of a track's frames.
                await asyncio.sleep(_SETTLE_S + number * 0.007 % 0.02)
                series.measurements.append(await speak(text))
        if peer:
            await asyncio.sleep(_SETTLE_S)
            theirs.measurements.append(measure_peer(peer, text, plan.max_audio_s))
    for series in (*ours.values(), theirs):
        series.wall_s = sum(measurement.total_s for measurement in series.measurements)
    return list(ours.values()), theirs if peer else None


async def run_together(plan: Plan, transport: str, progress: Callable[[str], None]) -> Series:
    """All start at the same moment, and each asks for its next sentence when the last has played."""
    series, each = Series(f"{transport}, {plan.listeners} listeners"), len(plan.prompts)

    async def listen(speak: Speak, first: int) -> None:
        for turn in range(each):
            measurement = await speak(plan.prompts[(first + turn) % each])
            series.measurements.append(measurement)
            progress(f"{plan.listeners} listeners: {len(series.measurements)}/{plan.listeners * each}")
            if plan.realtime and turn < each - 1:
                await asyncio.sleep(measurement.listener.lead_s(time.monotonic()))

    async with contextlib.AsyncExitStack() as stack:
        speakers = [await stack.enter_async_context(_listener(plan, transport, series)) for _ in range(plan.listeners)]
        await asyncio.sleep(_SETTLE_S)
        started_s, cpu_s = time.monotonic(), _loop_cpu_s(plan)
        await asyncio.gather(*(listen(speak, first) for first, speak in enumerate(speakers)))
        series.loop_cpu_s = _loop_cpu_s(plan) - cpu_s if plan.server_pid else None
    series.wall_s = max(m.sent_at_s + m.total_s for m in series.measurements) - started_s
    return series


@contextlib.asynccontextmanager
async def _listener(plan: Plan, transport: str, series: Series) -> AsyncIterator[Speak]:
    if transport == "webrtc":
        from voxwire.bench.call import calling

        async with calling(plan.url) as call:
            series.setups_s.append(call.setup_s)
            yield partial(call.measure, max_audio_s=plan.max_audio_s, marks=plan.marks)
    else:
        async with connect(plan.url) as client:
            yield partial(measure, client, max_audio_s=plan.max_audio_s, marks=plan.marks)


def _loop_cpu_s(plan: Plan) -> float:
    if plan.server_pid is None:
        return 0.0
    main = psutil.Process(plan.server_pid).threads()[0]
    return main.user_time + main.system_time
