"""Which names the server answers to. A page can point its own name at localhost, and pass for our origin."""

import ipaddress
from collections.abc import Sequence
from fnmatch import fnmatchcase

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from voxwire.base.errors import RequestError, quoted
from voxwire.transports.http import forbid


def with_host_check(app: ASGIApp, listed: Sequence[str]) -> ASGIApp:
    patterns = [*listed, "*.localhost"]

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        host = Headers(scope=scope).get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        # Nobody can register an address, or a name with no dot.
        if "." not in name or _is_address(name) or any(fnmatchcase(name.rstrip("."), p) for p in patterns):
            await app(scope, receive, send)
            return
        message = f"this server does not answer to the name {quoted(name)}: add it to allowed_hosts"
        await forbid(RequestError("unauthorized", message), scope, receive, send)

    return checked


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
