"""Gives aiortc and aioice the settings that they lack, for addresses, ports and back-pressure.

No other module reaches into aioice. pyproject.toml pins the versions that this is known to fit.
"""

import asyncio
import ipaddress
import logging
import random
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

from aioice import ice, stun
from aioice.candidate import Candidate, candidate_foundation, candidate_priority
from aiortc import RTCIceTransport, RTCPeerConnection, RTCRtpReceiver
from aiortc.rtp import RtpPacket

from voxwire.base.errors import RequestError

_log = logging.getLogger(__name__)

_SERVER_TIMEOUT_S = 2
_MAX_WAITING_PACKETS = 1024  # from one peer; later ones are dropped, as a network would drop them


class Sockets:
    """Makes a peer connection listen where it is told to, and notes when its peer was last heard."""

    def __init__(
        self,
        addresses: Sequence[str],
        ports: Sequence[int] = (0,),
        public_address: str | None = None,
        inward_addresses: Sequence[str] = (),
    ) -> None:
        """It listens on `inward_addresses` too, but there it talks only to peers at one of those addresses."""
        self._addresses, self._ports, self._public_address = addresses, ports, public_address
        self._inward_addresses = inward_addresses
        self.last_heard_s = time.monotonic()

    def install(self, peer: RTCPeerConnection) -> None:
        """Call it just before `setLocalDescription`, which gathers."""
        transports = [transceiver.sender.transport for transceiver in peer.getTransceivers()]
        for connection in {t.transport._connection for t in transports + ([peer.sctp.transport] if peer.sctp else [])}:
            self._patch(connection)

    def _patch(self, connection: Any) -> None:
        relay_only, enqueue = connection.get_component_candidates, connection.data_received

        async def gather(component: int, addresses: list[str]) -> list[Candidate]:
            hosts = [await self._bind(connection, address, component) for address in self._addresses]
            inward = [await self._bind(connection, address, component) for address in self._inward_addresses]
            reflexive, relayed = await asyncio.gather(
                _reflexive(hosts, connection.stun_server), relay_only(component, [], _SERVER_TIMEOUT_S)
            )
            if connection.turn_server and not relayed:
                _log.warning("the TURN server %s:%s gave no relay", *connection.turn_server)
            return [*(host.local_candidate for host in hosts + inward), *self._public(hosts), *reflexive, *relayed]

        def noting(receive: Callable[..., None]) -> Callable[..., None]:
            def note(*arguments: Any) -> None:
                self.last_heard_s = time.monotonic()
                receive(*arguments)

            return note

        def enqueue_if_room(data: bytes, component: int) -> None:
            if connection._queue.qsize() < _MAX_WAITING_PACKETS:
                enqueue(data, component)

        connection.get_component_candidates = gather
        connection.data_received = noting(enqueue_if_room)
        connection.check_incoming = noting(connection.check_incoming)

    async def _bind(self, connection: Any, address: str, component: int) -> ice.StunProtocol:
        bound = _bound_socket(address, self._ports)
        is_inward = address in self._inward_addresses
        protocol = _InwardProtocol(connection, self._inward_addresses) if is_inward else ice.StunProtocol(connection)
        await asyncio.get_running_loop().create_datagram_endpoint(lambda: protocol, sock=bound)
        foundation, priority = candidate_foundation("host", "udp", address), candidate_priority(component, "host")
        protocol.local_candidate = Candidate(
            foundation, component, "udp", priority, address, bound.getsockname()[1], "host"
        )
        connection._protocols.append(protocol)
        return protocol

    def _public(self, hosts: list[ice.StunProtocol]) -> list[Candidate]:
        """Return the candidates at the public address. A forwarded port is taken to keep its number."""
        if (address := self._public_address) is None:
            return []
        owns = [host.local_candidate for host in hosts if (":" in host.local_candidate.host) == (":" in address)]
        outward = [own for own in owns if not is_loopback(own.host)] or owns
        foundation = candidate_foundation("host", "udp", address)
        return [Candidate(foundation, c.component, "udp", c.priority, address, c.port, "host") for c in outward]


class _InwardProtocol(ice.StunProtocol):
    """A socket on a network interface that neither hears nor probes any other machine."""

    def __init__(self, connection: ice.Connection, own_addresses: Sequence[str]) -> None:
        super().__init__(connection)
        self._own_addresses = own_addresses

    def datagram_received(self, data: bytes | str, addr: tuple[Any, ...]) -> None:
        if addr[0] in self._own_addresses:
            super().datagram_received(data, addr)

    def send_stun(self, message: stun.Message, addr: tuple[str, int]) -> None:
        if addr[0] in self._own_addresses:
            super().send_stun(message, addr)


def interface_addresses() -> list[str]:
    """This machine's IPv4 addresses, other than loopback."""
    found = ice.get_host_addresses(use_ipv4=True, use_ipv6=False)
    return [address for address in found if not is_loopback(address)]


def addresses_for(host: str) -> list[str]:
    """The addresses that a server listening on `host` takes calls on."""
    if host in ("0.0.0.0", "::"):
        return [*ice.get_host_addresses(use_ipv4=True, use_ipv6=host == "::"), "127.0.0.1"]
    return [host if ":" in host else socket.gethostbyname(host)]


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def send_datagram(transport: RTCIceTransport, data: bytes) -> None:
    """Send on the path that ICE has chosen, if there is still one."""
    if pair := transport._connection._nominated.get(1):
        socket_: Any = pair.protocol.transport
        socket_.sendto(data, pair.remote_addr)


def watch_packets(receiver: RTCRtpReceiver, watcher: Callable[[RtpPacket], None]) -> None:
    """Shows each packet as it arrives, before the jitter buffer."""
    target: Any = receiver
    handle = target._handle_rtp_packet

    async def watch(packet: RtpPacket, *arguments: Any, **named: Any) -> None:
        watcher(packet)
        await handle(packet, *arguments, **named)

    target._handle_rtp_packet = watch


def _bound_socket(address: str, ports: Sequence[int]) -> socket.socket:
    udp = _udp_socket(address)
    first, cause = random.randrange(len(ports)), None  # A port just freed may still get its last peer's packets.
    for offset in range(len(ports)):
        try:
            udp.bind((address, ports[(first + offset) % len(ports)]))
        except OSError as error:
            cause = error.strerror
        else:
            return udp
    udp.close()
    raise RequestError("overloaded", f"no UDP port from {ports[0]} to {ports[-1]} is free on {address}: {cause}")


async def _reflexive(hosts: list[ice.StunProtocol], server: tuple[str, int] | None) -> list[Candidate]:
    if server is None:
        return []
    ipv4 = [host for host in hosts if ":" not in host.local_candidate.host]
    outward = [host for host in ipv4 if not is_loopback(host.local_candidate.host)] or ipv4
    asking = (asyncio.wait_for(ice.server_reflexive_candidate(host, server), _SERVER_TIMEOUT_S) for host in outward)
    answers = [
        answer[0] for answer in await asyncio.gather(*asking, return_exceptions=True) if isinstance(answer, tuple)
    ]
    if not answers:
        _log.warning("the STUN server %s:%s did not answer", *server)
    return answers


def check_bindable(addresses: Sequence[str]) -> None:
    for address in addresses:
        with _udp_socket(address) as udp:
            udp.bind((address, 0))


def _udp_socket(address: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
