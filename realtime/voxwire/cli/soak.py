"""Check that a server stays smooth among callers who misbehave, or who are too many."""

from argparse import ArgumentParser, Namespace

from voxwire.base.terminal import show_progress
from voxwire.cli.flags import add_model_flags, config_from, model_flags, positive, positive_number

_SOAK_S, _OVERLOAD_S = 600.0, 60.0


def add_arguments(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    add = parser.add_argument
    add("--seconds", type=positive_number, help=f"{_SOAK_S:g}, or {_OVERLOAD_S:g} for each trial of --overload")
    turns = "who behave, on each transport and in each dialect in turn (%(default)s)"
    add("--listeners", type=positive, default=6, metavar="N", help=turns)
    add("--overload", action="store_true", help="instead, find the capacity, and then offer three times as much")


def run(arguments: Namespace) -> int:
    from voxwire.tools.soak.run import overload, soak

    config, flags = config_from(arguments), model_flags(arguments)
    if arguments.overload:
        checks = overload(flags, arguments.seconds or _OVERLOAD_S, config.engine.queue_timeout_s, show_progress)
    else:
        checks = soak(flags, arguments.seconds or _SOAK_S, arguments.listeners, show_progress)
    show_progress("")
    for check in checks:
        print(f"{'ok    ' if check.holds else 'FAILED'} {check.name}: {check.figure}")
    return int(not all(check.holds for check in checks))
