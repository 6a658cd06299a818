"""Measure first packet, underruns and capacity at the client, beside the stock runtime."""

import asyncio
import importlib.util
import json
import re
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from voxwire.backends.upstream.dialects import DIALECTS
from voxwire.base.errors import SetupError, attempting
from voxwire.base.extras import require_extra
from voxwire.base.terminal import print_table, show_progress
from voxwire.cli.flags import (
    add_key_flag,
    add_model_flags,
    add_request_flags,
    config_from,
    model_flags,
    names,
    positive,
    positive_number,
)
from voxwire.config import Config
from voxwire.tools.bench import report, target
from voxwire.tools.bench.figures import HOLD_S
from voxwire.tools.bench.peers import DirectBackend, DirectUpstream, Peer, StockPiper, voxcpm_packages
from voxwire.tools.bench.plan import BenchPlan, Results
from voxwire.tools.bench.process import WYOMING_FLAGS, RunningServer, running_server
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.bench.record import write_json
from voxwire.tools.bench.run import run_plan
from voxwire.tools.bench.stock_kokoro import StockKokoro
from voxwire.tools.bench.throughput import stock_piper_throughput
from voxwire.tools.bench.wordings import HOSTED_OVER_HTTP, SERVED_DIALECTS

_DEFAULT_LISTENERS, _HOST_LISTENERS = 8, 400
_NOT_WITH_HOST = "url", "simulate", "rate", "burst", "capacity", "hold", "mix", "start", "clip", "direct"
_CLIP_VOICE = "bench"
_DIRECT_SEED = 1
_STDOUT = object()  # what --json stands for when it names no file
_PLOT_SUFFIXES = ".png", ".svg", ".pdf"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--url", help="a running server; by default one is started on loopback")
    add_model_flags(parser)
    transports = "websocket", "webrtc", "http"
    add("--transport", choices=transports, default="websocket", help="http with --url suits any OpenAI-style server")
    add(
        "--dialect",
        choices=[*SERVED_DIALECTS, *DIALECTS],
        nargs="+",
        default=["openai"],
        help=f"any of {', '.join(SERVED_DIALECTS)}, beside the native protocol; or that of another server at --url, "
        "over http (openai)",
    )
    add("--simulate", action="store_true", help="run the scheduler on a virtual GPU instead")
    add(
        "--host", dest="measures_host", action="store_true", help="measure the server around a simulated device instead"
    )
    add("--count", action="store_true", help="count VoxCPM2's kernels and bytes for a GPU instead, without one")
    add("--start", action="store_true", help="time a second start, from the command to the first speech, instead")
    add = parser.add_argument_group("loads, after one listener alone").add_argument
    add("--listeners", type=positive, metavar="N", help=f"at once ({_DEFAULT_LISTENERS}, if no load is named)")
    add("--rate", type=positive_number, metavar="PER_S", help="callers who arrive at random (Poisson)")
    add("--burst", type=positive, metavar="N", help="callers who ask at the same moment")
    add("--capacity", action="store_true", help="search for the most listeners that it holds")
    add("--hold", type=positive, metavar="N", help="one trial of that search, with N listeners")
    add("--mix", type=names, default=[], metavar="A,B,C", help="voices, which the listeners take in turn")
    add("--seconds", type=positive_number, default=HOLD_S, help="of --rate and of each trial (%(default)g)")
    add = parser.add_argument_group("requests").add_argument
    add("--prompts", type=positive, default=len(PROMPTS), metavar="N", help="of the %(default)s built in")
    add("--rounds", type=positive, default=3, metavar="N", help="with one listener (%(default)s)")
    add("--max-audio-ms", type=positive, metavar="MS", help="cut each utterance, for slow models")
    add("--marks", action="store_true", help="ask for marks too")
    add("--clip", type=Path, metavar="FILE", help="speak in a voice stored from this recording")
    add_request_flags(parser)
    add_key_flag(parser)
    add = parser.add_argument_group("comparisons and results").add_argument
    add("--no-peer", action="store_true", help="leave the stock runtime out")
    add(
        "--direct",
        action="store_true",
        help="also call the backend, or the upstream, directly, to show what the server adds",
    )
    add(
        "--json",
        type=Path,
        nargs="?",
        const=_STDOUT,
        metavar="FILE",
        help="write every measurement, with hardware and versions; with --count and no FILE, print the counts",
    )
    add("--plot", type=Path, metavar="FILE", help=f"draw first packets, as {', '.join(_PLOT_SUFFIXES)}")


