"""Figures from measurements."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

import numpy as np

from voxwire.bench.run import Plan, Series

HEADER = ["", "first packet ms p50/p95/p99", "first sound ms p50/p95/p99", "RTF", "underruns", "failures"]


def row(series: Series) -> list[str]:
    measurements = series.measurements
    rtfs = [m.rtf for m in measurements if m.rtf is not None]
    failures = Counter(m.error for m in measurements if m.error)
    return [
        series.name,
        _percentiles([m.first_packet_s for m in measurements]),
        _percentiles([m.first_sound_s for m in measurements]),
        f"{median(rtfs):.3f}" if rtfs else "-",
        str(sum(m.underruns for m in measurements)),
        ", ".join(f"{count} {code}" for code, count in failures.items()) or "0",
    ]


def conclusions(plan: Plan, alone: list[Series], together: list[Series], peer: Series | None) -> Iterator[str]:
    """`alone` and `together` have the WebSocket's series first, and then WebRTC's if it ran."""
    if peer:
        yield f"First packet: {first_packet_ratio(alone[0], peer):.2f}× sooner than {peer.name}."
    if not plan.realtime:  # Otherwise listeners wait for their audio to play, and throughput shows only that.
        best = throughput(together[0])
        yield f"Seconds of audio per second: {best:.3f} with {plan.listeners} listeners, which is"
        for series in filter(None, (peer, alone[0])):
            if rate := throughput(series):
                yield f"  {best / rate:.2f}× the {rate:.3f} of {series.name}"
    for calls in alone[1:]:
        pairs = zip(calls.measurements, alone[0].measurements, strict=True)
        later_s = [(call.first_sound_s or np.inf) - (socket.first_sound_s or 0.0) for call, socket in pairs]
        yield f"First sound on WebRTC: {1000 * median(later_s):+.0f} ms against the WebSocket (median of pairs)."
        yield f"Setting up a call: {_percentiles([*calls.setups_s])} ms (p50 / p95 / p99)."
    for series in together:
        if series.loop_cpu_s is not None and (audio_s := sum(m.audio_s for m in series.measurements)):
            yield f"CPU beside the model's, {series.name}: {series.loop_cpu_s / audio_s:.2%} of a core for each."


def throughput(series: Series) -> float:
    """Seconds of audio for each second."""
    return sum(m.audio_s for m in series.measurements) / series.wall_s if series.wall_s else 0.0


def first_packet_ratio(ours: Series, peer: Series) -> float:
    """How many times sooner ours comes: the median, over prompts, of the ratio of each prompt's medians."""

    def typical_s(series: Series, text: str) -> float:
        return median(m.first_packet_s or np.inf for m in series.measurements if m.text == text)

    return median(typical_s(peer, text) / typical_s(ours, text) for text in {m.text for m in ours.measurements})


def _percentiles(times_s: list[float | None]) -> str:
    """An utterance that never came counts as infinitely late."""
    ordered = [np.inf if time_s is None else 1000 * time_s for time_s in times_s]
    return " / ".join(f"{value:.0f}" for value in np.percentile(ordered, [50, 95, 99], method="inverted_cdf"))
