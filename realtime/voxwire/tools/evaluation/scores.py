"""Holds an evaluation's saved scores, and decides which changes from an earlier run are regressions."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ValidationError

from voxwire.base.errors import SetupError, attempting
from voxwire.base.validation import Strict, explain
from voxwire.tools.evaluation.faults import FAULTS

HEADER = ["", "items", "error rate", *(fault.replace("_", " ") for fault in FAULTS), "failed"]
STOCK, STOCK_KOKORO = "stock Piper", "whole graph"
_TOLERATED_RATE = 0.02  # or one word, if that is more
_TOLERATED_STRETCH = 0.06  # 44.1 kHz for 48 is 8%


class Score(Strict):
    number: int
    group: str
    condition: str
    text: str
    heard: str
    errors: int
    units: int
    duration_s: float
    faults: dict[str, int]
    failure: str | None


class Run(Strict):
    version: Literal[1] = 1
    model: str | None
    whisper: str
    skipped: dict[str, str]  # why, by name
    scores: list[Score]


class Total(NamedTuple):
    items: int
    errors: int
    units: int
    duration_s: float
    faults: dict[str, int]
    failures: int

    @property
    def rate(self) -> float:
        return self.errors / self.units


def totals(scores: list[Score]) -> dict[str, Total]:
    def name_of(score: Score) -> str:
        return f"{score.group}, {score.condition}"

    result = {}
    for name, group in groupby(sorted(scores, key=name_of), name_of):
        own = list(group)
        faults = {fault: sum(score.faults.get(fault, 0) for score in own) for fault in FAULTS}
        counts = len(own), sum(score.errors for score in own), sum(score.units for score in own)
        result[name] = Total(
            *counts, sum(score.duration_s for score in own), faults, sum(bool(score.failure) for score in own)
        )
    return result


def rows(run: Run) -> list[list[str]]:
    return [
        [name, str(total.items), f"{total.rate:.1%}", *map(str, total.faults.values()), str(total.failures)]
        for name, total in totals(run.scores).items()
    ]


def regressions(run: Run, saved: Run) -> Iterator[str]:
    """Over the items that both runs have."""
    for name in sorted(run.skipped.keys() - saved.skipped.keys()):
        if name in {score.group for score in saved.scores}:
            yield f"{name} is now skipped: {run.skipped[name]}"
    keys = [
        {(s.text, s.condition) for s in each.scores if s.condition not in (STOCK, STOCK_KOKORO)}
        for each in (run, saved)
    ]
    if not (shared := keys[0] & keys[1]):
        yield "the two runs have no item in common"
    now, before = (totals([s for s in each.scores if (s.text, s.condition) in shared]) for each in (run, saved))
    for name, total in now.items():
        old = before[name]
        if total.errors - old.errors > max(1, _TOLERATED_RATE * total.units):
            yield f"{name}: the error rate rose from {old.rate:.1%} to {total.rate:.1%}"
        for fault in (fault for fault in FAULTS if total.faults[fault] > old.faults[fault]):
            yield f"{name}: {fault.replace('_', ' ')} rose from {old.faults[fault]} to {total.faults[fault]}"
        if abs(total.duration_s - old.duration_s) > _TOLERATED_STRETCH * old.duration_s:
            yield f"{name}: the audio lasts {total.duration_s:.1f} s, and it lasted {old.duration_s:.1f} s"


def read_run(path: Path) -> Run:
    file = path / "run.json" if path.is_dir() else path
    try:
        with attempting(f"read {file}"):
            return Run.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise SetupError(f"{file} is not a run that voxwire eval saved: {explain(error, Run)}") from error
