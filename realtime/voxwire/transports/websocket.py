"""Moves frames on a WebSocket, and gives up on a client that stops reading."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.base.threads import race

_POLICY_VIOLATION = 1008
_CLOSE_CODES = {"overloaded": 1013, "rate_limited": 1013, "internal": 1011, "timeout": 1000}
_DISMISS_TIMEOUT_S = 5
_LINGER_S = 1.0
_MAX_REASON_BYTES = 123


def error_fields(error: RequestError) -> JsonObject:
    wait = {"retry_after_s": error.retry_after_s} if error.retry_after_s else {}
    return {"code": error.code, "message": error.message, **wait}


def error_event(error: RequestError) -> JsonObject:
    """Return the message that tells any socket of a refusal, even one that comes before its dialect is reached."""
    return {"type": "error", **error_fields(error)}


def check_size(frame: str | bytes, max_bytes: int) -> None:
    if (size := len(frame.encode() if isinstance(frame, str) else frame)) > max_bytes:
        raise RequestError("too_large", f"the message has {size} bytes, and the limit is {max_bytes}")


async def refuse(socket: WebSocket, error: RequestError) -> None:
    """Dismiss a socket that was never served, and have the refusal logged."""
    socket.scope["refused_as"] = error.code
    # LiveKit's ElevenLabs plugin waits for ever if a new socket closes before the plugin has used it.
    await dismiss(socket, error, lingers="error_form" in socket.scope)


async def dismiss(socket: WebSocket, reason: RequestError, lingers: bool = False) -> None:
    """Tell the client why, and close its socket. With `lingers`, first wait a moment for the client's message."""
    with contextlib.suppress(WebSocketDisconnect, TimeoutError):
        async with asyncio.timeout(_DISMISS_TIMEOUT_S):
            form = socket.scope.get("error_form")
            await socket.send_text(json.dumps(form.event(reason, socket.scope) if form else error_event(reason)))
            if lingers:
                with contextlib.suppress(TimeoutError):
                    if (await asyncio.wait_for(socket.receive(), _LINGER_S))["type"] != "websocket.receive":
                        return
            # Some hosted services' clients show only the close frame's reason.
            words = reason.message.encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")
            await (socket.close(form.close_code(reason), words) if form else socket.close(close_code(reason)))


def close_code(reason: RequestError) -> int:
    return _CLOSE_CODES.get(reason.code, _POLICY_VIOLATION)


async def converse(
    socket: WebSocket,
    receive: Callable[[str | bytes], Awaitable[None]],
    next_output: Callable[[], Awaitable[str | bytes | None]],
    send_timeout_s: float,
    greeting: str | None = None,
) -> None:
    """Pass the client's frames to `receive`, and send it each `next_output`, until either side ends.

    The server's side ends when `next_output` returns None, or raises a `RequestError`, which the client is told.
    Reading has a task of its own, because a `cancel` must not wait for a blocked send.
    """
    give_up_at_s: float | None = None  # on the send that is under way

    async def read() -> None:
        while (frame := await socket.receive())["type"] == "websocket.receive":
            text = frame.get("text")
            await receive(frame["bytes"] if text is None else text)
            await asyncio.sleep(0)  # A flood of messages must not keep other sessions waiting.

    async def write() -> None:
        nonlocal give_up_at_s
        try:
            output = greeting or await next_output()
            while output is not None:
                give_up_at_s = time.monotonic() + send_timeout_s
                await socket.send({"type": "websocket.send", "bytes" if isinstance(output, bytes) else "text": output})
                give_up_at_s = None
                output = await next_output()
        except RequestError as reason:
            await dismiss(socket, reason)
        else:
            await socket.close()

    async def watch_sends() -> None:
        """Ends once a send has taken too long. A timer for each send would cost nearly as much as the send."""
        while True:
            if (left_s := send_timeout_s if give_up_at_s is None else give_up_at_s - time.monotonic()) <= 0:
                return
            await asyncio.sleep(left_s)

    await until_one_ends(read(), write(), watch_sends())


async def until_one_ends(*halves: Coroutine[Any, Any, None]) -> None:
    """Run the halves of a connection until one ends. A hang-up, or a send that times out, raises no error."""
    await race(*halves, ordinary_ends=(WebSocketDisconnect, TimeoutError))
