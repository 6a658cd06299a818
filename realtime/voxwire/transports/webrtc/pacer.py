"""Keeps the time for calls' audio, which must leave a frame every 20 ms.

Waking the event loop with cold caches costs more than sending a packet does, so several calls share each wake-up.
For the same reason, they go through the stages of a frame together.
Their microphones share another, which comes just in time for a voice to stop the next frame.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator

from voxwire.audio.pcm import FRAME_MS

_FRAME_S = FRAME_MS / 1000
_CALLS_PER_BEAT = 8  # more would hold the event loop for over 2 ms at a time
_MAX_CATCH_UP_S = 0.2  # a longer burst would only swell the peers' buffers
_LISTEN_AHEAD_S = 0.007  # enough to decode, gather a batch and look for a voice

# It gets the frame's number, which jumps after a stall, and yields between the stages of its work. It must not raise.
SendFrame = Callable[[int], Iterator[None]]


class CallPacer:
    """One for each server."""

    def __init__(self) -> None:
        self._beats: list[_Beat] = []

    def add(self, send_frame: SendFrame, listen: Callable[[], None] | None = None) -> None:
        """`listen` is called shortly before each frame. It must not raise either."""
        beat = next((beat for beat in self._beats if len(beat.senders) < _CALLS_PER_BEAT), None)
        if beat is None:
            self._beats.append(beat := _Beat())
        beat.senders[send_frame] = listen

    def discard(self, send_frame: SendFrame) -> None:
        for beat in [beat for beat in self._beats if send_frame in beat.senders]:
            del beat.senders[send_frame]
            if not beat.senders:
                beat.timer.cancel()
                self._beats.remove(beat)


class _Beat:
    """Calls its senders together, against an absolute clock, so that lateness never adds up."""

    def __init__(self) -> None:
        self.senders: dict[SendFrame, Callable[[], None] | None] = {}  # each with its `listen`
        self._loop, self._started_s, self._frame = asyncio.get_running_loop(), time.monotonic(), 0
        self.timer = self._loop.call_soon(self._tick)

    def _tick(self) -> None:
        if (late_s := self._late_s()) > _MAX_CATCH_UP_S:
            self._frame += int(late_s / _FRAME_S)
        frame, self._frame = self._frame, self._frame + 1
        if any(self.senders.values()):
            self.timer = self._loop.call_later(max(0.0, -self._late_s() - _LISTEN_AHEAD_S), self._listen)
        else:
            self._plan_tick()
        for _ in itertools.zip_longest(*(send_frame(frame) for send_frame in self.senders)):
            pass

    def _listen(self) -> None:
        self._plan_tick()
        for listen in filter(None, tuple(self.senders.values())):
            listen()

    def _plan_tick(self) -> None:
        self.timer = self._loop.call_later(max(0.0, -self._late_s()), self._tick)

    def _late_s(self) -> float:
        return time.monotonic() - (self._started_s + self._frame * _FRAME_S)
