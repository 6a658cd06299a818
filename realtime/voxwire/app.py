"""Builds the application from a configuration: the only place that wires things together."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from voxwire.backends.base import Backend
from voxwire.backends.catalog import load_backend
from voxwire.config import Config
from voxwire.engine.thread import EngineThread
from voxwire.errors import RequestError, SetupError
from voxwire.session.service import Service
from voxwire.session.session import Session
from voxwire.transports.health import health
from voxwire.transports.websocket import serve_stream

Loader = Callable[[Config], Backend[Any, Any]]


class Application:
    """Its routes answer from the start, with a refusal until `run` has the model warm."""

    def __init__(self, config: Config, load: Loader = load_backend) -> None:
        self._config, self._load = config, load
        self._service: Service | None = None
        self.asgi = Starlette(routes=[Route("/health", self._health), WebSocketRoute("/v1/stream", self._stream)])

    async def run(self, on_ready: Callable[[Service], None]) -> None:
        """Until cancelled. Raises if the model does not load, or the engine dies."""
        thread = EngineThread(lambda: self._load(self._config), self._config.engine)
        warm, stopped = asyncio.wrap_future(thread.warm), asyncio.wrap_future(thread.stopped)
        either: list[asyncio.Future[Any]] = [warm, stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if stopped.done():
            await stopped
        service = Service(warm.result(), self._config.limits)
        try:
            await _rehearse(service)
            self._service = service
            on_ready(service)
            await asyncio.shield(stopped)
        finally:
            self._service = None
            service.engine.stop()
            await stopped

    def _get_service(self) -> Service:
        if self._service is None:
            raise RequestError("overloaded", "the model is not warm yet: wait until GET /health gives 200")
        return self._service

    async def _health(self, _: Request) -> Response:
        return health(self._get_service)

    async def _stream(self, socket: WebSocket) -> None:
        # Twice, so that a client that resumes just too late still hears why its utterance ended.
        await serve_stream(socket, self._get_service, send_timeout_s=2 * self._config.engine.read_timeout_s)


async def _rehearse(service: Service) -> None:
    """One packet through the whole path, so that the first caller finds nothing cold."""
    session = Session(service)
    session.receive(json.dumps({"type": "speak", "id": "warm-up", "text": "Ready 1."}))
    while not isinstance(output := await session.next_output(), bytes) and output["type"] != "done":
        pass
    session.close()
    if not isinstance(output, bytes) and output.get("error", {}).get("code") == "internal":
        raise SetupError(f"the model cannot speak: {output['error']['message']}")
