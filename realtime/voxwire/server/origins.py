"""Decides which web pages may call the server, by the `Host` and `Origin` headers.

CORS alone is not enough. It lets WebSockets and simple POSTs through, and a page can point its own name at localhost
and so pass for the server's own origin.
"""

import ipaddress
from fnmatch import fnmatchcase

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from voxwire.base.errors import RequestError, quoted
from voxwire.config import Config
from voxwire.transports.http import forbid

_THIS_MACHINE = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_READABLE = (
    "Location Link Retry-After X-Request-Id X-Sample-Rate X-First-Packet-Ms X-Voice X-Ignored X-Finish-Reason "
    "ETag Accept-Patch X-Word-Timestamps X-Word-Timestamps-Omitted X-AI-Generated X-Warning Request-Id"
).split()


def with_origin_checks(app: ASGIApp, config: Config) -> ASGIApp:
    """Allow the server's own page, pages on the browser's own machine, and the origins that are listed."""
    cors = CORSMiddleware(
        app, config.cors_origins, ["*"], ["*"], allow_origin_regex=_THIS_MACHINE, expose_headers=_READABLE
    )
    # A page that borrows our address has no key, so with keys any name is safe.
    names = [config.host.lower(), "*.localhost", *(config.allowed_hosts or ["*"] * bool(config.all_keys))]

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
        if _can_be_registered(name) and not any(fnmatchcase(name.rstrip("."), pattern) for pattern in names):
            message = f"this server does not answer to the name {quoted(name)}: add it to allowed_hosts"
        elif origin is not None and origin.partition("://")[2] != host and not cors.is_allowed_origin(origin):
            message = f"pages from {quoted(origin)} may not call this server: add the origin to cors_origins"
        else:
            return await cors(scope, receive, send)
        return await forbid(RequestError("unauthorized", message), scope, receive, send)

    return checked


def _can_be_registered(name: str) -> bool:
    """Nobody can register an IP address, or a name with no dot."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return "." in name
    return False
