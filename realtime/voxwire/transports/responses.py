"""What all HTTP routes share: bounded bodies, and one form of error."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive

from voxwire.errors import Code, RequestError
from voxwire.transports.websocket import until_one_ends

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


def error_body(error: RequestError) -> dict[str, Any]:
    """In the form that both OpenAI's and vLLM-Omni's clients read."""
    kind = "server_error" if _STATUS[error.code] >= 500 else "invalid_request_error"
    detail = {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    # Some clients write the top-level message into a page as it is.
    return {"error": detail, "message": error.message.replace("<", "‹").replace(">", "›")}


def error_response(error: RequestError, status: int | None = None) -> JSONResponse:
    status = status or _STATUS[error.code]
    return JSONResponse(error_body(error), status, {"Retry-After": "1"} if status in (429, 503) else None)


async def unless_client_leaves(work: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Once the body has been read. Nothing else would stop work for a client that has hung up."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    await until_one_ends(work, watch())


async def read_body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise RequestError("too_large", f"the body is over the limit of {max_bytes} bytes")
    except (TimeoutError, ClientDisconnect) as error:
        raise RequestError("timeout", f"the body did not arrive within {_BODY_TIMEOUT_S} s") from error
    return bytes(body)
