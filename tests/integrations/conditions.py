"""What can happen to a plugin's server: an outage, and a stall."""

import contextlib
import json
from urllib.parse import urlsplit

from websockets.asyncio.server import serve

from tests.doubles import FakeBackend
from tests.serving import serving


class Restartable:
    """A real server that can be stopped, and started again on the same port."""

    def __init__(self, **settings):
        self._settings, self._stack, self.url = settings, contextlib.AsyncExitStack(), "//:0"

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self):
        self.backend = FakeBackend()
        server = serving(self.backend, port=urlsplit(self.url).port, **self._settings)
        self.url = await self._stack.enter_async_context(server)

    async def stop(self):
        await self._stack.aclose()


@contextlib.asynccontextmanager
async def stalled(greets=True):
    """A server that accepts a connection, may say `ready`, and then reads nothing more, as a frozen process does."""

    sockets = []

    async def stall(socket):
        sockets.append(socket)
        if greets:
            await socket.send(json.dumps({"type": "ready", "sample_rate": 48000}))
        socket.transport.pause_reading()
        await socket.wait_closed()

    async with serve(stall, "127.0.0.1", 0) as server:
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for socket in sockets:
                socket.transport.abort()


def counting(first, last):
    """A text of which FakeBackend says each word at a level of its own."""
    return " ".join(map(str, range(first, last + 1)))
