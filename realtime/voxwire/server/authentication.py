"""Admits callers who have a key or a token, if there is room, and issues the tokens that browsers use."""

import contextlib
from collections.abc import Collection

from pydantic import Field
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from voxwire.access.accounts import Account, Caller
from voxwire.access.keyring import Keyring
from voxwire.base.bounded_json import json_object
from voxwire.base.errors import RequestError
from voxwire.base.shares import Pool
from voxwire.base.validation import Strict, parse
from voxwire.config import LimitsConfig
from voxwire.server.hosted import Vestibule, accepted, awaits_key
from voxwire.server.request_log import transport_of
from voxwire.transports.http import JSON, DescribedRoute, Operation, error_response, read_body, turn_away

_ALWAYS_HAS_ROOM = "/metrics", "/v1/info"
_MAX_TOKEN_REQUEST_BYTES = 1024


class AuthMiddleware:
    """Identifies each request's caller, and puts it in the scope. On an open path it is None without a valid key."""

    def __init__(
        self, app: ASGIApp, keyring: Keyring, open_paths: Collection[str], connections: Pool, limits: LimitsConfig
    ) -> None:
        self._app, self._keyring, self._open_paths, self._connections = app, keyring, open_paths, connections
        self._vestibule = Vestibule(limits)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with contextlib.ExitStack() as held:
            try:
                if self._keyring.has_keys and awaits_key(scope):
                    receive, send = await accepted(receive, send)
                    receive = await self._vestibule.take_key(scope, receive)
                receive = self._admit(scope, receive, held)
            except RequestError as error:
                if scope["type"] == "http":
                    await error_response(error)(scope, receive, send)
                else:
                    await turn_away(WebSocket(scope, receive, send), error)
            except WebSocketDisconnect:
                pass
            else:
                await self._app(scope, receive, send)

    def _admit(self, scope: Scope, receive: Receive, held: contextlib.ExitStack) -> Receive:
        path, scope["caller"] = scope["path"], None
        if path in self._open_paths:
            with contextlib.suppress(RequestError):
                scope["caller"] = self._identify(scope)
            return receive
        account = (caller := self._identify(scope)).account
        scope["caller"] = caller
        if path not in _ALWAYS_HAS_ROOM:
            held.enter_context(self._connections.holding(account.name))
            # Hanging up must work at the key's limit, and an offer is counted as its call.
            if not (caller.transport == "webrtc" and scope["type"] == "http"):
                account.connections.take()
                held.callback(account.connections.give_back)
        return _counting_bytes(receive, account, held) if scope["type"] == "http" else receive

    def _identify(self, scope: Scope) -> Caller:
        connection = HTTPConnection(scope)
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        url_token = connection.query_params.get("token") if scope["type"] == "websocket" else None
        secret = scope.pop("hosted_key", None) or (bearer.strip() if scheme.lower() == "bearer" else None)
        if (api := scope.get("hosted_api")) and self._keyring.has_keys and not (secret or url_token):
            raise RequestError("unauthorized", f"this server needs one of its own API keys, in {api.key_header}")
        account, has_key = self._keyring.identify(secret, url_token)
        return Caller(account, scope["request_id"], transport_of(scope), has_key)


def _counting_bytes(receive: Receive, account: Account, held: contextlib.ExitStack) -> Receive:
    count = 0

    async def counted() -> Message:
        nonlocal count
        message = await receive()
        account.buffered_bytes.take(size := len(message.get("body", b"")))
        count += size
        return message

    held.callback(lambda: account.buffered_bytes.give_back(count))
    return counted


class TokenRequest(Strict):
    expires_in: int = Field(60, ge=1, le=3600, description="Seconds.")


def token_route(keyring: Keyring) -> DescribedRoute:
    async def issue(request: Request) -> Response:
        request.scope["caller"].require_key("make tokens")
        asked = parse(TokenRequest, json_object(await read_body(request, _MAX_TOKEN_REQUEST_BYTES) or "{}"))
        token, expires_at = keyring.issue(request.scope["caller"].account, asked.expires_in)
        return JSONResponse({"token": token, "expires_at": expires_at}, headers={"Cache-Control": "no-store"})

    return DescribedRoute(issue, Operation("POST", "/v1/tokens", "Make a token for a browser", {JSON: TokenRequest}))
