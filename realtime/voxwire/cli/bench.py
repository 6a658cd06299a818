"""Measure first packet, RTF and underruns at the client, beside the stock runtime."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from voxwire.bench import report
from voxwire.bench.peers import Peer, StockPiper, VoxcpmPackage
from voxwire.bench.process import running_server
from voxwire.bench.prompts import PROMPTS
from voxwire.bench.run import Plan, run_alone, run_together
from voxwire.cli.flags import add_model_flags, config_from, positive
from voxwire.cli.table import print_table
from voxwire.client import connect


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--url", help="a running server; by default one is started on loopback")
    add_model_flags(parser)
    parser.add_argument(
        "--transport", choices=["websocket", "webrtc"], default="websocket", help="webrtc runs beside websocket"
    )
    parser.add_argument("--marks", action="store_true", help="ask for marks too")
    parser.add_argument("--listeners", type=positive, default=8, metavar="N", help="at once (%(default)s)")
    parser.add_argument(
        "--prompts", type=positive, default=len(PROMPTS), metavar="N", help="of the %(default)s built in"
    )
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="with one listener (%(default)s)")
    parser.add_argument("--max-audio-ms", type=positive, metavar="MS", help="cut each utterance, for slow models")
    parser.add_argument("--no-peer", action="store_true", help="leave the stock runtime out")


def run(arguments: Namespace) -> int:
    config = config_from(arguments)
    count = min(arguments.prompts, len(PROMPTS))
    prompts = tuple(PROMPTS[index * len(PROMPTS) // count] for index in range(count))
    max_audio_s = arguments.max_audio_ms / 1000 if arguments.max_audio_ms else None
    transports = tuple(dict.fromkeys(["websocket", arguments.transport]))
    with ExitStack() as stack:
        server = None if arguments.url else stack.enter_context(running_server(_server_flags(arguments)))
        url, pid = (server.url, server.pid) if server else (arguments.url, None)
        model, realtime = asyncio.run(_describe(url))
        plan = Plan(
            url, realtime, transports, arguments.listeners, prompts, arguments.rounds, max_audio_s, arguments.marks, pid
        )
        peer: Peer | None = None
        if not arguments.no_peer:
            _progress("loading the peer")
            peer = StockPiper(config, PROMPTS[4]) if model == "piper" else VoxcpmPackage(config)
        alone, theirs = asyncio.run(run_alone(plan, peer, _progress))
        together = [asyncio.run(run_together(plan, transport, _progress)) for transport in transports]
    _progress("")
    print_table(report.HEADER, [report.row(series) for series in (theirs, *alone, *together) if series])
    print("\n".join(report.conclusions(plan, alone, together, theirs)))
    return int(any(m.error for series in alone + together for m in series.measurements))


def _server_flags(arguments: Namespace) -> list[str]:
    names = ("model", "checkpoint", "device", "config")
    return [f"--{name}={value}" for name in names if (value := getattr(arguments, name)) is not None]


async def _describe(url: str) -> tuple[str, bool]:
    async with connect(url) as client:
        return client.ready["model"], client.ready["realtime"]


def _progress(line: str) -> None:
    print(f"\r{line:<40}", end="" if line else "\r", file=sys.stderr, flush=True)
