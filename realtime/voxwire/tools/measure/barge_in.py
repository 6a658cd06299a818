"""How soon the server falls silent when its user speaks, and what listening costs.

    python -m voxwire.tools.measure.barge_in SPEECH_FOLDER [--phrases N] [--seconds S] [--only delay|cpu]

It starts a server with Piper. The folder holds recordings of people talking, which play the user.
"""

import argparse
import asyncio
import contextlib
import itertools
import math
import random
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from voxwire.audio.pcm import FRAME_MS, Samples, first_sound_s, frame_samples, to_s16le
from voxwire.client import connect
from voxwire.tools.bench.call import calling, decoded
from voxwire.tools.bench.figures import percentile
from voxwire.tools.bench.process import RunningServer, running_server
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.measure.sounds import phrases
from voxwire.tools.measure.talker import RATE, TRANSPORTS, Talker, talking

_USERS = 3  # on each transport, all at once
_PHRASE_S = 0.6
_REST_S = 1.05  # The server takes sounds that follow each other any sooner for its own echo.
_SENDING, _BOTH, _ = _KINDS = "a call, sending", "a call, both ways", "a microphone on a WebSocket"
_COUNTS = 1, 8
_TEXT = " ".join(PROMPTS[4:10])  # about 30 s
_MAX_SECONDS = 20


async def delay_s(talker: Talker, phrase: Samples, chance: random.Random) -> float:
    """Say a phrase over the server. Return the time from sending its first frame to the arrival of the last sound.

    A WebSocket's audio is far ahead of its player, so there the last sound is the arrival of `paused`.
    """
    await asyncio.sleep(_REST_S + chance.uniform(0, 0.1))
    if talker.call:
        talker.call.arrivals.clear()
    frame = talker.make(np.pad(phrase, (chance.randrange(frame_samples(RATE)), 0))) // FRAME_MS
    while not talker.events.empty():  # The last phrase may have been heard as two.
        talker.events.get_nowait()
    try:
        async with asyncio.timeout(2 * _PHRASE_S):
            last_s, _ = await talker.until("paused")
    except TimeoutError:
        return math.inf
    stopped_s, _ = await talker.until("speech_stopped")
    for arrival, samples in decoded(talker.call.arrivals if talker.call else []):
        if arrival.at_s < stopped_s - 0.1 and first_sound_s(to_s16le(samples), RATE) is not None:
            last_s = max(last_s, arrival.at_s)
    return last_s - talker.sent_at_s[frame]


async def interrupt(url: str, transport: str, said: list[Samples], seed: int) -> list[float]:
    async with talking(url, transport) as talker:
        await talker.send("listen", min_speech_ms=5000)  # One long text then lasts for all the phrases.
        await asyncio.sleep((chance := random.Random(f"{transport} {seed}")).uniform(0, 3))
        await talker.send("speak", text=" ".join([_TEXT] * math.ceil(len(said) / 4)))
        await talker.until("start")
        return [await delay_s(talker, phrase, chance) for phrase in said]


async def delays_s(url: str, said: list[Samples]) -> dict[str, list[float]]:
    async with asyncio.TaskGroup() as group:
        users = {
            transport: [group.create_task(interrupt(url, transport, said[n::_USERS], n)) for n in range(_USERS)]
            for transport in TRANSPORTS
        }
    return {transport: [delay for user in tasks for delay in user.result()] for transport, tasks in users.items()}


async def core_share(server: RunningServer, kind: str, count: int, talk: Samples, seconds: float) -> float:
    """Return the whole server's CPU time for each of that many clients, as a share of a core.

    The server speaks all the while on a call, from its cache, so the model is idle. Each user talks all the while.
    """
    process = psutil.Process(server.pid)
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(count):
            await asyncio.sleep(random.uniform(0, FRAME_MS / 1000))  # Users' frames do not arrive in step.
            if kind == _SENDING:
                (await stack.enter_async_context(calling(server.url))).send("speak", text=_TEXT)
                continue
            talker = await stack.enter_async_context(talking(server.url, "webrtc" if kind == _BOTH else "websocket"))
            await talker.send("listen", barge_in="off")
            talker.make(np.resize(talk, round((seconds + 5) * RATE)))
            if kind == _BOTH:
                await talker.send("speak", text=_TEXT)
        await asyncio.sleep(0.5)
        started_s, before_s = time.monotonic(), sum(process.cpu_times()[:2])
        await asyncio.sleep(seconds)
        return float(sum(process.cpu_times()[:2]) - before_s) / (time.monotonic() - started_s) / count


async def fill_cache(url: str) -> None:
    async with connect(url) as client:
        await (await client.speak(_TEXT)).read()


def report_delays(server: RunningServer, said: list[Samples]) -> Iterator[str]:
    for transport, times_s in asyncio.run(delays_s(server.url, said)).items():
        figures = " / ".join(f"{1000 * percentile(times_s, share):.0f}" for share in (50, 90, 95, 100))
        yield f"{transport}: silent after p50 / p90 / p95 / worst {figures} ms, of {len(times_s)} phrases"


def report_cpu(server: RunningServer, talk: Samples, seconds: float) -> Iterator[str]:
    asyncio.run(fill_cache(server.url))
    for count, kind in itertools.product(_COUNTS, _KINDS):
        yield f"{kind}, {count} at once: {asyncio.run(core_share(server, kind, count, talk, seconds)):.1%} of a core"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech", type=Path, help="a folder of recordings of people talking")
    parser.add_argument("--phrases", type=int, default=100, help="the most to say on each transport (%(default)s)")
    parser.add_argument("--seconds", type=float, default=8, help="for each figure of CPU time (%(default)g)")
    parser.add_argument("--only", choices=["delay", "cpu"])
    arguments = parser.parse_args()
    if not 0 < arguments.seconds <= _MAX_SECONDS:
        parser.error(f"--seconds must be over 0 and at most {_MAX_SECONDS}, since the text is no longer")
    said = phrases(arguments.speech, _PHRASE_S)[: arguments.phrases]
    if len(said) < _USERS:
        parser.error(f"it takes at least {_USERS} phrases, and there are {len(said)}")
    with running_server(["--model", "piper"], {"VOXWIRE_CACHE_MAX_MB": "20"}) as server:
        if arguments.only != "cpu":
            print(*report_delays(server, said), sep="\n", flush=True)
        if arguments.only != "delay":
            print(*report_cpu(server, np.concatenate(said), arguments.seconds), sep="\n")


if __name__ == "__main__":
    main()
