"""`POST /v1/tokens`: what a browser is given in place of a key."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from voxwire.access.keyring import Keyring
from voxwire.dialects.openai.requests import TokenRequest, json_object, parse
from voxwire.transports.http import read_body
from voxwire.transports.routes import JSON, DescribedRoute, Operation

_MAX_BODY_BYTES = 1024


def token_route(keyring: Keyring) -> DescribedRoute:
    async def issue(request: Request) -> Response:
        request.scope["caller"].require_key("make tokens")
        asked = parse(TokenRequest, json_object(await read_body(request, _MAX_BODY_BYTES) or "{}"))
        token, expires_at = keyring.issue(request.scope["caller"].account, asked.expires_in)
        return JSONResponse({"token": token, "expires_at": expires_at}, headers={"Cache-Control": "no-store"})

    return DescribedRoute(issue, Operation("POST", "/v1/tokens", "Make a token for a browser", {JSON: TokenRequest}))
