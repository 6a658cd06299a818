"""Times voxwire.js in Chromium: from a first packet to its sound in the audio graph, and from `speak` to the ear.

    python -m voxwire.tools.measure.player [--rounds N] [flags of `voxwire serve`]

Each sentence is spoken in each way in turn, on a new connection, so the player has learned nothing. It is played for
`--played-ms`, and has a gap if any sample in the graph differs from the sample that was received.
"""

import argparse
import asyncio
from collections import defaultdict
from pathlib import Path

import numpy as np
from playwright.async_api import async_playwright

from voxwire.tools.bench.process import running_server
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.measure.chromium import launch_chromium

_WAYS = {
    "WebSocket": {},
    "WebSocket, Opus": {"speak": {"format": "opus"}},
    "WebSocket, waiting 50 ms": {"connect": {"minWaitMs": 50}},
    "WebRTC": {"connect": {"transport": "webrtc"}},
}
_COLUMNS = {"first_packet_ms": "First packet", "in_graph_ms": "Packet to sound in the graph", "to_ear_ms": "To the ear"}
_UTTERANCE_TIMEOUT_S = 60
_Figures = dict[str, float]


async def _measure(url: str, texts: list[str], played_ms: int) -> dict[str, list[_Figures]]:
    figures = defaultdict[str, list[_Figures]](list)
    async with async_playwright() as playwright, await launch_chromium(playwright) as browser:
        page = await browser.new_page()
        await page.goto(f"{url}/health")
        script = Path(__file__).with_suffix(".js").read_text("utf-8")
        await page.evaluate(script, {"ways": _WAYS, "playedMs": played_ms})
        for text in [PROMPTS[0], *texts]:
            for way in _WAYS:
                speaking = page.evaluate("(both) => speakOnce(...both)", [way, text])
                figures[way].append(await asyncio.wait_for(speaking, _UTTERANCE_TIMEOUT_S))
        print(f"Chromium {browser.version}")
    return {way: rows[1:] for way, rows in figures.items()}  # The first of each warms the browser up.


def _print_table(figures: dict[str, list[_Figures]]) -> None:
    print("| ms: p50 / p95 / most |", " | ".join(_COLUMNS.values()), "| With a gap |")
    for way, rows in figures.items():
        spreads = [_spread([row[name] for row in rows if name in row]) for name in _COLUMNS]
        gaps = f"{sum(row['has_gap'] for row in rows):.0f} of {len(rows)}" if "has_gap" in rows[0] else ""
        print(f"| {way} |", " | ".join(spreads), f"| {gaps} |")


def _spread(times_ms: list[float]) -> str:
    return " / ".join(f"{ms:.0f}" for ms in np.percentile(times_ms, [50, 95, 100])) if times_ms else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prompts", type=int, default=len(PROMPTS), help="how many of the benchmark's sentences")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--played-ms", type=int, default=1000)
    arguments, server_flags = parser.parse_known_args()
    if min(arguments.prompts, arguments.rounds, arguments.played_ms) < 1:
        parser.error("--prompts, --rounds and --played-ms must be at least 1")
    texts = list(PROMPTS[: arguments.prompts]) * arguments.rounds
    with running_server(server_flags) as server:
        _print_table(asyncio.run(_measure(server.url, texts, arguments.played_ms)))


if __name__ == "__main__":
    main()
