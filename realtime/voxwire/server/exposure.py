"""Opens the server's ports, after checking that it is safe to and that the TLS files work."""

import ipaddress
import socket
import ssl
from pathlib import Path

from voxwire.base.errors import SetupError
from voxwire.config import Config, TlsConfig


def check_exposure(config: Config) -> None:
    if config.require_key and not config.all_keys:
        raise SetupError("require_key is set, and there is no key: set VOXWIRE_API_KEY, or add a [keys.NAME] table")
    if not (config.all_keys or config.allow_no_key or _is_loopback(config.host, "--host")):
        raise SetupError(
            f"anyone who can reach {config.host} could use this server and its voices. "
            "Set a key (--api-key, or VOXWIRE_API_KEY), or pass --allow-no-key."
        )


def listen_for_wyoming(config: Config) -> socket.socket | None:
    """Open the Wyoming port, if there is one. Wyoming has no keys, so it must be allowed wherever one is expected."""
    wyoming, host = config.wyoming, config.wyoming.host or config.host
    if wyoming.port is None:
        return None
    if not wyoming.allow_no_key and (config.all_keys or not _is_loopback(host, "--wyoming-host")):
        raise SetupError(
            f"Wyoming has no API keys, so anyone who can reach {host} port {wyoming.port} could use this server and "
            "its voices. To accept that, pass --wyoming-allow-no-key."
        )
    return listen(host, wyoming.port, "--wyoming-host or --wyoming-port")


def _is_loopback(host: str, flag: str) -> bool:
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot listen on {host}: {error}. Try another {flag}.") from error
    return all(ipaddress.ip_address(address).is_loopback for address in addresses)


def tls_files(config: TlsConfig) -> dict[str, str]:
    """Check the TLS files, and return them under the names that uvicorn and Ray both use."""
    if config.certificate is None:
        if config.private_key:
            raise SetupError("tls.private_key needs tls.certificate")
        return {}
    certificate, key = (
        Path(file).expanduser().absolute() for file in (config.certificate, config.private_key or config.certificate)
    )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise SetupError(
            f"cannot use tls.certificate {certificate} with tls.private_key {key}: {error.strerror}. "
            "They must be PEM files that match, with no passphrase."
        ) from error
    return {"ssl_certfile": str(certificate), "ssl_keyfile": str(key)}


def listen(host: str, port: int, flags: str = "--host or --port") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(f"cannot listen on {host} port {port}: {error.strerror}. Try another {flags}.") from error
    # Connections inherit this. Without it or uvloop, audio that follows an event waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(config: Config, port: int) -> str:
    host = f"[{config.host}]" if ":" in config.host else config.host
    return f"{'https' if config.tls.certificate else 'http'}://{host}:{port}"


def tcp_url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
