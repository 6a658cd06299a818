"""Gives the STUN and TURN servers to a call and to its caller, with credentials that expire.

The credentials follow the "TURN REST API" that coturn takes with `use-auth-secret`. Their secret stays on the server.
"""

import base64
import hmac
import json
import math

from voxwire.base.errors import SetupError
from voxwire.config import IceServer, WebRtcConfig

_DEFAULT_USER = "voxwire"


def check_credentials(config: WebRtcConfig) -> None:
    """This waits for start-up, since the servers may come from a file and the secret from a variable."""
    for server in config.ice_servers:
        if _lacks_credential(server) and not config.turn_secret:
            raise SetupError(f"the TURN server {server.url} needs webrtc.turn_secret, or a username and a credential")
    if config.turn_secret and not any(map(_lacks_credential, config.ice_servers)):
        raise SetupError("webrtc.turn_secret is set, but webrtc.ice_servers has no TURN server without a credential")


def ice_servers(config: WebRtcConfig, unix_time_s: float) -> list[IceServer]:
    """Return the servers, with new credentials for each TURN server that has none of its own."""

    def signed(server: IceServer) -> IceServer:
        if not (config.turn_secret and _lacks_credential(server)):
            return server
        username = f"{math.ceil(unix_time_s) + config.turn_credential_s}:{server.username or _DEFAULT_USER}"
        signature = hmac.digest(config.turn_secret.encode(), username.encode(), "sha1")
        return IceServer(url=server.url, username=username, credential=base64.b64encode(signature).decode())

    return [signed(server) for server in config.ice_servers]


def link_headers(servers: list[IceServer]) -> dict[str, str]:
    """Return the headers in which WHEP gives a client the servers."""
    return {"Link": ", ".join(map(_link, servers)), "Cache-Control": "no-store"} if servers else {}


def _lacks_credential(server: IceServer) -> bool:
    return server.url.startswith("turn") and not server.credential


def _link(server: IceServer) -> str:
    login = {"username": server.username, "credential": server.credential}
    return "; ".join([f"<{server.url}>", 'rel="ice-server"', *(f"{k}={json.dumps(v)}" for k, v in login.items() if v)])
