"""Makes the middleware behave as a hosted service's clients expect: their errors, and their places for a key.

Those clients may put a key in a header, in a socket's URL, or in a socket's first message.
"""

import asyncio
import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect

from voxwire.base.bounded_json import json_object
from voxwire.base.errors import RequestError
from voxwire.config import LimitsConfig
from voxwire.dialects.hosted.api import HostedApi

_MAX_WAITING = 64  # Past this, the socket that has waited longest for its key is refused.
_BEARER = re.compile("^bearer +", re.IGNORECASE)


def with_hosted_apis(app: ASGIApp, apis: Sequence[HostedApi]) -> ASGIApp:
    """Put a request's `hosted_api`, `error_form` and `hosted_key` in its scope, if it is under such an API's prefix."""

    async def noted(scope: Scope, receive: Receive, send: Send) -> None:
        for api in apis:
            if f"{scope['path']}/".startswith(f"{api.prefix}/"):
                connection = HTTPConnection(scope)
                key = _key_in(connection.headers, [api.key_header])
                if not key and scope["type"] == "websocket":
                    key = _key_in(connection.query_params, api.key_parameters)
                scope.update(hosted_api=api, error_form=api.errors, hosted_key=key)
        await app(scope, receive, send)

    return noted


def awaits_key(scope: Scope) -> bool:
    """Return whether this is a socket that has shown no key, and may have one in its first message."""
    if scope["type"] != "websocket" or not (api := scope.get("hosted_api")):
        return False
    return bool(api.key_fields) and not scope["hosted_key"] and "authorization" not in HTTPConnection(scope).headers


async def accepted(receive: Receive, send: Send) -> tuple[Receive, Send]:
    """Accept a socket, and return channels on which it can be accepted again as if it were new."""
    connect = await receive()
    await send({"type": "websocket.accept"})

    async def send_all_but_accept(message: Message) -> None:
        if message["type"] != "websocket.accept":
            await send(message)

    return _replaying([connect], receive), send_all_but_accept


class Vestibule:
    """Holds the sockets that have yet to send their keys. They belong to no account, so they need their own limits."""

    def __init__(self, limits: LimitsConfig) -> None:
        self._limits = limits
        self._waiting: dict[asyncio.Timeout, None] = {}

    async def take_key(self, scope: Scope, receive: Receive) -> Receive:
        """Put the first message's key in the scope, if it has one. Return a channel that gives that message again."""
        connect = await receive()
        first = await self._first_message(receive)
        if first and first["type"] != "websocket.receive":
            raise WebSocketDisconnect
        frame = (first.get("text") or first.get("bytes") or "") if first else ""
        if len(frame) <= self._limits.max_message_bytes:
            with contextlib.suppress(RequestError):
                scope["hosted_key"] = _key_in(json_object(frame), scope["hosted_api"].key_fields)
        return _replaying([connect, first] if first else [connect], receive)

    async def _first_message(self, receive: Receive) -> Message | None:
        if len(self._waiting) >= _MAX_WAITING:
            del self._waiting[oldest := next(iter(self._waiting))]
            if not oldest.expired():
                oldest.reschedule(0)
        timeout = asyncio.timeout(self._limits.header_timeout_s)
        try:
            async with timeout:
                self._waiting[timeout] = None
                return await receive()
        except TimeoutError:
            return None
        finally:
            self._waiting.pop(timeout, None)


def _key_in(fields: Mapping[str, object], names: Iterable[str]) -> str | None:
    for value in map(fields.get, names):
        if isinstance(value, str) and (key := _BEARER.sub("", value.strip())):
            return key.encode(errors="replace").decode()  # JSON may hold half a surrogate pair.
    return None


def _replaying(messages: list[Message], receive: Receive) -> Receive:
    async def replay() -> Message:
        return messages.pop(0) if messages else await receive()

    return replay
