"""Saves a benchmark's measurements as JSON."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from voxwire.tools.bench import report
from voxwire.tools.bench.measure import Measurement
from voxwire.tools.bench.plan import BenchPlan, Results, Series

_FORMAT = 1
_PLAN_FIELDS = (
    "transports",
    "rounds",
    "listeners",
    "rate_per_s",
    "burst",
    "held_listeners",
    "mixed_voices",
    "hold_s",
    "max_audio_s",
)
_SERVER_FIELDS = "model", "description", "realtime", "slots", "warnings", "peak_memory_mb"


def write_json(
    file: Path, plan: BenchPlan, results: Results, server: Mapping[str, Any], sampling: Mapping[str, Any]
) -> None:
    """A time that never came is null, as is what cannot be known of a server that runs elsewhere."""
    import torch

    from voxwire.tools.bench import machine

    is_own = plan.server_pid is not None
    gpu = re.search(r" on (cuda[:\d]*),", server.get("description", ""))
    record = {
        "format": _FORMAT,
        "server": {name: server.get(name) for name in _SERVER_FIELDS},
        "sampling": sampling if is_own and server.get("model") == "voxcpm2" else None,
        "hardware": machine.hardware(),
        "peak_rates": machine.peak_rates(torch.device(gpu[1] if gpu else "cpu")) if is_own else None,
        "versions": machine.versions(),
        "plan": {name: getattr(plan, name) for name in _PLAN_FIELDS},
        "conclusions": [line.strip() for line in report.conclusions(plan, results)],
        "capacity": results.capacity,
        "peer_throughputs": results.peer_throughputs,
        "series": [_series(series) for series in results.series()],
    }
    file.write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", "utf-8")


def _series(series: Series) -> dict[str, Any]:
    started_s = min(measurement.sent_at_s for measurement in series.measurements)
    requests = [_request(measurement, started_s) for measurement in series.measurements]
    return {"name": series.name, "wall_s": series.wall_s, "requests": requests}


def _request(measurement: Measurement, started_s: float) -> dict[str, Any]:
    figures = {name: value for name, value in vars(measurement).items() if name != "listener"}
    return figures | {"chars": len(measurement.text), "sent_at_s": measurement.sent_at_s - started_s}
