"""Ends connections that uvicorn would keep for ever, and paces floods. Only this file reaches into its protocols."""

import asyncio
import time
from typing import Any, NoReturn

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from voxwire.base.throttle import Allowance, Throttle

_SWEEP_S = 0.5
_MAX_UNSENT_BYTES = 16 * 1024 * 1024  # only pongs for a client that never reads can pile up so
_SLICE_BYTES = 4096

_State = tuple[Any, object]  # a connection, and its latest request


async def sweep(connections: set[Any], header_timeout_s: float, send_timeout_s: float, max_unused: int) -> NoReturn:
    """Keep aborting connections that send no request's headers in time, or that have closed with data unread."""
    since_s: dict[_State, float] = {}
    while True:
        await asyncio.sleep(_SWEEP_S)
        now_s, unused, stalled = time.monotonic(), list[_State](), list[_State]()
        for connection in list(connections):
            cycle = getattr(connection, "cycle", ...)  # A WebSocket has none.
            if connection.transport.is_closing():
                stalled.append((connection, ...))
            elif cycle is None or (cycle is not ... and cycle.response_complete):
                (stalled if connection.transport.get_write_buffer_size() else unused).append((connection, cycle))
            elif connection.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES and cycle is ...:
                connection.transport.abort()
        since_s = {state: since_s.get(state, now_s) for state in unused + stalled}
        unused.sort(key=since_s.__getitem__, reverse=True)
        overdue = [state for state in unused if now_s - since_s[state] >= header_timeout_s]
        overdue += [state for state in stalled if now_s - since_s[state] >= send_timeout_s]
        for connection, _ in overdue + unused[max_unused:]:
            connection.transport.abort()


def paced_websockets(throttle: Throttle) -> type[asyncio.Protocol]:
    """Return uvicorn's WebSocket protocol, changed to parse a slice at a time and within an allowance.

    Unchanged, it parses all that one read gave. That may be thousands of tiny frames, for which everyone would wait.
    """

    class PacedWebSocket(WebSocketsSansIOProtocol):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            self._allowance = Allowance(throttle)
            self._unparsed = bytearray()  # reading is paused while it holds anything
            self._next_slice: asyncio.TimerHandle | None = None

        def data_received(self, data: bytes) -> None:
            self._unparsed += data
            if self._next_slice or self._allowance.wait_s(time.monotonic()):
                self._plan()
            else:
                self._parse_slice()

        async def receive(self) -> Any:
            message = await super().receive()
            self._plan()
            return message

        def keepalive_timeout(self) -> None:
            if "hosted_api" in self.scope:
                # Some hosted services' clients read no ping while they are idle. The session's timeouts still apply.
                self.pong_timer = None
                self.send_keepalive_ping()
            elif not (self._unparsed or self.read_paused):
                super().keepalive_timeout()
            elif self.ping_timeout:  # The pong may be among what this end is holding back.
                self.pong_timer = self.loop.call_later(self.ping_timeout, self.keepalive_timeout)

        def _parse_slice(self) -> None:
            self._next_slice = None
            if self.transport.is_closing():
                return
            piece = bytes(self._unparsed[:_SLICE_BYTES])
            del self._unparsed[:_SLICE_BYTES]
            with self._allowance.spending():
                super().data_received(piece)
            self._plan()

        def _plan(self) -> None:
            """`read_paused` is uvicorn's word for messages that the application has yet to take."""
            if self.transport.is_closing():
                return
            if self._unparsed:
                self.transport.pause_reading()
                if not (self._next_slice or self.read_paused):
                    wait_s = self._allowance.wait_s(time.monotonic())
                    self._next_slice = self.loop.call_later(wait_s, self._parse_slice)
            elif not self.read_paused:
                self.transport.resume_reading()

    return PacedWebSocket
