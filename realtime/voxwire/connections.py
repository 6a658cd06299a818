"""Ends the TCP connections that uvicorn would keep for ever. Only this file reaches into its protocols."""

import asyncio
import time
from typing import Any, NoReturn

_SWEEP_S = 0.5
_MAX_UNSENT_BYTES = 16 * 1024 * 1024  # only pongs for a client that never reads can pile up so

_State = tuple[Any, object]  # a connection, and its latest request


async def sweep(connections: set[Any], header_timeout_s: float, send_timeout_s: float, max_unused: int) -> NoReturn:
    """A connection is unused until its request's headers are in, and stalled if it closed with data unread."""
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