def run(arguments: Namespace) -> int:
    _check(arguments)
    if arguments.simulate:
        return _simulate()
    if arguments.measures_host:
        return _measure_host(arguments.listeners or _HOST_LISTENERS, arguments.seconds, arguments.fields)
    if arguments.count:
        return _count(arguments.json)
    config = config_from(arguments)
    if arguments.start:
        return _time_starts(arguments, config)
    with ExitStack() as stack:
        server = None if arguments.url else _start_server(arguments, stack)
        health = asyncio.run(target.health(server.url if server else arguments.url, arguments.api_key))
        plan = _plan(arguments, server, health)
        if arguments.clip and server:
            target.store_voice(server.url, _CLIP_VOICE, arguments.clip, arguments.api_key)
        show_progress("loading the peers")
        peers = [] if arguments.no_peer else _peers(arguments, config, health.get("model"), plan)
        direct = _direct(config) if arguments.direct else None
        stock = next((partial(stock_piper_throughput, p.path) for p in peers if isinstance(p, StockPiper)), None)
        results = run_plan(plan, peers, direct, None if plan.mixed_voices else stock, show_progress)
        health = asyncio.run(target.health(plan.url, plan.api_key))
    print_table(report.HEADER, [report.row(series) for series in results.series()])
    for line in (*report.conclusions(plan, results), *report.server_facts(health)):
        print(line)
    _write_files(arguments, config, plan, results, {**health, "description": server.description} if server else health)
    # A search for capacity is meant to find failures.
    has_failed = any(m.error for s in results.alone + results.together + results.arrivals for m in s.measurements)
    return int(has_failed or bool(plan.held_listeners and not results.capacity))


def _check(arguments: Namespace) -> None:
    """Before minutes are spent."""
    is_measuring = arguments.measures_host or any(getattr(arguments, name) for name in (*_NOT_WITH_HOST, "plot"))
    if arguments.count and (is_measuring or arguments.fields or model_flags(arguments)):
        raise SetupError("--count counts the published VoxCPM2 with the default settings, and takes only --json")
    if arguments.json is _STDOUT and not arguments.count:
        raise SetupError("--json needs a FILE, unless it goes with --count")
    if arguments.measures_host and (unused := [name for name in _NOT_WITH_HOST if getattr(arguments, name)]):
        raise SetupError(f"--host has its own server, and takes --listeners, --seconds and --fields, not --{unused[0]}")
    if arguments.measures_host and (model_flags(arguments) or arguments.transport != "websocket"):
        raise SetupError("--host simulates the model, and uses the WebSocket: leave out the flags that choose those")
    others = *_NOT_WITH_HOST, "fields", "measures_host", "listeners", "json", "plot"
    if arguments.start and sum(bool(getattr(arguments, name)) for name in others) > 1:
        raise SetupError("--start starts its own servers, and takes only the model's flags, --rounds and --no-peer")
    if arguments.hold and arguments.capacity:
        raise SetupError("--hold is one trial of the search that --capacity makes: give one of the two")
    for file in (file for file in (arguments.json, arguments.plot) if isinstance(file, Path)):
        if arguments.simulate or arguments.measures_host:
            flag = "--host" if arguments.measures_host else "--simulate"
            raise SetupError(f"{flag} only prints: leave out --json and --plot")
        if file.is_dir() or not file.parent.is_dir():
            raise SetupError(f"cannot write {file}: it must name a file in a folder that exists")
    if arguments.plot:
        require_extra("plot", "matplotlib")
        if arguments.plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise SetupError(f"--plot must end in one of {', '.join(_PLOT_SUFFIXES)}, got {arguments.plot}")
    if arguments.clip and (arguments.url or arguments.direct):
        raise SetupError("--clip goes with neither --url nor --direct; name a server's voice with --fields")
    if arguments.clip and not arguments.clip.is_file():
        raise SetupError(f"cannot read {arguments.clip}: no such file")
    _check_dialects(arguments)
    if arguments.transport == "http" and arguments.marks:
        raise SetupError("--marks needs the WebSocket or WebRTC")
    if fixed := arguments.fields.keys() & {"text", "input", "stream", "response_format", "max_audio_s", "dialect"}:
        raise SetupError(f"--fields cannot set {min(fixed)}: the benchmark does")


