"""Runs each stage in a process of its own, within its share of the budget, and saves what it finds at once."""

import faulthandler
import json
import math
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from voxwire.base.errors import SetupError, first_line

_MAX_LOG_BYTES = 1 << 20  # of one stage; past it, the middle is dropped
_EXIT_S = 2.0  # of a stage's share is kept for ending its process


@dataclass(frozen=True)
class Finding:
    text: str
    figures: dict[str, Any] = field(default_factory=dict)
    failed: bool = False
    is_fatal: bool = False  # no later stage could work


@dataclass(frozen=True)
class Stage:
    name: str
    weight: float  # its share of the budget, against the other stages' weights
    run: Callable[[float], Iterator[Finding]]  # is given the `time.monotonic()` by which it must end
    is_vital: bool = False  # its SetupError ends the whole check


class Report:
    """Three files, each complete after every finding: summary.txt, results.jsonl and log.txt."""

    def __init__(self, folder: Path) -> None:
        self._summary, self._results, self.log = (folder / n for n in ("summary.txt", "results.jsonl", "log.txt"))
        self.failed_stages: dict[str, None] = {}  # an ordered set
        folder.mkdir(parents=True, exist_ok=True)
        for file in (self._summary, self._results, self.log):
            file.write_text("")

    def say(self, text: str) -> None:
        _append(self._summary, text)
        print(text, flush=True)

    def add(self, stage: str, finding: Finding) -> None:
        row = {"version": 1, "stage": stage, "text": finding.text, "failed": finding.failed, **finding.figures}
        # JSON has no infinity, which stands for what never came, or for an exact match.
        _append(self._results, json.dumps(json.loads(json.dumps(row), parse_constant=str)))
        self.say(f"FAILED: {finding.text}" if finding.failed else finding.text)
        if finding.failed:
            self.failed_stages[stage] = None


def run_stages(stages: Sequence[Stage], deadline_s: float, report: Report) -> None:
    """The time that a stage leaves unused is shared among the later ones."""
    for index, stage in enumerate(stages):
        started_s = time.monotonic()
        share_s = (deadline_s - started_s) * stage.weight / sum(later.weight for later in stages[index:])
        report.say(f"\n== {stage.name}" + (f", within {share_s:.0f} s" if math.isfinite(share_s) else ""))
        _append(report.log, f"== {stage.name}")
        log_start, is_fatal = report.log.stat().st_size, False
        for finding in _findings(stage, started_s + share_s - min(_EXIT_S, share_s / 4), report.log):
            report.add(stage.name, finding)
            is_fatal |= finding.is_fatal
        _shorten(report.log, log_start)
        took_s = time.monotonic() - started_s
        report.add(stage.name, Finding(f"It took {took_s:.0f} s.", {"took_s": took_s}))
        if is_fatal:
            return


def _findings(stage: Stage, deadline_s: float, log: Path) -> Iterator[Finding]:
    # A fork saves importing torch again. It is safe because this process never computes or touches the GPU.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_here, args=(stage, deadline_s, log, sender))
    process.start()
    sender.close()
    try:
        # The stage ends itself at its deadline, once it has logged where it stood.
        while receiver.poll(None if math.isinf(deadline_s) else max(0.0, deadline_s + _EXIT_S / 4 - time.monotonic())):
            if (finding := receiver.recv()) is None:
                return
            yield finding
    except EOFError:
        process.join(_EXIT_S / 4)
    finally:
        process.kill()
        process.join(_EXIT_S)
        receiver.close()
    if time.monotonic() >= deadline_s:
        yield Finding("it ran out of time. The log shows where it stood.", failed=True)
    else:
        yield Finding(f"its process ended with the status {process.exitcode}. See the log.", failed=True)


def _run_here(stage: Stage, deadline_s: float, log: Path, sender: Connection) -> None:
    with log.open("a", buffering=1, encoding="utf-8") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
        faulthandler.enable(2)
        if math.isfinite(deadline_s):
            faulthandler.dump_traceback_later(max(0.001, deadline_s - time.monotonic()), exit=True, file=2)
        try:
            for finding in stage.run(deadline_s):
                sender.send(finding)
        except SetupError as error:
            sender.send(Finding(str(error), failed=True, is_fatal=stage.is_vital))
        except Exception as error:
            traceback.print_exc(file=file)
            sender.send(Finding(f"{type(error).__name__}: {first_line(error)[:300]}", failed=True))
        sys.stdout.flush()
    sender.send(None)


def _append(file: Path, line: str) -> None:
    with file.open("a", encoding="utf-8") as opened:
        print(line, file=opened)


def _shorten(log: Path, start: int) -> None:
    """Keep the beginning and the end of what was logged from `start` on."""
    if log.stat().st_size - start > _MAX_LOG_BYTES:
        with log.open("r+b") as file:
            file.seek(-_MAX_LOG_BYTES // 2, os.SEEK_END)
            end = file.read()
            file.seek(start + _MAX_LOG_BYTES // 2)
            file.write(b"\n[...]\n" + end)
            file.truncate()
