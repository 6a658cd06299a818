"""Runs pytest on several workers, which share what is slow to load: python -m tests.run [pytest's arguments]

pytest-xdist starts each worker as a new interpreter, which then imports torch and the SDKs, and loads Whisper. On Linux
this does all that once, and hands xdist forks of itself. Plain `pytest` runs the same tests anywhere.
"""

import contextlib
import gc
import io
import os
import subprocess
import sys
import traceback
from unittest import mock

import psutil
import pytest
from execnet import gateway_io
from execnet.gateway_base import Popen2IO

# The three queues of conftest.py mostly wait for audio to play, and one more worker computes meanwhile. With a fifth,
# two cores are too busy for the browser to keep time.
WORKERS = 4
IN_QUEUES = [f"--numprocesses={WORKERS}", "--dist=loadgroup", "--no-loadscope-reorder"]


class ForkedWorker:
    """It waits for its program on standard input, as an interpreter that xdist has started does."""

    def __init__(self):
        (their_input, self._input), (self._output, their_output) = os.pipe(), os.pipe()
        if process_id := os.fork():
            self._process = psutil.Process(process_id)
            os.close(their_input)
            os.close(their_output)
            return
        os.dup2(their_input, 0)
        os.dup2(their_output, 1)
        for descriptor in (their_input, their_output, self._input, self._output):
            os.close(descriptor)
        sys.stdout.reconfigure(write_through=True)
        if program := sys.stdin.readline():  # There is none if pytest ended before it needed this worker.
            exec(eval(program), {"__name__": "__main__", "sys": sys})
        sys.exit()

    def connect(self, execmodel):
        connection = Popen2IO(os.fdopen(self._input, "wb"), os.fdopen(self._output, "rb"), execmodel)
        connection.wait, connection.kill = self._process.wait, self._process.kill
        return connection


def import_tests(arguments):
    """Returns pytest's exit code. Its report is shown only if that is a failure."""
    # Without `-s`, libraries that keep the standard error would keep pytest's stand-in for it, which is then closed.
    with contextlib.redirect_stdout(io.StringIO()) as report:
        code = pytest.main([*arguments, "--collect-only", "--numprocesses=0", "-s", "-qq"])
    if code:
        print(report.getvalue(), end="")
    return code


def load_models():
    """Nothing here may compute on threads, which a fork lacks. Errors are left for the tests to meet again."""
    if hearing := sys.modules.get("tests.hearing"):
        # On a fresh machine, every worker would otherwise download and prepare Piper's voice at once.
        with subprocess.Popen([sys.executable, "-c", "import voxwire; voxwire.load('piper').close()"]):
            try:
                hearing.load_whisper()
            except Exception:
                traceback.print_exc()


def main(arguments):
    if sys.platform != "linux":
        return pytest.main([*IN_QUEUES, *arguments])
    # A file that failed stays half imported, so the workers would find no error in it, and only some of its tests.
    if failure := import_tests(arguments):
        return failure
    load_models()
    gc.freeze()
    workers, start_anew = [ForkedWorker() for _ in range(WORKERS)], gateway_io.create_io

    def start_worker(spec, execmodel):
        return workers.pop().connect(execmodel) if workers else start_anew(spec, execmodel)

    with mock.patch.object(gateway_io, "create_io", start_worker):
        return pytest.main([*IN_QUEUES, *arguments])


if __name__ == "__main__":
    os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE", "TOKENIZERS_PARALLELISM": "false"}
    sys.exit(main(sys.argv[1:]))