def _check_dialects(arguments: Namespace) -> None:
    served, is_tcp = _served_dialects(arguments), (arguments.url or "").startswith("tcp://")
    if len(arguments.dialect) > max(1, len(served)):
        raise SetupError(f"--dialect takes any of {', '.join(SERVED_DIALECTS)}, or else one other dialect")
    if not served and arguments.dialect != ["openai"] and not (arguments.url and arguments.transport == "http"):
        raise SetupError("--dialect needs --url and --transport http")
    if is_tcp and (served != ["wyoming"] or arguments.transport != "websocket" or arguments.direct):
        raise SetupError("a tcp:// URL needs --dialect wyoming, and no other dialect, --transport or --direct")
    if "wyoming" in served and arguments.url and not (is_tcp and re.search(r":\d+/?$", arguments.url)):
        raise SetupError("with --dialect wyoming, --url must be like tcp://127.0.0.1:10200, or be left out")
    if served and (arguments.measures_host or arguments.simulate or arguments.count or arguments.start):
        raise SetupError(f"--dialect {served[0]} does not go with --host, --simulate, --count or --start")
    if served and (arguments.marks or arguments.fields.keys() - {"voice"}):
        raise SetupError(f"--dialect {served[0]} takes no --marks, and only a voice from --fields")


def _served_dialects(arguments: Namespace) -> list[str]:
    return [name for name in arguments.dialect if name in SERVED_DIALECTS]


def _transports(arguments: Namespace) -> tuple[str, ...]:
    served, is_http = _served_dialects(arguments), arguments.transport == "http"
    if arguments.url and "wyoming" in served:
        return ("wyoming",)
    if arguments.url and is_http and not served:
        return ("http",)
    over_http = [name for name in HOSTED_OVER_HTTP if is_http and name.split()[0] in served]
    return tuple(dict.fromkeys(["websocket", arguments.transport, *served, *over_http]))


def _start_server(arguments: Namespace, stack: ExitStack) -> RunningServer:
    flags = model_flags(arguments)
    if arguments.clip:  # The user's own voices are left alone.
        flags.append(f"--data-dir={stack.enter_context(tempfile.TemporaryDirectory())}")
    if "wyoming" in arguments.dialect:
        flags += WYOMING_FLAGS
    return stack.enter_context(running_server(flags))


