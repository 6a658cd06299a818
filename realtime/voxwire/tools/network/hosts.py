"""Makes hosts out of Linux network namespaces, and runs programs on them.

No host has a link to the real network. The namespaces have no names, and belong to one user namespace, so they need no
root and cannot collide with anything. Every program dies with the thread that started it, and the namespaces with them.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from voxwire.base.errors import SetupError
from voxwire.tools.bench.process import stopping

_PACKAGES = {
    "ip": "iproute2",
    "nft": "nftables",
    "turnserver": "coturn",
    "vde_switch": "vde-switch",
    "wirefilter": "vde-wirefilter",
    **dict.fromkeys(("unshare", "nsenter", "setpriv"), "util-linux"),
}
_NEW_USER = "--user", "--map-root-user"


def program(name: str) -> str:
    """Return the path of a program, which may be in a folder that only root has on its PATH."""
    if path := shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"):
        return path
    raise SetupError(f"the test network needs the program {name}; Debian has it in {_PACKAGES.get(name, name)}")


class NetworkHost:
    """One network namespace. It starts with only a loopback interface, and lasts until `stack` is closed."""

    def __init__(self, stack: contextlib.ExitStack, beside: "NetworkHost | None" = None) -> None:
        """Hosts can be linked only if each was made `beside` another of them."""
        self._stack = stack
        hold = ["--net", "sh", "-c", "echo && exec cat"]  # `cat` ends when this process does
        unshare = program("unshare")
        command = beside.command(unshare, *hold) if beside else [unshare, *_NEW_USER, *hold]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        holder = self._start(command, **pipes)
        if not (holder.stdout and holder.stdout.readline()):
            raise SetupError(
                f"cannot make a network namespace: {holder.communicate()[1].strip()}. "
                "On Ubuntu, allow it with: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
            )
        self.pid = holder.pid
        self.ip("link set lo up")

    def command(self, *arguments: str) -> list[str]:
        """Return a command line that runs `arguments` on this host."""
        enter = [program("nsenter"), f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]
        return [*enter, program("setpriv"), "--pdeathsig=KILL", *arguments]

    def start(self, *arguments: str, **options: Any) -> "subprocess.Popen[str]":
        """Start a program that runs for as long as the host lasts. `options` are those of `Popen`."""
        return self._start(self.command(*arguments), **options)

    def run(self, *arguments: str, script: str = "") -> str:
        done = subprocess.run(self.command(*arguments), input=script, capture_output=True, text=True)
        if done.returncode:
            raise SetupError(f"{shlex.join(arguments)} failed in the test network: {done.stderr.strip()}")
        return done.stdout

    def ip(self, *lines: str) -> None:
        self.run(program("ip"), "-batch", "-", script="\n".join(lines) + "\n")

    def nft(self, rules: str) -> None:
        """Replace all of the host's firewall rules."""
        self.run(program("nft"), "--file", "-", script=f"flush ruleset\n{rules}\n")

    def launcher(self, name: str, folder: Path) -> Path:
        """Write a script that runs the program `name` on this host, for libraries that start a browser themselves."""
        path = folder / f"{Path(name).name}-on-{self.pid}"
        path.write_text(f'#!/bin/sh\nexec {shlex.join(self.command(name))} "$@"\n')
        path.chmod(0o700)
        return path

    def _start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[str]":
        process = self._stack.enter_context(subprocess.Popen(command, text=True, **options))
        return self._stack.enter_context(stopping(process, timeout_s=10))
