"""Notices a model that will never speak again."""

import asyncio
from typing import NoReturn

from voxwire.backends.base import Options, Voice
from voxwire.base.errors import EngineLost, RequestError
from voxwire.engine.background import generate
from voxwire.engine.core import Engine

_SLOW_MODEL_FACTOR = 10
_CHECKS = 20  # counted, not timed, so that a process that was paused is not taken for stuck
_SUSPECT_FAILURES, _FAILURES_CHECK_S = 3, 0.25


def stuck_after_s(engine: Engine, timeout_s: float) -> float:
    return timeout_s * (1 if engine.realtime else _SLOW_MODEL_FACTOR)


async def watch_steps(engine: Engine, timeout_s: float) -> NoReturn:
    turn, checks, limit_s = None, 0, stuck_after_s(engine, timeout_s)
    while checks < _CHECKS:
        await asyncio.sleep(limit_s / _CHECKS)
        turn, checks = engine.turn, checks + 1 if turn is not None and engine.turn is turn else 0
    raise EngineLost(f"the engine is stuck: one step has taken over {limit_s:g} s (see engine.stuck_timeout_s)")


async def watch_failures(engine: Engine) -> NoReturn:
    """A lost GPU fails every step. So may one caller's input, so only a sentence of our own can settle it."""
    while True:
        await asyncio.sleep(_FAILURES_CHECK_S)
        for tries_left in reversed(range(_SUSPECT_FAILURES)):
            if engine.failures_in_a_row < _SUSPECT_FAILURES or engine.capabilities.recovers:
                break
            try:
                await generate(engine, "Ready.", Voice(), Options(seed=tries_left), max_s=0.01)
            except RequestError as error:
                if error.code == "internal" and not tries_left:
                    raise EngineLost(f"the engine fails on everything: {error.message}") from error
