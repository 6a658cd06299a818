"""Turns a benchmark's measurements into its table and its conclusions."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any

from voxwire.tools.bench.figures import PATCH_S, percentile
from voxwire.tools.bench.plan import BenchPlan, Results, Series

HEADER = ["", "first packet ms p50/95/99", "first sound ms", "total ms p50", "RTF", "underruns", "failures"]
_LONG_CHARS = 200


def row(series: Series) -> list[str]:
    measurements = series.measurements
    rtfs = [m.rtf for m in measurements if m.rtf is not None]
    failures = Counter(m.error for m in measurements if m.error)
    return [
        series.name,
        _percentiles([m.first_packet_s for m in measurements]),
        _percentiles([m.first_sound_s for m in measurements]),
        _percentiles([None if m.error else m.total_s for m in measurements], [50]),
        f"{median(rtfs):.3f}" if rtfs else "-",
        str(sum(m.underruns for m in measurements)),
        ", ".join(f"{count} {code}" for code, count in failures.items()) or "0",
    ]


def conclusions(plan: BenchPlan, results: Results) -> Iterator[str]:
    ours = results.alone[0]
    for peer in results.peers:
        yield f"First packet: {first_packet_ratio(ours, peer):.2f}× sooner than {peer.name}."
        if long := [text for text in plan.prompts if len(text) > _LONG_CHARS]:
            yield f"  On the long prompts: {', '.join(f'{first_packet_ratio(ours, peer, [t]):.2f}×' for t in long)}."
        yield f"First sound: {first_packet_ratio(ours, peer, moment='first_sound_s'):.2f}× sooner."
    if results.direct:
        pairs = zip(ours.measurements, results.direct.measurements, strict=True)
        added_s = [(served.first_packet_s or math.inf) - (direct.first_packet_s or 0.0) for served, direct in pairs]
        yield f"The server adds {1000 * median(added_s):.1f} ms to first packet (median of {len(added_s)} pairs)."
        # A longer first packet shows that the server has waited for a second one.
        served_ms, direct_ms = (1000 * median(m.first_audio_s for m in s.measurements) for s in (ours, results.direct))
        yield f"  Its first packet holds {served_ms:.0f} ms of audio, against {direct_ms:.0f} ms directly."
    if not plan.realtime:  # Otherwise listeners wait for their audio to play, and these show only that.
        yield from _throughputs(results)
    yield from _transports(results)
    over = f"over {plan.transports[-1]}" + f", in {len(plan.mixed_voices)} voices" * bool(plan.mixed_voices)
    if plan.held_listeners:
        outcome = "held" if results.capacity else "not held"
        yield f"Trial: {plan.held_listeners} listeners {over}, {outcome} for {plan.hold_s:g} s."
    elif results.capacity is not None:
        yield f"Capacity: {results.capacity} listeners {over}, held for {plan.hold_s:g} s."
    if results.capacity is not None and (alone := results.slowest_capacity):
        yield f"  {results.capacity / alone:.0%} of the {alone} of {results.slowest_voice} alone, the slowest voice"
    if results.capacity is not None and results.peer_throughputs:
        rate, setting = max((rate, setting) for rates in results.peer_throughputs for setting, rate in rates.items())
        share = (plan.held_listeners or results.capacity) / rate
        yield f"  {share:.0%} of stock Piper's best {rate:.1f} s of audio a second ({setting})"


def server_facts(health: dict[str, Any]) -> Iterator[str]:
    if peaks := health.get("peak_memory_mb"):
        listed = ", ".join(f"{mb / 1000:.2f} GB of {name.upper()}" for name, mb in peaks.items() if mb)
        yield f"The server's peak memory since it started: {listed}."
    for warning in health.get("warnings", ()):
        yield f"Warning from the server: {warning}"


def throughput(series: Series) -> float:
    """Seconds of audio for each second."""
    return sum(m.audio_s for m in series.measurements) / series.wall_s if series.wall_s else 0.0


def patch_time_s(series: Series) -> float:
    """For 160 ms of audio, after the first packet. NaN if there was no more."""
    later = [m for m in series.measurements if m.first_packet_s and m.audio_s > m.first_audio_s]
    rates = [(m.total_s - (m.first_packet_s or 0.0)) / (m.audio_s - m.first_audio_s) for m in later]
    return PATCH_S * median(rates) if rates else math.nan


def first_packet_ratio(ours: Series, peer: Series, texts: Iterable[str] = (), moment: str = "first_packet_s") -> float:
    """How many times sooner ours comes: the median, over prompts, of the ratio of each prompt's medians."""

    def typical_s(series: Series, text: str) -> float:
        return median(getattr(m, moment) or math.inf for m in series.measurements if m.text == text)

    texts = texts or {m.text for m in ours.measurements}
    return median(typical_s(peer, text) / typical_s(ours, text) for text in texts)


def _throughputs(results: Results) -> Iterator[str]:
    ours_s = patch_time_s(results.alone[0])
    if not math.isnan(ours_s):
        yield f"Time per patch, one stream: {1000 * ours_s:.0f} ms."
        for peer in results.peers:
            theirs_s = patch_time_s(peer)
            yield f"  {theirs_s / ours_s:.2f}× less than the {1000 * theirs_s:.0f} ms of {peer.name}"
    for crowd in results.together[:1]:
        yield f"Seconds of audio per second, {crowd.name}: {throughput(crowd):.3f}."
        for series in (*results.peers, results.alone[0]):
            if rate := throughput(series):
                yield f"  {throughput(crowd) / rate:.2f}× the {rate:.3f} of {series.name}"


def _transports(results: Results) -> Iterator[str]:
    for series in results.alone[1:]:
        pairs = list(zip(series.measurements, results.alone[0].measurements, strict=True))
        added_s = [(other.first_packet_s or math.inf) - (socket.first_packet_s or 0.0) for other, socket in pairs]
        spread = f"median of {len(pairs)} pairs{_interval(added_s)}"
        yield f"First packet, {series.name}: {1000 * median(added_s):+.1f} ms against the WebSocket ({spread})."
        later_s = [(other.first_sound_s or math.inf) - (socket.first_sound_s or 0.0) for other, socket in pairs]
        yield f"First sound, {series.name}: {1000 * median(later_s):+.0f} ms against the WebSocket (median of pairs)."
        if series.setups_s:
            yield f"Setting up a call: {_percentiles([*series.setups_s])} ms (p50 / p95 / p99)."
    for series in results.together:
        if series.loop_cpu_s is not None and (audio_s := sum(m.audio_s for m in series.measurements)):
            yield f"CPU beside the model's, {series.name}: {series.loop_cpu_s / audio_s:.2%} of a core for each."


def _interval(times_s: list[float]) -> str:
    """Give the median's 95% confidence interval, from the order statistics, if there are enough times for one."""
    if (rank := math.floor((len(times_s) - 1.96 * math.sqrt(len(times_s))) / 2 + 0.5)) < 1:
        return ""
    ordered_s = sorted(times_s)
    return f"; 95% interval {1000 * ordered_s[rank - 1]:+.1f} to {1000 * ordered_s[-rank]:+.1f}"


def _percentiles(times_s: list[float | None], percents: Iterable[int] = (50, 95, 99)) -> str:
    return " / ".join(f"{1000 * percentile(times_s, percent):.0f}" for percent in percents)
