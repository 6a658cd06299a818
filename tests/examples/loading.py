"""Runs the examples inside the test's process, which has already imported the large libraries."""

import asyncio
import contextlib
import importlib
import socket

import pytest
import uvicorn

from tests import ROOT


@contextlib.contextmanager
def importing_from(folder):
    """An example's files import each other by their bare names, as they can when one is run as a script."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples" / folder)
        yield


def example(folder, module):
    with importing_from(folder):
        return importlib.import_module(module)


@contextlib.asynccontextmanager
async def running(app):
    """Serve an ASGI application on loopback, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(app, ws="websockets-sansio", log_config=None, lifespan="off"))
    server.capture_signals = contextlib.nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
