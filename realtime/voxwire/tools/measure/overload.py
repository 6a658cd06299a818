"""Sends more listeners than a server can carry, to show that they wait or are refused, and that none stutters.

Every other request is a paragraph, whose sentences grow longer. Flags that are not listed go to `voxwire serve`.
"""

import asyncio
from argparse import ArgumentParser

from voxwire.tools.bench import loads
from voxwire.tools.bench.figures import percentile
from voxwire.tools.bench.plan import BenchPlan
from voxwire.tools.bench.process import running_server
from voxwire.tools.bench.prompts import PROMPTS

_TEXTS = tuple(" ".join(PROMPTS[first % 4 :: 4]) if first % 2 else text for first, text in enumerate(PROMPTS))


def main() -> None:
    parser = ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("trials", nargs="+", metavar="N[:VOICE,…]", help="listeners, and the voices that they take")
    parser.add_argument("--seconds", type=float, default=15.0, help="of each trial (%(default)g)")
    arguments, flags = parser.parse_known_args()
    with running_server(flags) as server:
        for trial in arguments.trials:
            count, _, voices = trial.partition(":")
            mixed = tuple(filter(None, voices.split(",")))
            plan = BenchPlan(server.url, ("websocket",), _TEXTS, mixed_voices=mixed, hold_s=arguments.seconds)
            asked = asyncio.run(loads.held(plan, "websocket", int(count), lambda _: None, False)).measurements
            spoken = [it for it in asked if not it.error]
            first_ms = " / ".join(f"{1000 * percentile((it.first_packet_s for it in spoken), p):.0f}" for p in (50, 95))
            print(
                f"{trial}: {len(spoken)} spoken ({sum(it.audio_s for it in spoken):.0f} s), "
                f"{len(asked) - len(spoken)} refused, "
                f"{sum(it.underruns for it in asked)} underruns, first packet {first_ms} ms (p50 / p95)",
                flush=True,
            )


if __name__ == "__main__":
    main()
