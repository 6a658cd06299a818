"""Puts the same listeners on the real server and on the bare one, and compares their CPU time for each patch."""

import asyncio
import gc
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
from uvicorn.loops.auto import auto_loop_factory

from voxwire.audio.pcm import Samples
from voxwire.base.errors import SetupError
from voxwire.tools.bench import loads
from voxwire.tools.bench.figures import PATCH_S
from voxwire.tools.bench.host.speech import UTTERANCES
from voxwire.tools.bench.host.steps import FIXED_S, PER_STREAM_S
from voxwire.tools.bench.plan import BenchPlan, Series
from voxwire.tools.bench.process import RunningServer, running_program


@dataclass(frozen=True)
class HostResults:
    plain: Series
    with_marks: Series
    bare: Series

    def series(self) -> list[Series]:
        return [self.bare, self.plain, self.with_marks]

    def conclusions(self) -> Iterator[str]:
        yield f"Simulated: each step only waits, for {1000 * FIXED_S:g} ms + {1000 * PER_STREAM_S:g} ms a stream."
        bare_us = _cpu_us_per_patch(self.bare)
        yield f"CPU time for a patch, {self.bare.name}: {bare_us:.0f} µs."
        for series in (self.plain, self.with_marks):
            ours_us = _cpu_us_per_patch(series)
            yield f"CPU time for a patch, {series.name}: {ours_us:.0f} µs, or {ours_us / bare_us:.2f}× as much."


def measure_host(
    recordings: dict[str, Samples],
    listeners: int,
    hold_s: float,
    fields: dict[str, object],
    progress: loads.ShowProgress,
) -> HostResults:
    """The listeners who ask for marks add `fields` to their requests."""
    gc.freeze()  # A long collection in this process would count as its listeners' underruns.

    def hold(server: RunningServer, name: str, texts: tuple[str, ...], **options: object) -> Series:
        plan = BenchPlan(server.url, ("websocket",), texts, hold_s=hold_s, options=options, server_pid=server.pid)
        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            series = runner.run(loads.held(plan, "websocket", listeners, progress, stops_early=False))
        return replace(series, name=f"{name}, {listeners} listeners")

    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "speech.npz", allow_pickle=False, **recordings)
        with running_program([sys.executable, "-m", "voxwire.tools.bench.host.device", str(file)]) as server:
            plain = hold(server, "voxwire", UTTERANCES)
            with_marks = hold(server, "voxwire with marks", UTTERANCES, **{"marks": True, **fields})
    packets = _packets_by_text(plain)
    with running_program([sys.executable, "-m", "voxwire.tools.bench.host.bare", json.dumps(packets)]) as server:
        return HostResults(plain, with_marks, hold(server, "bare websockets", tuple(packets)))


def _packets_by_text(series: Series) -> dict[str, int]:
    heard_s = {text: [m.audio_s for m in series.measurements if m.text == text and not m.error] for text in UTTERANCES}
    if not any(heard_s.values()):
        raise SetupError(f"no request succeeded; the first failed with {series.measurements[0].detail}")
    return {text: round(fmean(audio_s) / PATCH_S) for text, audio_s in heard_s.items() if audio_s}


def _cpu_us_per_patch(series: Series) -> float:
    patches = sum(measurement.audio_s for measurement in series.measurements) / PATCH_S
    return 1e6 * series.cpu_s / patches if patches and series.cpu_s else math.nan
