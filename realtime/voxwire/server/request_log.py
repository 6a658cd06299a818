"""Gives each request an id, and logs and counts the refusals that no session has logged."""

import logging
import secrets

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voxwire.monitoring.logs import log_event
from voxwire.monitoring.metrics import Metrics

_log = logging.getLogger(__name__)

_LOGGED_PATH_PARTS = 3  # what follows may be a call's secret address


def new_request_id() -> str:
    return f"req-{secrets.token_hex(8)}"


def transport_of(scope: Scope) -> str:
    return "webrtc" if "/v1/webrtc" in scope["path"] else scope["type"]


def with_request_log(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    async def recorded(scope: Scope, receive: Receive, send: Send) -> None:
        id_ = scope["request_id"] = new_request_id()

        async def send_with_id(message: Message) -> None:
            if message["type"] in ("http.response.start", "websocket.accept"):
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", id_.encode())]
            await send(message)

        try:
            await app(scope, receive, send_with_id)
        finally:
            if code := scope.get("refused_as"):
                transport, caller = transport_of(scope), scope.get("caller")
                metrics.count_error(transport, code)
                route = "/".join(scope["path"].split("/")[: _LOGGED_PATH_PARTS + (transport != "webrtc")])[:80]
                client, *_ = scope.get("client") or [None]
                who = {"request_id": id_, "key": caller and caller.account.name, "client": client}
                log_event(_log, "refusal", who | {"transport": transport, "route": route, "error": code})

    return recorded
