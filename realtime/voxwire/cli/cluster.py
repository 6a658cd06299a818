"""Run several replicas behind one address, on Ray Serve."""

import logging
import signal
import threading
from argparse import ArgumentParser, Namespace

from voxwire.base.extras import require_extra
from voxwire.cli.flags import add_server_flags, config_from
from voxwire.monitoring.logs import configure_logs

_log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_server_flags(parser)


def run(arguments: Namespace) -> int:
    require_extra("cluster", "ray")
    from voxwire.server.cluster.launch import deployed

    config, stopping = config_from(arguments), threading.Event()
    configure_logs(config.log)
    with deployed(config) as url:
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        _log.info("ready at %s: %d replicas", url, config.cluster.min_replicas)
        stopping.wait()
    return 0
