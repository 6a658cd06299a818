"""Starts a real server in a process of its own, on loopback."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from voxwire.base.errors import SetupError

WYOMING_FLAGS = "--wyoming-port=0", "--wyoming-host=127.0.0.1", "--wyoming-allow-no-key"
_READY = re.compile(r"ready at (https?://\S+): (.*)")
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
def running_program(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Iterator[RunningServer]:
    """Any server that says when it is ready. Its log is passed on, so that downloads and failures show."""
    fixed = {"VOXWIRE_LOG_FORMAT": "text", "VOXWIRE_WEBRTC_BIND_ADDRESS": "127.0.0.1"}
    ready: Future[re.Match[str]] = Future()
    wyoming_urls = list[str]()
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **fixed, **(environment or {})},
    ) as process:

        def follow_log() -> None:
            for line in process.stderr or ():
                if not re.search(" INFO (utterance|refusal|stopping)", line):
                    sys.stderr.write(line)
                wyoming_urls.extend(_WYOMING.findall(line))
                if not ready.done() and (match := _READY.search(line)):
                    ready.set_result(match)
            if not ready.done():
                ready.set_exception(SetupError("the server did not start; its log is above"))

        follower = threading.Thread(target=follow_log)
        follower.start()
        try:
            yield RunningServer(ready.result()[1], ready.result()[2], process.pid, *wyoming_urls[:1])
        finally:
            process.terminate()
            try:
                process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                process.kill()
            follower.join()
