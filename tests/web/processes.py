"""The fake model's server in a process of its own, so that it can be killed. Run as a script, this is that process."""

import asyncio
import json
import subprocess
import sys

import httpx

from tests import ROOT
from tests.doubles import FakeBackend
from tests.serving import eventually, http_client
from voxwire.config import Config
from voxwire.server.app import Application
from voxwire.server.process import Server


class ServerProcess:
    """It keeps its port from one start to the next."""

    def __init__(self, port):
        self._port, self._process = port, None
        self.url = f"http://127.0.0.1:{self._port}"

    async def start(self, **settings):
        """It then answers, and stays cold until `warm`."""
        settings |= {"port": self._port, "text": {"normalize": False, "sentence_pause_ms": 0, "language": "en"}}
        self._process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-m",
            __spec__.name,
            json.dumps(settings),
            stdin=subprocess.PIPE,
            cwd=ROOT,
        )
        await self._until_health_is(503)

    async def warm(self):
        self._process.stdin.close()
        await self._until_health_is(200)

    def stop(self):
        self._process.terminate()

    async def kill(self):
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()

    async def _until_health_is(self, status):
        async def has_status():
            assert self._process.returncode is None
            try:
                return (await http.get(f"{self.url}/health")).status_code == status
            except httpx.TransportError:
                await asyncio.sleep(0.05)

        async with http_client() as http:
            await eventually(has_status, timeout_s=60)


def _load_when_told(_):
    sys.stdin.read()
    return FakeBackend()


if __name__ == "__main__":
    config = Config.model_validate(json.loads(sys.argv[1]))
    Server(config, Application(config, _load_when_told)).run()
