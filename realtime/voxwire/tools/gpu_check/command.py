"""The command line of scripts/check_gpu.py, and its table of stages."""

import argparse
import json
import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from voxwire.base.model_settings import VoxCPM2Config
from voxwire.tools.bench import machine
from voxwire.tools.bench.figures import HOLD_S
from voxwire.tools.gpu_check.loads import Loads, measure_capacity, measure_first_packet, measure_new_voices, with_engine
from voxwire.tools.gpu_check.model import Subject
from voxwire.tools.gpu_check.parity import check_parity
from voxwire.tools.gpu_check.passes import measure_passes, measure_switches
from voxwire.tools.gpu_check.runner import Finding, Report, Stage, run_stages

# The weights are seconds of a budget of 540. The first stage in each precision also compiles Triton's kernels.
_WEIGHTS = {
    "machine": 20,
    "float32": 70,
    "bfloat16": 70,
    "passes": 65,
    "switches": 60,
    "new-voice": 60,
    "first-packet": 65,
    "capacity": 130,
}
_USUAL_STAGES = "float32", "bfloat16", "first-packet", "capacity"
_TINY_CONFIG = VoxCPM2Config(inference_timesteps=3, context_positions=512)


def main(started_s: float) -> int:
    """The budget counts from `started_s`, a `time.monotonic()` from before torch was imported."""
    parser = _parser()
    arguments = parser.parse_args()
    names = {"machine", *(_WEIGHTS if arguments.all else arguments.stage or _USUAL_STAGES)}
    names -= {"capacity"} if arguments.no_capacity else set()
    config = replace(_TINY_CONFIG if arguments.tiny else VoxCPM2Config(), compile=arguments.compile)
    subject = Subject(arguments.device, arguments.tiny, config)
    stages = _stages(subject, Loads(arguments.listeners, arguments.rate, arguments.seconds))
    try:
        report = Report(arguments.out or Path(tempfile.mkdtemp(prefix="voxwire-gpu-")))
    except OSError as error:
        parser.exit(1, f"cannot write to {error.filename}: {error.strerror}\n")
    report.say(f"Saving to {report.log.parent}")
    run_stages([stage for stage in stages if stage.name in names], started_s + arguments.budget, report)
    failed = ", ".join(report.failed_stages)
    report.say(f"\nThese stages FAILED: {failed}. Their log is {report.log}" if failed else "\nEvery check passed.")
    return int(bool(failed))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Check and measure VoxCPM2 on a GPU. See docs/how-to/gpu.md.")
    parser.allow_abbrev, add, which = False, parser.add_argument, parser.add_mutually_exclusive_group()
    which.add_argument("--all", action="store_true", help=f"every stage, not only {', '.join(_USUAL_STAGES)}")
    which.add_argument("--stage", action="append", choices=_WEIGHTS, help="only this stage; may be repeated")
    add("--budget", type=_positive, default=math.inf, metavar="SECONDS", help="for the whole run (no limit)")
    add("--out", type=Path, metavar="DIR", help="for the results and the log (a new temporary folder)")
    add("--device", default="cuda", help="(%(default)s)")
    add("--tiny", action="store_true", help="a toy model, to try this command itself")
    add("--compile", action="store_true", help="with torch.compile")
    add("--listeners", type=_count, default=64, help="for the figures under load (%(default)s)")
    add("--rate", type=_positive, default=20.0, help="requests a second, for the first packet (%(default)g)")
    add("--seconds", type=_positive, help=f"that each load is held ({HOLD_S:g}, or what fits the budget)")
    add("--no-capacity", action="store_true", help="leave out the search, which is the longest stage")
    return parser


def _stages(subject: Subject, loads: Loads) -> list[Stage]:
    runs = {
        "machine": partial(_describe_machine, subject),
        "float32": partial(check_parity, subject, torch.float32),
        "bfloat16": partial(check_parity, subject, torch.bfloat16),
        "passes": partial(measure_passes, subject),
        "switches": partial(measure_switches, subject),
        "new-voice": partial(with_engine, measure_new_voices, subject, loads),
        "first-packet": partial(with_engine, measure_first_packet, subject, loads),
        "capacity": partial(with_engine, measure_capacity, subject, loads),
    }
    return [Stage(name, _WEIGHTS[name], run, is_vital=name == "machine") for name, run in runs.items()]


def _describe_machine(subject: Subject, deadline_s: float) -> Iterator[Finding]:
    device = subject.device
    facts = machine.hardware() | machine.versions()
    yield Finding(json.dumps(facts), facts)
    if not subject.is_rehearsal:
        rates = {name: round(rate, 1) for name, rate in machine.peak_rates(device).items()}
        yield Finding(json.dumps(rates), rates)


def _positive(text: str) -> float:
    if not (number := float(text)) > 0:
        raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
    return number


def _count(text: str) -> int:
    _positive(text)
    return int(text)
