"""Run the server."""

from argparse import ArgumentParser, Namespace

from voxwire.cli.flags import add_model_flags, config_from


def add_arguments(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--host", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, help="8091; 0 takes any free port")
    parser.add_argument("--data-dir", metavar="DIR", help="where voices are kept (~/.local/share/voxwire)")


def run(arguments: Namespace) -> int:
    from voxwire.app import Application
    from voxwire.server import Server

    config = config_from(arguments)
    Server(config, Application(config)).run()
    return 0
