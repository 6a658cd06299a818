"""Runs the soak test or the overload test, and returns the checks that it passed or failed."""

import asyncio
import contextlib
import json
import multiprocessing
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import psutil
from prometheus_client.parser import text_string_to_metric_families

from voxwire.tools.bench import loads
from voxwire.tools.bench.figures import search_capacity
from voxwire.tools.bench.listeners import http_client
from voxwire.tools.bench.loads import ShowProgress
from voxwire.tools.bench.plan import BenchPlan
from voxwire.tools.bench.process import WYOMING_FLAGS, running_server
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.bench.run import holds
from voxwire.tools.soak.rough import MANNERS, MAX_MESSAGE_BYTES, TRANSPORTS, misbehave

_BASELINE_SHARE, _MAX_GROWTH = 0.2, 0.05  # memory is compared with its level after that share of the run
_READ_TIMEOUT_S, _PEER_TIMEOUT_S = 8.0, 8.0
_OVERLOAD, _MIN_SERVED, _REFUSAL_SLACK_S = 3, 0.9, 1.0
_HELD = "slots_in_use", "waiting", "sessions", "calls"


class Check(NamedTuple):
    name: str
    figure: str
    holds: bool


def soak(flags: Sequence[str], duration_s: float, listeners: int, progress: ShowProgress) -> list[Check]:
    keys = {name: {"secret": secrets.token_hex(24)} for name in ("listeners", "rough")}
    timeouts = {"ENGINE_READ_TIMEOUT_S": _READ_TIMEOUT_S, "WEBRTC_PEER_TIMEOUT_S": _PEER_TIMEOUT_S}
    settings = {"KEYS": keys, "LIMITS_MAX_MESSAGE_BYTES": MAX_MESSAGE_BYTES, **timeouts}
    with _own_server([*flags, *WYOMING_FLAGS], settings) as plan:
        plan = replace(plan, api_key=keys["listeners"]["secret"], hold_s=duration_s)
        return asyncio.run(_soak(plan, keys["rough"]["secret"], listeners, progress))


def overload(flags: Sequence[str], hold_s: float, queue_timeout_s: float, progress: ShowProgress) -> list[Check]:
    with _own_server(flags, {"KEYS": {"only": {"secret": (secret := secrets.token_hex(24))}}}) as plan:
        plan = replace(plan, api_key=secret, hold_s=hold_s)
        capacity = search_capacity(lambda n: holds(asyncio.run(loads.held(plan, "websocket", n, progress))), guess=12)
        if not capacity:
            return [Check("capacity", "not even one listener is served in real time", False)]
        return asyncio.run(_flood(plan, capacity, queue_timeout_s, progress))


@contextlib.contextmanager
def _own_server(flags: Sequence[str], settings: dict[str, object]) -> Iterator[BenchPlan]:
    variables = {f"VOXWIRE_{name}": json.dumps(value) for name, value in settings.items()} | {"VOXWIRE_API_KEY": ""}
    with tempfile.TemporaryDirectory() as data, running_server([*flags, f"--data-dir={data}"], variables) as server:
        yield BenchPlan(
            server.url, TRANSPORTS, tuple(PROMPTS), server_pid=server.pid, retry_s=0.1, wyoming_url=server.wyoming_url
        )


