"""Puts each kind of load on a server: steady listeners, random arrivals and bursts."""

import asyncio
import contextlib
import itertools
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence

import psutil

from voxwire.client import SpeechError
from voxwire.tools.bench.callers import poisson_times_s
from voxwire.tools.bench.listeners import Speak, listener
from voxwire.tools.bench.measure import Measurement
from voxwire.tools.bench.peers import Peer, measure_peer
from voxwire.tools.bench.plan import BenchPlan, Series
from voxwire.tools.bench.target import wait_until_idle

# Thread pools spin for a while after their work, which would slow whoever is measured next.
_SETTLE_S = 0.15

ShowProgress = Callable[[str], None]


async def alone(plan: BenchPlan, peers: Sequence[Peer], progress: ShowProgress) -> tuple[list[Series], list[Series]]:
    """One listener on each transport, in turns with each peer."""
    ours = {transport: Series(f"{transport}, 1 listener") for transport in plan.transports}
    theirs = [Series(peer.name) for peer in peers]
    texts = plan.prompts * plan.rounds
    for number, text in enumerate(texts, 1):
        progress(f"one listener: {number}/{len(texts)}")
        first = (number + (number - 1) // len(plan.prompts)) % len(ours)  # Each transport takes its turn to lead.
        for transport in plan.transports[first:] + plan.transports[:first]:
            series = ours[transport]
            async with listener(plan, transport, series) as speak:
                await _settle(plan)
                await asyncio.sleep(number * 0.007 % 0.02)  # to another point between two of a track's frames
                series.measurements.append(await speak(text))
        for peer, series in zip(peers, theirs, strict=True):
            await _settle(plan)
            series.measurements.append(measure_peer(peer, text, plan.max_audio_s))
    for series in (*ours.values(), *theirs):
        series.wall_s = sum(measurement.total_s for measurement in series.measurements)
    return list(ours.values()), theirs


async def together(plan: BenchPlan, transport: str, count: int, progress: ShowProgress) -> Series:
    """All start at the same moment, and each asks for its next sentence when the last has played."""
    series, turns = Series(f"{transport}, {count} listeners"), len(plan.prompts)

    async def listen(speak: Speak, first: int, turns: int) -> None:
        for turn in range(turns):
            series.measurements.append(measurement := await speak(plan.prompts[(first + turn) % len(plan.prompts)]))
            progress(f"{series.name}: {len(series.measurements)}/{count * len(plan.prompts)}")
            if turn < turns - 1:
                await _play_out(measurement)

    # Behind real time they go in rounds, so that the step under way at each cut is not timed.
    for first in range(1 if plan.realtime else turns):
        async with _crowd(plan, [transport] * count, series) as crowd:
            await asyncio.gather(*(listen(s, first + n, turns if plan.realtime else 1) for n, s in enumerate(crowd)))
    return series


async def burst(plan: BenchPlan, transport: str, count: int, progress: ShowProgress) -> Series:
    series, texts = Series(f"{transport}, burst of {count}"), itertools.cycle(plan.prompts)
    progress(series.name)
    async with _crowd(plan, [transport] * count, series) as crowd:
        series.measurements += await asyncio.gather(*(speak(next(texts)) for speak in crowd))
    return series


async def poisson(plan: BenchPlan, transport: str, rate_per_s: float, progress: ShowProgress) -> Series:
    """Each caller connects, asks for one sentence and leaves. The times are the same in every run."""
    series, chance = Series(f"{transport}, {rate_per_s:g} callers a second"), random.Random("texts")

    async def call(text: str, own: BenchPlan) -> None:
        measurement = Measurement(text)
        try:
            async with listener(own, transport, series) as speak:
                measurement = await speak(text)
        except SpeechError as error:
            measurement.fail(error)
        series.measurements.append(measurement)

    async with _crowd(plan, [], series), asyncio.TaskGroup() as calls:
        started_s = time.monotonic()
        for number, offset_s in enumerate([0.0, *poisson_times_s(rate_per_s, plan.hold_s)]):
            await asyncio.sleep(started_s + offset_s - time.monotonic())
            progress(f"{series.name}: {offset_s:.0f}/{plan.hold_s:.0f} s")
            calls.create_task(call(chance.choice(plan.prompts), plan.for_listener(number)))
    return series


async def held(
    plan: BenchPlan, transport: str | None, count: int, progress: ShowProgress, stops_early: bool = True
) -> Series:
    """Listeners join one by one, and keep asking. If it `stops_early`, the first underrun or failure ends the trial.

    With no `transport`, the listeners take the plan's transports in turn.
    """
    series, ramp_s = Series(f"{transport}, trial of {count}"), min(plan.ramp_s, plan.hold_s)
    transports = [transport or plan.transports[number % len(plan.transports)] for number in range(count)]

    async def listen(speak: Speak, first: int) -> None:
        await asyncio.sleep(first * ramp_s / count)
        for turn in itertools.count(first):
            series.measurements.append(measurement := await speak(plan.prompts[turn % len(plan.prompts)]))
            now_s = time.monotonic()
            if measurement.error:
                measurement.total_s = now_s - measurement.sent_at_s
            progress(f"holding {count} listeners: {max(0, until_s - now_s):.0f} s to go")
            if now_s + measurement.listener.lead_s(now_s) > until_s:
                return
            await _play_out(measurement)
            if stops_early and any(m.error or m.underruns for m in series.measurements):
                return
            if measurement.error:
                await asyncio.sleep(plan.retry_s)

    async with _crowd(plan, transports, series) as crowd:
        until_s = time.monotonic() + ramp_s + plan.hold_s
        await asyncio.gather(*(listen(speak, first) for first, speak in enumerate(crowd)))
    return series


@contextlib.asynccontextmanager
async def _crowd(plan: BenchPlan, transports: Sequence[str], series: Series) -> AsyncIterator[list[Speak]]:
    """Connects one listener on each of the transports, and then times what they do."""
    async with contextlib.AsyncExitStack() as stack:
        opening = (listener(plan.for_listener(n), transport, series) for n, transport in enumerate(transports))
        crowd = [await stack.enter_async_context(each) for each in opening]
        await _settle(plan)
        started_s, (cpu_before_s, loop_before_s) = time.monotonic(), _cpu_s(plan)
        yield crowd
        series.wall_s += max(m.sent_at_s + m.total_s for m in series.measurements) - started_s
        if plan.server_pid:
            cpu_s, loop_s = _cpu_s(plan)
            series.cpu_s += cpu_s - cpu_before_s
            series.loop_cpu_s = (series.loop_cpu_s or 0.0) + loop_s - loop_before_s


async def _play_out(measurement: Measurement) -> None:
    await asyncio.sleep(measurement.listener.lead_s(time.monotonic()))


async def _settle(plan: BenchPlan) -> None:
    if plan.max_audio_s:
        await wait_until_idle(plan.url, plan.api_key)
    await asyncio.sleep(_SETTLE_S)


def _cpu_s(plan: BenchPlan) -> tuple[float, float]:
    """The CPU time that the server has used: in all, and on its event loop's thread."""
    if plan.server_pid is None:
        return 0.0, 0.0
    server = psutil.Process(plan.server_pid)
    whole, main = server.cpu_times(), server.threads()[0]
    return whole.user + whole.system, main.user_time + main.system_time
