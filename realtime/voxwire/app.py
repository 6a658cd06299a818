"""Builds the application from a configuration: the only place that wires things together."""

import asyncio
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from voxwire.backends.base import Backend
from voxwire.backends.catalog import load_backend
from voxwire.config import Config
from voxwire.engine.thread import EngineThread
from voxwire.errors import RequestError, SetupError, quoted, require_extra
from voxwire.session.anchors import Anchors
from voxwire.session.marker import Aligner
from voxwire.session.service import Service
from voxwire.session.session import Session
from voxwire.transports.health import health
from voxwire.transports.http.routes import api_routes
from voxwire.transports.http.synthesis import Planner
from voxwire.transports.origins import OriginGuard
from voxwire.transports.page import page_routes
from voxwire.transports.request_ids import with_request_ids
from voxwire.transports.responses import error_response
from voxwire.transports.webrtc.signalling import Signalling
from voxwire.transports.websocket import serve_stream
from voxwire.voices.anchor_store import AnchorStore
from voxwire.voices.library import Library
from voxwire.voices.store import Store
from voxwire.voices.transcripts import TranscriptChecker

_log = logging.getLogger(__name__)

Loader = Callable[[Config], Backend[Any, Any]]


class Application:
    """Its routes answer from the start, with a refusal until `run` has the model warm."""

    def __init__(self, config: Config, load: Loader = load_backend) -> None:
        self._config, self._load = config, load
        self._data_dir = Path(config.data_dir).expanduser()
        self._checker: TranscriptChecker | None = None
        self._service: Service | None = None
        # Twice, so that a client that resumes just too late still hears why its utterance ended.
        self._send_timeout_s = 2 * config.engine.read_timeout_s
        self._aligner: Aligner | None = None
        self._webrtc = Signalling(config.webrtc, config.host, self._get_service, self._send_timeout_s)
        planner = Planner(refuses_unknown_voices=config.voices.unknown == "error")
        self.routes = [
            Route("/health", self._health),
            *api_routes(self._get_service, planner, self._send_timeout_s),
            WebSocketRoute("/v1/stream", self._stream),
            *self._webrtc.routes,
            *page_routes(),
        ]
        starlette = Starlette(routes=self.routes, exception_handlers={RequestError: _refusal, HTTPException: _refusal})
        self.asgi = with_request_ids(OriginGuard(starlette, config.cors_origins))

    async def run(self, on_ready: Callable[[Service], None]) -> None:
        """Until cancelled. Raises if the model does not load, or the engine dies."""
        thread = EngineThread(self._load_models, self._config.engine)
        warm, stopped = asyncio.wrap_future(thread.warm), asyncio.wrap_future(thread.stopped)
        either: list[asyncio.Future[Any]] = [warm, stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if stopped.done():
            await stopped
        engine, anchors = warm.result(), None
        try:
            voices = Library(Store(self._data_dir), self._config.voices, engine.capabilities, self._checker)
            if engine.capabilities.invents_speakers:
                store = AnchorStore(self._data_dir, engine.capabilities.weights, self._config.voices.max_stored)
                anchors = Anchors(engine, store, self._config.voices)
                if not voices.is_alias("default"):
                    await anchors.prepare_default()
            service = Service(engine, self._config, voices, anchors, self._aligner)
            await _rehearse(service)
            self._service = service
            on_ready(service)
            await asyncio.shield(stopped)
        finally:
            self._service = None
            if anchors:
                anchors.close()
            await self._webrtc.close()
            engine.stop()
            await stopped

    def _load_models(self) -> Backend[Any, Any]:
        if self._config.marks.source == "aligned":
            require_extra("aligner", "transformers")
            from voxwire.marks.recognizer import CtcRecognizer

            # Its queue holds at most one run for each utterance.
            self._aligner = Aligner(CtcRecognizer(self._config.marks.aligner), ThreadPoolExecutor(1, "voxwire-aligner"))
        if self._config.voices.whisper:
            self._checker = TranscriptChecker(self._config.voices.whisper)
        return self._load(self._config)

    def _get_service(self) -> Service:
        if self._service is None:
            raise RequestError("overloaded", "the model is not warm yet: wait until GET /health gives 200")
        return self._service

    async def _health(self, _: Request) -> Response:
        return health(self._get_service, len(self._webrtc.calls))

    async def _stream(self, socket: WebSocket) -> None:
        await serve_stream(socket, self._get_service, self._send_timeout_s)


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {quoted(request.url.path)}; /openapi.json lists the routes"
        return error_response(RequestError("invalid_request", message), error.status_code)
    assert isinstance(error, RequestError)
    return error_response(error)


async def _rehearse(service: Service) -> None:
    """One packet through the whole path, so that the first caller finds nothing cold."""
    session = Session(service)
    session.receive(json.dumps({"type": "speak", "id": "warm-up", "text": "Ready 1."}))
    while not isinstance(output := await session.next_output(), bytes) and output["type"] != "done":
        pass
    session.close()
    if not isinstance(output, bytes) and (error := output.get("error")):
        if error["code"] == "internal":
            raise SetupError(f"the model cannot speak: {error['message']}")
        _log.warning("the default voice cannot speak yet: %s", error["message"])