async def _soak(plan: BenchPlan, rough_key: str, listeners: int, progress: ShowProgress) -> list[Check]:
    until_s, server, rss_mb = time.monotonic() + plan.hold_s, psutil.Process(plan.server_pid), list[float]()
    stolen = list[float]()  # A virtual machine's host can cause underruns that no server could prevent.

    async def weigh() -> None:
        while time.monotonic() < until_s:
            rss_mb.append(server.memory_info().rss / 1e6)
            stolen.append(getattr(psutil.cpu_times_percent(), "steal", 0.0))
            await asyncio.sleep(plan.hold_s / 600)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _give_way) as pool:
        rough = asyncio.wrap_future(pool.submit(misbehave, plan, rough_key))
        ramp_s = min(plan.ramp_s, plan.hold_s / 5)
        steady = loads.held(replace(plan, ramp_s=ramp_s, hold_s=plan.hold_s - ramp_s), None, listeners, progress, False)
        series, tally, _ = await asyncio.gather(steady, rough, weigh())
    progress("waiting for the vanished to time out")
    heard, metrics = series.measurements, await _when_idle(plan)
    held, failures = sum(metrics[f"voxwire_{name}"] for name in _HELD), metrics["internal"]
    span, at = max(1, len(rss_mb) // 30), int(_BASELINE_SHARE * len(rss_mb))
    early_mb, late_mb = median(rss_mb[max(0, at - span) : at + 1]), median(rss_mb[-span:])
    underruns, errors = sum(m.underruns for m in heard), [m.detail for m in heard if m.error]
    theft = f"; the host took up to {max(stolen[1:]):.0f}% of the processors" if any(stolen[1:]) else ""
    rounds = ", ".join(f"{tally.rounds[manner]} {manner}" for manner in MANNERS)
    rounds += f", with {tally.interruptions} interruptions by voice"
    return [
        Check("no underrun for the well-behaved", f"{underruns} in {len(heard)} sentences{theft}", not underruns),
        Check("none of them refused", "; ".join(map(str, [len(errors), *errors[:3]])), not errors),
        Check(
            "every speak answered once",
            "; ".join([f"{tally.speaks} in rounds of {rounds}", *tally.faults[:5]]),
            not tally.faults,
        ),
        Check("no internal error", f"{failures:.0f}", not failures),
        Check("every slot, session and call freed", f"{held:.0f} held", not held),
        Check(
            f"memory within {_MAX_GROWTH:.0%} of its level after {_BASELINE_SHARE * plan.hold_s:.0f} s",
            f"{early_mb:.0f} MB, then {late_mb:.0f} MB",
            late_mb <= (1 + _MAX_GROWTH) * early_mb,
        ),
    ]


async def _flood(plan: BenchPlan, capacity: int, queue_timeout_s: float, progress: ShowProgress) -> list[Check]:
    longer = replace(plan, hold_s=plan.ramp_s + plan.hold_s)  # The queue fills for as long again as the ramp.
    heard = (await loads.held(longer, "websocket", _OVERLOAD * capacity, progress, stops_early=False)).measurements
    from_s = min(m.sent_at_s for m in heard) + 2 * plan.ramp_s
    until_s = from_s + plan.hold_s
    playing = [(m.sent_at_s + (m.first_packet_s or 0.0), m.audio_s) for m in heard if not m.error]
    served = sum(max(0.0, min(at_s + audio_s, until_s) - max(at_s, from_s)) for at_s, audio_s in playing) / plan.hold_s
    underruns, refused = sum(m.underruns for m in heard), [m for m in heard if m.error]
    slowest_s = max((m.total_s for m in refused), default=0.0)
    return [
        Check(
            f"{_MIN_SERVED:.0%} of capacity served at {_OVERLOAD}× the load",
            f"{served:.1f} listeners at a time, of a capacity of {capacity}",
            served >= _MIN_SERVED * capacity,
        ),
        Check("no underrun", f"{underruns} in {len(playing)} sentences", not underruns),
        Check(
            "the rest refused in time",
            f"{len(refused)} refused, the slowest after {slowest_s:.1f} s",
            all(m.error == "overloaded" for m in refused) and slowest_s <= queue_timeout_s + _REFUSAL_SLACK_S,
        ),
    ]


async def _when_idle(plan: BenchPlan) -> dict[str, float]:
    """The metrics by name, and `internal` for the errors of that code."""
    give_up_at_s = time.monotonic() + 2 * _PEER_TIMEOUT_S
    async with http_client(plan.api_key) as http:
        while True:
            families = text_string_to_metric_families((await http.get(f"{plan.url}/metrics")).text)
            samples = [sample for family in families for sample in family.samples]
            errors = [s.value for s in samples if s.name == "voxwire_errors_total" and s.labels["code"] == "internal"]
            metrics = {sample.name: sample.value for sample in samples} | {"internal": sum(errors)}
            if time.monotonic() > give_up_at_s or not any(metrics[f"voxwire_{name}"] for name in _HELD):
                return metrics
            await asyncio.sleep(0.25)


def _give_way() -> None:
    """Real callers bring their own processors."""
    if hasattr(os, "nice"):
        os.nice(10)
