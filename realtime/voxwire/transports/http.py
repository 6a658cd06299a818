"""Holds what all HTTP routes share: their descriptions, bounded bodies, streamed answers and one form of error."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketClose

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import Code, RequestError, quoted
from voxwire.transports.websocket import refuse, until_one_ends

_log = logging.getLogger(__name__)

JSON = "application/json"

GENERATED = {"X-AI-Generated": "true"}
_BODY_TIMEOUT_S = 30
HTTP_STATUS: dict[Code, int] = {
    "invalid_request": 400,
    "unknown_voice": 400,
    "unsupported": 400,
    "too_large": 413,
    "unauthorized": 401,
    "rate_limited": 429,
    "overloaded": 503,
    "timeout": 408,
    "internal": 500,
}


@dataclass(frozen=True)
class Operation:
    """What one route takes and gives. The OpenAPI description is made from these."""

    method: str
    path: str
    summary: str
    takes: dict[str, type[BaseModel] | None] | None = None  # by media type
    gives: tuple[str, ...] = (JSON,)
    status: int = 200
    query: tuple[str, ...] = ()
    needs_key: bool = True
    key_header: str | None = None  # one that may hold the key, beside `Authorization`
    failure: str = "{error: {message, type, param, code}, message}"


class DescribedRoute(Route):
    """A route that carries its own description, so that only routes that are served get described."""

    def __init__(self, endpoint: Callable[[Request], Awaitable[ASGIApp]], operation: Operation) -> None:
        super().__init__(operation.path, endpoint, methods=[operation.method])
        self.operation = operation


class UtteranceFailed(RequestError):
    """An error that a session has already logged and counted."""


def error_body(error: RequestError) -> JsonObject:
    """Return an error in the form that both OpenAI's and vLLM-Omni's clients read."""
    kind = "server_error" if HTTP_STATUS[error.code] >= 500 else "invalid_request_error"
    detail = {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    # Some clients write the top-level message into a page as it is.
    return {"error": detail, "message": error.message.replace("<", "‹").replace(">", "›")}


def error_response(error: RequestError, status: int | None = None) -> JSONResponse:
    return _Refusal(error, status or HTTP_STATUS[error.code])


class _Refusal(JSONResponse):
    def __init__(self, error: RequestError, status: int) -> None:
        super().__init__(error_body(error), status)
        self._error, self._code = error, None if isinstance(error, UtteranceFailed) else error.code
        if error.retry_after_s:
            self.headers["Retry-After"] = str(error.retry_after_s)
        if status == 401:
            self.headers["WWW-Authenticate"] = "Bearer"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # A user's value may hold half a surrogate pair.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["refused_as"] = self._code
        if form := scope.get("error_form"):
            self.status_code, body = form.response(self._error, self.status_code, scope)
            self.body = self.render(body)
            self.headers["Content-Length"] = str(len(self.body))
        await super().__call__(scope, receive, send)


async def refusal(request: Request | WebSocket, error: Exception) -> Response | None:
    """Answer whatever a route raises. Its caller has been authenticated, so `unauthorized` means too few rights."""
    if isinstance(request, WebSocket):
        if not isinstance(error, RequestError):
            raise error
        await refuse(request, error)
        return None
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {quoted(request.scope['path'])}; /openapi.json lists the routes"
        response = error_response(RequestError("invalid_request", message), error.status_code)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestError):
        return error_response(error, 403 if error.code == "unauthorized" else None)
    cause = isinstance(error, OSError) and error.strerror  # such as a full disk, under a long response
    return error_response(RequestError("internal", f"the server failed: {cause or 'see its log'}"))


async def forbid(error: RequestError, scope: Scope, receive: Receive, send: Send) -> None:
    """Refuse with status 403. The cause is logged, because a browser hides it from the page."""
    _log.warning("%s", error.message)
    scope["refused_as"] = error.code
    await (error_response(error, 403) if scope["type"] == "http" else WebSocketClose())(scope, receive, send)


async def turn_away(socket: WebSocket, error: RequestError) -> None:
    """Refuse a socket that has not been accepted, in the way that its clients can read."""
    form, extensions = socket.scope.get("error_form"), socket.scope.get("extensions") or ()
    if form and form.refuses_handshake(socket.scope) and "websocket.http.response" in extensions:
        await socket.send_denial_response(error_response(error))
    else:
        await socket.accept()  # A browser cannot read why a handshake failed.
        await refuse(socket, error)


def streamed_response(pieces: AsyncGenerator[bytes], headers: dict[str, str], send_timeout_s: float) -> ASGIApp:
    """Return a response that sends the pieces as they come, and closes their generator if the client leaves.

    The status line waits for the first piece. Until then the generator may add headers, or raise a refusal that gets
    a real status. After a later error the body is left unfinished, because a cut-off body must never look complete.
    """

    async def write(send: Send, piece: bytes, has_more: bool = True) -> None:
        async with asyncio.timeout(send_timeout_s):
            await send({"type": "http.response.body", "body": piece, "more_body": has_more})

    async def write_all(send: Send) -> None:
        first = await anext(pieces)
        await send({"type": "http.response.start", "status": 200, "headers": Headers(headers).raw})
        await write(send, first)
        with contextlib.suppress(RequestError):
            async for piece in pieces:
                await write(send, piece)
            await write(send, b"", has_more=False)

    async def await_hang_up(receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    async def respond(_: Scope, receive: Receive, send: Send) -> None:
        async with contextlib.aclosing(pieces):
            await until_one_ends(write_all(send), await_hang_up(receive))

    return respond


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large, body = RequestError("too_large", f"the body is over the limit of {max_bytes} bytes"), bytearray()
    if (declared := request.headers.get("content-length", "")).isdecimal() and int(declared[:20]) > max_bytes:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except ClientDisconnect as error:
        raise RequestError("invalid_request", "the client hung up before the end of its body") from error
    except TimeoutError as error:
        raise RequestError("timeout", f"the body did not arrive within {_BODY_TIMEOUT_S} s") from error
    return bytes(body)
