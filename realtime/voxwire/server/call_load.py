"""Measures the CPU time that WebRTC calls and microphones take. Each costs the event loop a packet every 20 ms."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from voxwire.base.errors import RequestError
from voxwire.base.threads import usable_cores

_USUAL_SHARE, _MAX_SHARE = 0.036, 0.06  # of a core, for one call
# For one microphone on either transport: in all, and the part that is on the event loop and not the detector's thread.
_MICROPHONE_SHARE, _MICROPHONE_LOOP_SHARE = 0.025, 0.012
_MEASURE_S, _SMOOTHING = 0.5, 0.2


class CallLoad:
    """Estimates what one call costs, and refuses a call or a microphone for which the event loop has no time."""

    def __init__(
        self, count_calls: Callable[[], int], max_load: float, count_microphones: Callable[[], int] = lambda: 0
    ) -> None:
        self._count_calls, self._max_load, self._count_microphones = count_calls, max_load, count_microphones
        self._share = _USUAL_SHARE

    def check_room(self) -> None:
        """Raise if another call would not fit. All calls share the event loop's core, and stutter once it is full."""
        self._check_room_for(self._share)

    def check_room_for_microphone(self) -> None:
        self._check_room_for(_MICROPHONE_SHARE)

    def record(self, loop_share: float) -> float:
        """Learn from how busy the event loop has been. Return the share of a core that calls and microphones take."""
        if calls := self._count_calls():
            loop_share = max(0.0, loop_share - self._count_microphones() * _MICROPHONE_LOOP_SHARE)
            # The loop has other work too, which is not to be blamed on a few calls.
            self._share += _SMOOTHING * (min(loop_share / calls, _MAX_SHARE) - self._share)
        return self._taken()

    async def follow(self, on_change: Callable[[float], None]) -> NoReturn:
        """Keep measuring, and report each change in the calls' share of all the machine's cores."""
        load = 0.0
        while True:
            started_s, cpu_s = time.monotonic(), time.thread_time()
            await asyncio.sleep(_MEASURE_S)
            before, load = load, self.record((time.thread_time() - cpu_s) / (time.monotonic() - started_s))
            if load != before:
                on_change(load / usable_cores())

    def _taken(self) -> float:
        return self._count_calls() * self._share + self._count_microphones() * _MICROPHONE_SHARE

    def _check_room_for(self, share: float) -> None:
        if (taken := self._taken()) and taken + share > self._max_load:
            counts = {"calls": self._count_calls(), "microphones": self._count_microphones()}
            users = " and ".join(f"{count} {name}" for name, count in counts.items() if count)
            raise RequestError("overloaded", f"{users} take all the CPU time that they may have; try again later")
