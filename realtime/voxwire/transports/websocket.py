"""The native protocol on a WebSocket."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from voxwire.errors import RequestError
from voxwire.session.messages import Event, error_event
from voxwire.session.service import Service
from voxwire.session.session import Session

_TRY_AGAIN_LATER = 1013


async def serve_stream(socket: WebSocket, get_service: Callable[[], Service], send_timeout_s: float) -> None:
    await socket.accept()
    try:
        session = Session(get_service())
    except RequestError as error:
        await socket.send_text(json.dumps(error_event(error)))
        await socket.close(_TRY_AGAIN_LATER, error.message)
        return
    try:
        await converse(socket, session, session.next_output, send_timeout_s)
    finally:
        session.close()


async def converse(
    socket: WebSocket, session: Session, next_output: Callable[[], Awaitable[Event | bytes]], send_timeout_s: float
) -> None:
    """Reading has its own task, or a `cancel` would wait behind a blocked send."""

    async def read() -> None:
        while (frame := await socket.receive())["type"] == "websocket.receive":
            text = frame.get("text")
            session.receive(frame["bytes"] if text is None else text)
            await session.wait_for_room()
            await asyncio.sleep(0)  # A flood of messages must not keep other sessions waiting.

    async def write() -> None:
        while True:
            output = await next_output()
            async with asyncio.timeout(send_timeout_s):
                await (socket.send_bytes(output) if isinstance(output, bytes) else socket.send_text(json.dumps(output)))

    await _until_one_ends(read(), write())


async def _until_one_ends(*halves: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(half) for half in halves]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
    for result in results:
        if isinstance(result, Exception) and not isinstance(result, WebSocketDisconnect | TimeoutError):
            raise result
