"""What all HTTP routes share: bounded bodies, and one form of error."""

import asyncio
import json
import logging
from collections.abc import Coroutine
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import Code, RequestError, quoted
from voxwire.transports.websocket import until_one_ends

_log = logging.getLogger(__name__)

GENERATED = {"X-AI-Generated": "true"}
_BODY_TIMEOUT_S = 30
_STATUS: dict[Code, int] = {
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


class UtteranceFailed(RequestError):
    """Its session has logged and counted it."""


def error_body(error: RequestError) -> JsonObject:
    """In the form that both OpenAI's and vLLM-Omni's clients read."""
    kind = "server_error" if _STATUS[error.code] >= 500 else "invalid_request_error"
    detail = {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    # Some clients write the top-level message into a page as it is.
    return {"error": detail, "message": error.message.replace("<", "‹").replace(">", "›")}


def error_response(error: RequestError, status: int | None = None) -> JSONResponse:
    return _Refusal(error, status or _STATUS[error.code])


class _Refusal(JSONResponse):
    def __init__(self, error: RequestError, status: int) -> None:
        super().__init__(error_body(error), status)
        self._code = None if isinstance(error, UtteranceFailed) else error.code
        if error.retry_after_s:
            self.headers["Retry-After"] = str(error.retry_after_s)
        if status == 401:
            self.headers["WWW-Authenticate"] = "Bearer"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # A user's value may hold half a surrogate pair.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["refused_as"] = self._code
        await super().__call__(scope, receive, send)


async def refusal(request: Request, error: Exception) -> Response:
    """For whatever a route raises. Its caller has passed the gate, so `unauthorized` means too few rights."""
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
    """A browser hides this from the page, so the operator needs to see it."""
    _log.warning("%s", error.message)
    scope["refused_as"] = error.code
    await (error_response(error, 403) if scope["type"] == "http" else WebSocketClose())(scope, receive, send)


async def unless_client_leaves(work: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Once the body has been read. Nothing else would stop work for a client that has hung up."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    await until_one_ends(work, watch())


async def send_body(send: Send, piece: bytes, timeout_s: float, has_more: bool = True) -> None:
    """A send has no timeout of its own."""
    async with asyncio.timeout(timeout_s):
        await send({"type": "http.response.body", "body": piece, "more_body": has_more})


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
