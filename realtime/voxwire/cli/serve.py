"""Run the server."""

import gc
import logging
import os
from argparse import ArgumentParser, Namespace

from voxwire.base.errors import EngineLost
from voxwire.cli.flags import add_server_flags, add_wyoming_flags, config_from
from voxwire.monitoring.logs import configure_logs
from voxwire.monitoring.outlets import finish_output


def add_arguments(parser: ArgumentParser) -> None:
    add_server_flags(parser)
    add_wyoming_flags(parser)


def run(arguments: Namespace) -> int:
    gc.disable()  # Imports make many objects and no garbage, so collecting would only slow the start.
    from voxwire.server.app import Application
    from voxwire.server.process import Server

    gc.freeze()
    gc.enable()
    config = config_from(arguments)
    configure_logs(config.log)
    try:
        Server(config, Application(config)).run()
    except EngineLost:
        logging.shutdown()
        finish_output()
        os._exit(1)  # Python would wait for the model's threads, which may never end.
    return 0