def _plan(arguments: Namespace, server: RunningServer | None, health: dict[str, Any]) -> BenchPlan:
    count = min(arguments.prompts, len(PROMPTS))
    has_load = arguments.rate or arguments.burst or arguments.capacity or arguments.hold
    options = {
        "marks": arguments.marks,
        "voice": arguments.clip and _CLIP_VOICE,
        "seed": arguments.direct and _DIRECT_SEED,
    }
    return BenchPlan(
        url=server.url if server else arguments.url,
        transports=_transports(arguments),
        prompts=tuple(PROMPTS[(2 * index + 1) * len(PROMPTS) // (2 * count)] for index in range(count)),
        realtime=health.get("realtime", True),
        rounds=arguments.rounds,
        listeners=arguments.listeners or (None if has_load else _DEFAULT_LISTENERS),
        rate_per_s=arguments.rate,
        burst=arguments.burst,
        finds_capacity=arguments.capacity,
        held_listeners=arguments.hold,
        mixed_voices=tuple(arguments.mix),
        hold_s=arguments.seconds,
        max_audio_s=arguments.max_audio_ms / 1000 if arguments.max_audio_ms else None,
        options={name: value for name, value in options.items() if value} | arguments.fields,
        api_key=arguments.api_key,
        server_pid=server.pid if server else None,
        dialect="openai" if _served_dialects(arguments) else arguments.dialect[0],
        wyoming_url=server.wyoming_url if server else None,
    )


def _peers(arguments: Namespace, config: Config, model: str | None, plan: BenchPlan) -> list[Peer]:
    """None for a server that is not voxwire."""
    if model == "voxcpm2":
        return [*voxcpm_packages(config, arguments.clip, plan.max_audio_s, _sampling(config, plan))]
    if model == "kokoro":
        return [StockKokoro(config, arguments.fields.get("voice"))]
    return [StockPiper(config)] if model == "piper" else []


def _direct(config: Config) -> Peer:
    return DirectUpstream(config.upstream, _DIRECT_SEED) if config.upstream.url else DirectBackend(config, _DIRECT_SEED)


def _sampling(config: Config, plan: BenchPlan) -> dict[str, Any]:
    names = "inference_timesteps", "cfg_value"
    return {name: plan.options.get(name, getattr(config.voxcpm2, name)) for name in names}


def _write_files(
    arguments: Namespace, config: Config, plan: BenchPlan, results: Results, server: dict[str, Any]
) -> None:
    if arguments.json:
        with attempting(f"write {arguments.json}"):
            write_json(arguments.json, plan, results, server, _sampling(config, plan))
    if arguments.plot:
        from voxwire.tools.bench.plot import write_plot

        with attempting(f"write {arguments.plot}"):
            write_plot(arguments.plot, results, server.get("description") or plan.url)


def _time_starts(arguments: Namespace, config: Config) -> int:
    from voxwire.backends.catalog import choose_model
    from voxwire.backends.piper.files import find_voice
    from voxwire.tools.bench.start import time_starts

    voice = find_voice(config.checkpoint) if choose_model(config)[0] == "piper" and not arguments.no_peer else None
    starts = time_starts(model_flags(arguments), arguments.api_key, voice, arguments.rounds, show_progress)
    show_progress("")
    print("\n".join(starts.conclusions()))
    return 0


def _measure_host(listeners: int, hold_s: float, fields: dict[str, object]) -> int:
    from voxwire.tools.bench.host import speech
    from voxwire.tools.bench.host.run import measure_host

    show_progress("recording speech for the simulated device")
    results = measure_host(speech.record_with_piper(), listeners, hold_s, fields, show_progress)
    print_table(["simulated", *report.HEADER[1:]], [report.row(series) for series in results.series()])
    print("\n".join(results.conclusions()))
    return int(any(measurement.error for measurement in results.plain.measurements))


def _count(destination: object) -> int:
    if importlib.util.find_spec("triton") is None:
        raise SetupError("--count needs Triton, which exists only for Linux: pip install triton")
    from voxwire.tools.bench import count

    counts = count.count()
    text = json.dumps(asdict(counts), indent=1)
    if destination is _STDOUT:
        print(text)
        return 0
    print_table(count.HEADER, counts.rows())
    if isinstance(destination, Path):
        with attempting(f"write {destination}"):
            destination.write_text(text + "\n")
    return 0


def _simulate() -> int:
    from voxwire.tools.simulation import report as simulation

    rows, conclusions = list(simulation.rows(show_progress)), list(simulation.conclusions(show_progress))
    print_table(simulation.HEADER, rows)
    print("\n".join(conclusions))
    return 0
