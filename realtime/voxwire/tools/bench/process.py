"""Starts a real server in a process of its own, on loopback."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from voxwire.base.errors import SetupError

WYOMING_FLAGS = "--wyoming-port=0", "--wyoming-host=127.0.0.1", "--wyoming-allow-no-key"
_READY = r"ready at (https?://\S+): (.*)"
_WYOMING = re.compile(r"Wyoming listens at (tcp://\S+)")


@dataclass(frozen=True)
class RunningServer:
    url: str
    description: str
    pid: int
    wyoming_url: str | None = None  # if it was started with `--wyoming-port`


def running_server(
    flags: Sequence[str], environment: Mapping[str, str] | None = None
) -> contextlib.AbstractContextManager[RunningServer]:
    command = [sys.executable, "-m", "voxwire", "serve", *flags, "--host", "127.0.0.1", "--port", "0"]
    return running_program(command, environment)


@contextlib.contextmanager
def running_program(
    command: Sequence[str], environment: Mapping[str, str] | None = None, ready_line: str = _READY
) -> Iterator[RunningServer]:
    """Any server that says when it is ready. Its log is passed on, so that downloads and failures show.

    The two groups of the pattern `ready_line` are its URL and its description.
    """
    fixed = {"VOXWIRE_LOG_FORMAT": "text", "VOXWIRE_WEBRTC_BIND_ADDRESS": "127.0.0.1"}
    ready: Future[re.Match[str]] = Future()
    wyoming_urls = list[str]()
    variables = {**os.environ, **fixed, **(environment or {})}

    def follow_log(log: Iterable[str]) -> None:
        for line in log:
            if not re.search(" INFO (utterance|refusal|stopping)", line):
                sys.stderr.write(line)
            wyoming_urls.extend(_WYOMING.findall(line))
            if not ready.done() and (match := re.search(ready_line, line)):
                ready.set_result(match)
        if not ready.done():
            ready.set_exception(SetupError("the server did not start; its log is above"))

    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables)
    with process, contextlib.ExitStack() as once_stopped, stopping(process):
        (follower := threading.Thread(target=follow_log, args=[process.stderr])).start()
        once_stopped.callback(follower.join)
        yield RunningServer(ready.result()[1], ready.result()[2], process.pid, *wyoming_urls[:1])


@contextlib.contextmanager
def stopping(process: "subprocess.Popen[str]", timeout_s: float = 30) -> Iterator["subprocess.Popen[str]"]:
    """Ask a child process to end when the block does, and kill it if it takes too long."""
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
