"""The most audio that stock Piper makes in a second, with every core and no listener to keep up with."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.synchronize import Barrier
from pathlib import Path

from voxwire.base.threads import usable_cores
from voxwire.tools.bench.peers import piper_session
from voxwire.tools.bench.prompts import PROMPTS

_START_TIMEOUT_S = 120
_start: Barrier  # a worker's


def stock_piper_throughput(voice: Path) -> dict[str, float]:
    """By how the cores are shared out."""
    cores, context, rates = usable_cores(), multiprocessing.get_context("spawn"), {}
    for processes, threads in {(1, cores), (cores, 1)}:
        start = context.Barrier(processes)
        with ProcessPoolExecutor(processes, context, _remember, (start,)) as pool:
            workers = [pool.submit(_speak_all, voice, threads) for _ in range(processes)]
            rates[f"{processes} × {threads} threads"] = sum(worker.result() for worker in workers)
    return rates


def _remember(start: Barrier) -> None:
    global _start
    _start = start


def _speak_all(path: Path, threads: int) -> float:
    from piper import PiperVoice

    voice = PiperVoice.load(path)
    voice.session = piper_session(path, threads)
    list(voice.synthesize(PROMPTS[-1]))
    _start.wait(_START_TIMEOUT_S)
    started_s = time.monotonic()
    samples = sum(chunk.audio_float_array.size for text in PROMPTS for chunk in voice.synthesize(text))
    return float(samples / voice.config.sample_rate / (time.monotonic() - started_s))
