"""The native protocol on a WebSocket."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from voxwire.base.errors import RequestError
from voxwire.base.threads import race
from voxwire.session.messages import Event, error_event
from voxwire.session.service import Service
from voxwire.session.session import Session

_POLICY_VIOLATION = 1008
_CLOSE_CODES = {"overloaded": 1013, "rate_limited": 1013, "internal": 1011, "timeout": 1000}
_DISMISS_TIMEOUT_S = 5


async def serve_stream(socket: WebSocket, get_service: Callable[[], Service], send_timeout_s: float) -> None:
    await socket.accept()
    try:
        session = Session(get_service(), socket.scope["caller"])
    except RequestError as error:
        await refuse(socket, error)
        return

    async def receive(frame: str | bytes) -> None:
        session.receive(frame)
        await session.wait_for_room()

    try:
        await converse(socket, receive, session.next_output, send_timeout_s, session.ready, session.lifetime.over)
    finally:
        session.close()


async def refuse(socket: WebSocket, error: RequestError) -> None:
    socket.scope["refused_as"] = error.code
    await dismiss(socket, error)


async def dismiss(socket: WebSocket, reason: RequestError) -> None:
    with contextlib.suppress(WebSocketDisconnect, TimeoutError):
        async with asyncio.timeout(_DISMISS_TIMEOUT_S):
            await socket.send_text(json.dumps(error_event(reason)))
            await socket.close(_CLOSE_CODES.get(reason.code, _POLICY_VIOLATION))


async def converse(
    socket: WebSocket,
    receive: Callable[[str | bytes], Awaitable[None]],
    next_output: Callable[[], Awaitable[Event | bytes | None]],
    send_timeout_s: float,
    first: Event,
    over: asyncio.Future[RequestError] | None = None,
) -> None:
    """Until the client leaves, or the output is None. Reading has its own task, or a `cancel` would wait on a send."""
    give_up_at_s: float | None = None  # on the send that is under way

    async def read() -> None:
        while (frame := await socket.receive())["type"] == "websocket.receive":
            text = frame.get("text")
            await receive(frame["bytes"] if text is None else text)
            await asyncio.sleep(0)  # A flood of messages must not keep other sessions waiting.

    async def write() -> None:
        nonlocal give_up_at_s
        output: Event | bytes | None = first
        while output is not None:
            give_up_at_s = time.monotonic() + send_timeout_s
            await socket.send(_asgi_message(output))
            give_up_at_s = None
            output = await next_output()
        await (dismiss(socket, over.result()) if over and over.done() else socket.close())

    async def watch_sends() -> None:
        """Ends once a send has taken too long. A timer for each send would cost nearly as much as the send."""
        while True:
            if (left_s := send_timeout_s if give_up_at_s is None else give_up_at_s - time.monotonic()) <= 0:
                return
            await asyncio.sleep(left_s)

    await until_one_ends(read(), write(), watch_sends())


async def send_within(socket: WebSocket, output: Event | bytes, timeout_s: float) -> None:
    async with asyncio.timeout(timeout_s):
        await socket.send(_asgi_message(output))


def _asgi_message(output: Event | bytes) -> Message:
    if isinstance(output, bytes):
        return {"type": "websocket.send", "bytes": output}
    return {"type": "websocket.send", "text": json.dumps(output)}


async def until_one_ends(*halves: Coroutine[Any, Any, None]) -> None:
    """A client that leaves, or that a send times out on, is an ordinary end."""
    await race(*halves, ordinary_ends=(WebSocketDisconnect, TimeoutError))
