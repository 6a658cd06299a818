"""A server whose log nobody reads, and that is allowed few open files."""

import asyncio
import contextlib
import ctypes
import os
import re
import resource
import socket
import subprocess
import sys
import threading
import warnings

import pytest

from tests import ROOT
from tests.doubles import FakeBackend
from tests.production.callers import samples, total
from voxwire.client import connect

pytestmark = pytest.mark.xdist_group("processes")


class Noisy(FakeBackend):
    """SHOUT writes in every way that a library can, far more than a pipe holds. FREEZE hangs with the GIL."""

    def open(self, segment, voice, options, lead_s=0.0):
        if "SHOUT" in segment.spoken:
            for _ in range(3000):
                print("said" * 100, flush=True)
                print("said" * 100, file=sys.stderr)
            warnings.warn("warned", stacklevel=1)
            (failing := threading.Thread(target=lambda: 1 / 0)).start()
            failing.join()
            ctypes.PyDLL(None).write(2, b"native\n", 7)
        if "FREEZE" in segment.spoken:
            ctypes.PyDLL(None).sleep(600)
        return super().open(segment, voice, options, lead_s)


def serve_noisy():
    from voxwire.cli import main
    from voxwire.server import app, process

    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    process._FROZEN_MARGIN_S = 1
    app.Application.__init__.__defaults__ = (lambda _: Noisy(), *app.Application.__init__.__defaults__[1:])
    sys.exit(main(["serve", "--port", "0"]))


@contextlib.asynccontextmanager
async def unread_server(kind):
    """Yields the process, its URL, and the reading end of its standard error, which is read only up to `ready`."""
    reading, writing = os.pipe() if kind == "pipe" else (end.detach() for end in socket.socketpair())
    command = [sys.executable, "-c", f"from {__name__} import serve_noisy; serve_noisy()"]
    environment = os.environ | {"VOXWIRE_ENGINE_STUCK_TIMEOUT_S": "2", "VOXWIRE_TEXT_NORMALIZE": "false"}
    environment["VOXWIRE_TEXT_LANGUAGE"] = "en"
    process = await asyncio.to_thread(
        subprocess.Popen, command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=writing
    )
    with process, open(reading, errors="replace") as log:  # noqa: PTH123
        try:
            os.close(writing)
            await asyncio.to_thread(read_until, log, "WARNING the limit on open files is 64, .*max_connections = 1024")
            yield process, (await asyncio.to_thread(read_until, log, r"ready at (\S+):"))[1], log
        finally:
            process.kill()


def read_until(log, pattern):
    match = next((match for line in log if (match := re.search(f"{pattern}|ready at", line))), None)
    assert match
    return re.search(pattern, match.string) or pytest.fail(f"no line had {pattern}")


async def speak(url, *texts):
    async with asyncio.timeout(20), connect(url) as client:
        return [len(await (await client.speak(text, live=False)).read()) for text in texts]


async def test_speech_goes_on_and_lines_are_counted_and_sigterm_ends_it(http):
    async with unread_server("pipe") as (process, url, log):
        await speak(url, "SHOUT")
        before = total(await samples(http, url), "voxwire_log_lines_dropped_total")
        assert all(await speak(url, *["1"] * 20))
        assert total(await samples(http, url), "voxwire_log_lines_dropped_total") == before + 20 > 20
        assert int((await asyncio.to_thread(read_until, log, r"WARNING (\d+) lines of output were dropped"))[1]) > 20
        await speak(url, "1", "SHOUT")
        assert "utterance" in log.readline()
        process.terminate()
        assert await asyncio.to_thread(process.wait, 20) == 0


async def test_the_freeze_guard_ends_it_though_its_report_cannot_be_written():
    async with unread_server("socket") as (process, url, _):  # as under systemd
        await speak(url, "SHOUT")
        frozen = asyncio.create_task(speak(url, "FREEZE"))
        assert await asyncio.to_thread(process.wait, 20) == 1
        await asyncio.gather(frozen, return_exceptions=True)
