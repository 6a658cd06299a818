"""A real server on loopback, and a client that speaks the protocol by hand."""

import asyncio
import contextlib
import json

import httpx
import websockets

from voxwire.backends.catalog import load_backend
from voxwire.config import Config
from voxwire.server.app import Application
from voxwire.server.process import Server

# How many listeners a real model holds depends on the machine. On a slow one, the rest wait their turn.
PATIENT = {"VOXWIRE_ENGINE_QUEUE_TIMEOUT_S": "120"}
# On a busy machine, ONNX Runtime's threads spend most of their time waiting for each other, and spin while they do.
ONE_THREAD = {"VOXWIRE_ENGINE_THREADS": "1"}


@contextlib.asynccontextmanager
async def serving(backend, **settings):
    """Yield the URL of a `served` server."""
    async with served(backend, **settings) as server:
        yield server.url


@contextlib.asynccontextmanager
async def served(backend, **settings):
    """In this event loop, with its own engine thread. Unless `text` is given, the double gets words as written.

    With no `backend`, it loads the model of the settings.
    """
    verbatim = {"normalize": False, "sentence_pause_ms": 0, "stall_ms": 60_000}
    config = Config.model_validate({"port": 0, "text": verbatim, **settings})
    server = Server(config, Application(config, (lambda _: backend) if backend else load_backend))
    task = asyncio.create_task(server.serve())
    ready = asyncio.create_task(server.ready.wait())
    try:
        await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        yield server
    finally:
        ready.cancel()
        server.stop()
        await task


async def eventually(condition, timeout_s=30):
    """For state that no event announces. `condition` may be async."""
    async with asyncio.timeout(timeout_s):
        while True:
            result = condition()
            if await result if asyncio.iscoroutine(result) else result:
                return
            await asyncio.sleep(0.01)


def http_client(**options):
    """For plain HTTP on loopback. It loads no certificates, which would take longer than most requests."""
    return httpx.AsyncClient(trust_env=False, timeout=60, verify=False, **options)


async def health(url):
    async with http_client() as client:
        return (await client.get(f"{url}/health")).json()


async def is_idle(url):
    state = await health(url)
    return state["streams"] == state["waiting"] == 0


class Wire:
    def __init__(self, socket):
        self.socket = socket
        self.log = []

    async def send(self, type_, **fields):
        await self.socket.send(json.dumps({"type": type_, **fields}))

    async def receive(self):
        frame = await asyncio.wait_for(self.socket.recv(), 60)
        self.log.append(frame if isinstance(frame, bytes) else json.loads(frame))
        return self.log[-1]

    async def until(self, type_, **fields):
        """The next event of that type, or with "audio" the next packet."""
        while True:
            item = await self.receive()
            event = {"type": "audio"} if isinstance(item, bytes) else item
            if event["type"] == type_ and fields.items() <= event.items():
                return item

    def events(self, type_):
        return [item for item in self.log if isinstance(item, dict) and item["type"] == type_]

    def packets(self, id_):
        """Also checks that all audio lies between a `start` and its `done`."""
        speaking, packets = None, []
        for item in self.log:
            if isinstance(item, bytes):
                assert speaking is not None
                packets += [item] * (speaking == id_)
            elif item["type"] == "start":
                assert speaking is None
                speaking = item["id"]
            elif item["type"] == "done" and item["id"] == speaking:
                speaking = None
        return packets

    def audio(self, id_):
        return b"".join(self.packets(id_))


@contextlib.asynccontextmanager
async def wire(url, path="/v1/stream", **options):
    async with websockets.connect(url.replace("http", "ws") + path, close_timeout=0.1, **options) as socket:
        connection = Wire(socket)
        assert (await connection.receive())["type"] == "ready"
        yield connection
