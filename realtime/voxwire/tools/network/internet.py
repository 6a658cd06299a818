"""Builds a small internet, on which a server and a caller are each behind a NAT.

    server ──── NAT ──── backbone ──── NAT ──── caller
    10.1.0.2   192.0.2.1     │    192.0.2.2    10.2.0.2
                     coturn, 192.0.2.10

Nothing leads anywhere else. The server's NAT forwards TCP, as a proxy would, so signalling always works.
"""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from voxwire.base.errors import SetupError
from voxwire.tools.network.hosts import NetworkHost, program

SERVER_PRIVATE, SERVER_PUBLIC = "10.1.0.2", "192.0.2.1"
CALLER_PRIVATE, CALLER_PUBLIC = "10.2.0.2", "192.0.2.2"
TURN_ADDRESS, TURN_PORT = "192.0.2.10", 3478
FORWARDED_UDP_PORTS = 20000, 20100  # below the ports that Linux picks by itself
_START_TIMEOUT_S = 20


class SmallInternet:
    """The hosts, and the faults that can be given to the caller's link."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="voxwire-network-")))
        self._backbone = NetworkHost(stack)
        self._backbone.ip("link add core up type bridge", f"address add {TURN_ADDRESS}/24 dev core", *_dead_end("core"))
        self.server, server_nat = self._behind_nat(stack, "server", SERVER_PRIVATE, SERVER_PUBLIC)
        self.caller, self._caller_nat = self._behind_nat(stack, "caller", CALLER_PRIVATE, CALLER_PUBLIC)
        first, last = FORWARDED_UDP_PORTS
        forwards = f"meta l4proto tcp dnat to {SERVER_PRIVATE}; udp dport {first}-{last} dnat to {SERVER_PRIVATE}"
        server_nat.nft(_nat_rules(forwards=forwards))
        self.set_callers_router()

    def set_callers_router(self, is_symmetric: bool = False, blocks_udp: bool = False, loss_percent: int = 0) -> None:
        """A symmetric NAT takes a new port for each destination, which defeats STUN. Loss is random, and both ways."""
        drops = ["meta l4proto udp drop"] * blocks_udp + [f"numgen random mod 100 < {loss_percent} drop"]
        self._caller_nat.nft(_nat_rules(drops="; ".join(drops), is_symmetric=is_symmetric))

    def delay_caller(self, round_trip_ms: int) -> None:
        """Put a delay into the caller's link, for good. It uses VDE's wirefilter, since not every kernel has netem."""
        self._backbone.ip(
            "tuntap add near mode tap",
            "tuntap add far mode tap",
            "link add edge up type bridge",
            "link set caller master edge",
            "link set near up master edge",
            "link set far up master core",
        )
        switch, quiet = self.folder / "switch", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        quiet["stdin"] = subprocess.PIPE  # Both programs end when their input does.
        self._backbone.start(program("vde_switch"), "--hub", "--tap", "near", "--sock", str(switch), **quiet)
        _wait_for("vde_switch", (switch / "ctl").exists)
        self._backbone.start(program("wirefilter"), "-v", f"{switch}:tap://far", "-d", f"{round_trip_ms / 2}", **quiet)
        _wait_for("wirefilter", lambda: "LOWER_UP" in self._backbone.run(program("ip"), "link", "show", "far"))

    def start_turn(self, secret: str) -> None:
        """Start coturn, which answers STUN too. It takes only credentials that were made from `secret`."""
        self._backbone.start(
            program("turnserver"),
            *("-n", "--no-cli", "--no-tls", "--no-dtls", "--relay-threads=0", "--realm=test"),
            *(f"--listening-ip={TURN_ADDRESS}", f"--relay-ip={TURN_ADDRESS}", f"--listening-port={TURN_PORT}"),
            *("--use-auth-secret", f"--static-auth-secret={secret}"),
            *(f"--db={self.folder}/turn.db", f"--pidfile={self.folder}/turn.pid", "--log-file=stdout"),
            stdout=subprocess.DEVNULL,
        )
        tables = [Path(f"/proc/{self._backbone.pid}/net/{protocol}") for protocol in ("udp", "tcp")]
        _wait_for("coturn", lambda: all(f":{TURN_PORT:04X} " in table.read_text() for table in tables))

    def _behind_nat(
        self, stack: contextlib.ExitStack, name: str, private: str, public: str
    ) -> tuple[NetworkHost, NetworkHost]:
        host, nat = NetworkHost(stack, self._backbone), NetworkHost(stack, self._backbone)
        gateway = private.rpartition(".")[0] + ".1"
        self._backbone.ip(f"link add {name} up master core type veth peer name outside netns {nat.pid}")
        nat.ip(
            f"link add inside up type veth peer name eth0 netns {host.pid}",
            f"address add {gateway}/24 dev inside",
            f"address add {public}/24 dev outside",
            "link set outside up",
            *_dead_end("outside"),
        )
        nat.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        host.ip(f"address add {private}/24 dev eth0", "link set eth0 up", f"route add default via {gateway}")
        return host, nat


@contextlib.contextmanager
def small_internet() -> Iterator[SmallInternet]:
    with contextlib.ExitStack() as stack:
        yield SmallInternet(stack)


def _dead_end(device: str) -> list[str]:
    """Packets for elsewhere vanish, as on the real internet. With no route at all, coturn would close their relay."""
    nobody = "192.0.2.254"
    return [f"neighbour add {nobody} lladdr 02:00:00:00:00:01 dev {device}", f"route add default via {nobody}"]


def _nat_rules(forwards: str = "", drops: str = "", is_symmetric: bool = False) -> str:
    """Unasked packets are dropped, as a home router drops them. Linux would otherwise keep their ports from the NAT."""
    return f"""table ip router {{
        chain unasked {{ type filter hook input priority filter; iifname outside drop; }}
        chain faults {{ type filter hook forward priority filter; {drops}
        }}
        chain inward {{ type nat hook prerouting priority dstnat; iifname != outside return; {forwards}
        }}
        chain outward {{
            type nat hook postrouting priority srcnat; oifname outside masquerade {"random" * is_symmetric}
        }}
    }}"""


def _wait_for(name: str, is_ready: Callable[[], bool]) -> None:
    deadline_s = time.monotonic() + _START_TIMEOUT_S
    while not is_ready():
        if time.monotonic() > deadline_s:
            raise SetupError(f"{name} did not start in the test network within {_START_TIMEOUT_S} s")
        time.sleep(0.02)
