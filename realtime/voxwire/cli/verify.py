"""Compare our VoxCPM2 runtime with the voxcpm package, stage by stage, in every mode."""

import sys
from argparse import ArgumentParser, Namespace

from voxwire.cli.flags import add_checkpoint_flags, config_from, positive
from voxwire.cli.table import print_table


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint_flags(parser)
    parser.add_argument("--max-patches", type=positive, default=12, metavar="N", help="in each mode (%(default)s)")
    parser.add_argument("--seed", type=positive, default=1, help="for the noise (%(default)s)")


def run(arguments: Namespace) -> int:
    from voxwire.verify.compare import MIN_AGREEMENT_DB
    from voxwire.verify.run import verify

    config = config_from(arguments)
    results = verify(config, arguments.max_patches, arguments.seed, lambda line: print(line, file=sys.stderr))
    stages = max((result.stages_db for result in results.values()), key=len)
    rows = [["tokens", *("same" if result.same_tokens else "DIFFER" for result in results.values())]]
    for stage in stages:
        figures = (result.stages_db.get(stage) for result in results.values())
        rows.append([stage, *("-" if db is None else f"{db:.0f} dB" for db in figures)])
    rows.append(["patches, ours/package", *(f"{r.patches}/{r.reference_patches}" for r in results.values())])
    print_table(["", *results], rows)
    if failed := [mode for mode, result in results.items() if not result.passed]:
        print(
            f"FAILED: {', '.join(failed)}. Each needs {MIN_AGREEMENT_DB:.0f} dB, the same tokens and the same length."
        )
        print("If only FSQ or audio is low, a value may have sat on a rounding edge: then another --seed passes.")
        return 1
    print(f"PASSED: every figure is {MIN_AGREEMENT_DB:.0f} dB or better.")
    return 0
