"""Private. The `voxwire` command: each file parses, calls and prints."""

import argparse
import io
import logging
import sys

from voxwire import __version__
from voxwire.base.errors import RequestError, SetupError
from voxwire.cli import batch, bench, cluster, evaluate, say, serve, soak, verify, voices
from voxwire.client import SpeechError

_INTERRUPTED = 130
_COMMANDS = {
    "serve": serve,
    "cluster": cluster,
    "say": say,
    "batch": batch,
    "voices": voices,
    "bench": bench,
    "soak": soak,
    "verify": verify,
    "eval": evaluate,
}


def main(argv: list[str] | None = None) -> int:
    # No abbreviations: one that works today would break when a flag is added.
    parser = argparse.ArgumentParser(prog="voxwire", description="Real-time text to speech.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"voxwire {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names come in any script, and terminals do not.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("voxwire").setLevel(logging.INFO)
    try:
        return int(arguments.run(arguments))
    except (SetupError, SpeechError, RequestError) as error:
        print(f"voxwire: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
