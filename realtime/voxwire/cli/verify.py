"""Compare our VoxCPM2 runtime with the voxcpm package, stage by stage, in every mode."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from voxwire.base.terminal import print_table, show_progress
from voxwire.cli.flags import add_checkpoint_flags, config_from, positive

if TYPE_CHECKING:
    from voxwire.tools.verify.compare import Comparison


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint_flags(parser)
    parser.add_argument("--max-patches", type=positive, default=12, metavar="N", help="in each mode (%(default)s)")
    parser.add_argument("--seed", type=positive, default=1, help="for the noise (%(default)s)")


def run(arguments: Namespace) -> int:
    from voxwire.tools.verify.run import precisions, verify

    config, passed = config_from(arguments), True
    for precision in precisions(config):
        results = verify(config, arguments.max_patches, arguments.seed, show_progress, precision)
        _print_figures(precision, results)
        passed &= _print_verdict(precision, results)
    return int(not passed)


def _print_figures(precision: str, results: dict[str, "Comparison"]) -> None:
    stages = max((result.stages_db for result in results.values()), key=len)
    rows = [["tokens", *("same" if result.same_tokens else "DIFFER" for result in results.values())]]
    for stage in stages:
        figures = (result.stages_db.get(stage) for result in results.values())
        rows.append([stage, *("-" if db is None else f"{db:.0f} dB" for db in figures)])
    rows.append(["patches, ours/package", *(f"{r.patches}/{r.reference_patches}" for r in results.values())])
    print_table([precision, *results], rows)


def _print_verdict(precision: str, results: dict[str, "Comparison"]) -> bool:
    limit = f"{next(iter(results.values())).limit_db:.0f} dB"
    failed = ", ".join(mode for mode, result in results.items() if not result.passed)
    if precision != "float32":
        verdict = f"FAILED: {failed}. Each stage needs" if failed else "PASSED: every stage has"
        print(f"{verdict} {limit} in {precision}. Free runs part ways in it, so the audio is not judged.")
    elif failed:
        print(f"FAILED: {failed}. Each needs {limit}, the same tokens and the same length.")
        print("If only FSQ or audio is low, a value may have sat on a rounding edge: then another --seed passes.")
    else:
        print(f"PASSED: every figure is {limit} or better.")
    return not failed
