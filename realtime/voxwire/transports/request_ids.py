"""Gives each HTTP request an id, which its response and its line in the log both carry."""

import secrets

from starlette.types import ASGIApp, Message, Receive, Scope, Send


def with_request_ids(app: ASGIApp) -> ASGIApp:
    async def identified(scope: Scope, receive: Receive, send: Send) -> None:
        id_ = scope["request_id"] = f"req-{secrets.token_hex(8)}"

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", id_.encode())]
            await send(message)

        await app(scope, receive, send_with_id)

    return identified
