"""Builds the application from a configuration: the only place that wires things together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from voxwire.access.accounts import Account, Caller
from voxwire.access.keyring import Keyring
from voxwire.backends.base import Backend
from voxwire.backends.catalog import load_backend
from voxwire.config import DEFAULT_KEY, Config, KeyLimits
from voxwire.engine.core import Engine
from voxwire.engine.thread import EngineThread
from voxwire.errors import EngineLost, RequestError, SetupError, require_extra
from voxwire.monitoring.metrics import Metrics
from voxwire.session.anchors import Anchors
from voxwire.session.marker import Aligner
from voxwire.session.messages import Speak
from voxwire.session.service import WARM_UP, Service
from voxwire.session.session import Session
from voxwire.session.watchdog import watch_failures, watch_steps
from voxwire.shares import Pool
from voxwire.transports.gate import Gate
from voxwire.transports.hosts import with_host_check
from voxwire.transports.http.routes import api_routes
from voxwire.transports.http.synthesis import Planner
from voxwire.transports.ledger import with_ledger
from voxwire.transports.origins import OriginGuard
from voxwire.transports.page import page_routes
from voxwire.transports.responses import refusal
from voxwire.transports.status import Status
from voxwire.transports.tokens import token_route
from voxwire.transports.webrtc.signalling import Signalling
from voxwire.transports.websocket import serve_stream, until_one_ends
from voxwire.voices.anchor_store import AnchorStore
from voxwire.voices.files import open_files
from voxwire.voices.library import Library
from voxwire.voices.transcripts import TranscriptChecker

_log = logging.getLogger(__name__)

Loader = Callable[[Config], Backend[Any, Any]]

_LAST_WORDS_S = 2.0  # for which /health says why, before a server whose engine is lost ends
_ENGINE_STOP_S = 5.0


class Application:
    """Its routes answer from the start, with a refusal until `run` has the model warm."""

    def __init__(
        self,
        config: Config,
        load: Loader = load_backend,
        call_prefix: str = "",
        collect: Callable[[], Awaitable[Collector]] | None = None,
    ) -> None:
        """A replica marks its calls' addresses with `call_prefix`, and `collect`s the metrics of all."""
        self._config, self._load = config, load
        self._files, self._keyring = open_files(config.data_dir, config.storage_options), Keyring(config)
        self._checker: TranscriptChecker | None = None
        self._aligner: Aligner | None = None
        self._anchors: Anchors | None = None
        self.service: Service | None = None
        self.metrics = Metrics()
        self.metrics.watch(
            "healthy", "1 while /health gives 200", lambda: bool(self.service and not self.service.roster.closing)
        )
        # Twice, so that a client that resumes just too late still hears why its utterance ended.
        self.send_timeout_s = 2 * config.engine.read_timeout_s
        keys = len(self._keyring.names)
        self._webrtc = Signalling(config.webrtc, config.host, self._get_service, self.send_timeout_s, keys, call_prefix)
        planner, page = Planner(refuses_unknown_voices=config.voices.unknown == "error"), page_routes()
        self.routes = [
            *Status(self._get_service, lambda: len(self._webrtc.calls), collect or self._own_metrics).routes,
            *api_routes(self._get_service, planner, self.send_timeout_s),
            token_route(self._keyring),
            WebSocketRoute("/v1/stream", self._stream),
            *self._webrtc.routes,
            *page,
        ]
        routed = Starlette(
            routes=self.routes, exception_handlers=dict.fromkeys((RequestError, HTTPException, Exception), refusal)
        )
        open_paths = {"/health", "/openapi.json", *(route.path for route in page)}
        gated = Gate(
            routed, self._keyring, open_paths, Pool(config.limits.max_connections, keys, "connections are open")
        )
        # A page that borrows our address has no key, so with keys any name is safe.
        hosts = config.allowed_hosts or ["*"] * bool(config.all_keys)
        guarded = with_host_check(OriginGuard(gated, config.cors_origins), [config.host.lower(), *hosts])
        self.asgi = with_ledger(guarded, self.metrics)

    async def run(self, on_ready: Callable[[Service], None]) -> NoReturn:
        """Until cancelled. Raises if the model does not load, or the engine is lost."""
        thread = EngineThread(self._load_models, self._config.engine, len(self._keyring.names))
        warm, stopped = asyncio.wrap_future(thread.warm), asyncio.wrap_future(thread.stopped)
        either: list[asyncio.Future[Any]] = [warm, stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if stopped.done():
            await stopped
        engine, is_lost = warm.result(), False
        try:
            steps = watch_steps(engine, self._config.engine.stuck_timeout_s)
            await until_one_ends(self._serve(engine, on_ready), steps, _watch_thread(stopped))
            raise EngineLost("the engine has stopped")
        except EngineLost as error:
            is_lost = True
            _log.critical("%s", error, exc_info=error.__cause__)
            if self.service:
                farewell = self.service.roster.abort(RequestError("internal", "the engine has failed; connect again"))
                await asyncio.gather(farewell, asyncio.sleep(_LAST_WORDS_S))
            raise
        finally:
            if self._anchors:
                self._anchors.close()
            await self._webrtc.close()
            engine.stop()
            await asyncio.wait([stopped], timeout=0 if is_lost else _ENGINE_STOP_S)

    async def drain(self, timeout_s: float) -> None:
        if self.service:
            await self.service.roster.drain(timeout_s)
            await self.service.roster.abort()

    async def _serve(self, engine: Engine, on_ready: Callable[[Service], None]) -> None:
        voices = Library(self._files, self._keyring.names, self._config.voices, engine.capabilities, self._checker)
        await asyncio.to_thread(voices.check_store)
        if engine.capabilities.invents_speakers:
            store = AnchorStore(self._files, engine.capabilities.weights, self._config.voices.max_stored)
            self._anchors = Anchors(engine, store, voices.readers, self._config.voices)
            if not voices.is_alias("default"):
                await self._anchors.prepare_default()
        service = Service(engine, self._config, voices, self._anchors, self._aligner, self.metrics)
        await _rehearse(service)
        self._publish_metrics(service)
        self.service = service
        on_ready(service)
        await watch_failures(engine)

    def _publish_metrics(self, service: Service) -> None:
        engine, watch = service.engine, self.metrics.watch
        engine.on_step = self.metrics.batch_size.observe
        watch("slots", "Streams that can be open at once", lambda: engine.occupancy().slots)
        watch("slots_in_use", "Streams being generated", lambda: engine.occupancy().streams)
        watch("waiting", "Utterances waiting for a slot", lambda: engine.occupancy().waiting)
        watch("sessions", "Open sessions, on every transport", lambda: len(service.roster.sessions))
        watch("listeners", "Sessions that have audio to come, or still playing", lambda: service.roster.listeners)
        watch("calls", "Open WebRTC calls", lambda: len(self._webrtc.calls))
        watch("cache_bytes", "Size of the cache of utterances", lambda: service.cache.size_bytes)
        watch("failed_fast_paths", "Fast paths that failed their check", lambda: len(engine.capabilities.warnings))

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
        if self.service is None:
            raise RequestError("overloaded", "the model is not warm yet: wait until GET /health gives 200")
        self.service.roster.check_open()
        return self.service

    async def _own_metrics(self) -> Collector:
        return self.metrics.registry

    async def _stream(self, socket: WebSocket) -> None:
        await serve_stream(socket, self._get_service, self.send_timeout_s)


async def _watch_thread(stopped: asyncio.Future[None]) -> None:
    try:
        await asyncio.shield(stopped)
    except Exception as error:
        raise EngineLost(f"the engine died of {type(error).__name__}") from error


async def _rehearse(service: Service) -> None:
    """One packet through the whole path, so that the first caller finds nothing cold."""
    try:
        voice = await service.voices.get(DEFAULT_KEY, "default")
    except RequestError as error:
        _log.warning("the default voice cannot speak yet: %s", error.message)
        return
    session = Session(service, Caller(Account(DEFAULT_KEY, KeyLimits()), WARM_UP, WARM_UP))
    session.obey(Speak(type="speak", text="Ready 1."), voice)
    while isinstance(output := await session.next_output(), dict) and output["type"] != "done":
        pass
    session.close()
    if isinstance(output, dict) and (failure := output.get("error")):
        if failure["code"] == "internal":
            raise SetupError(f"the model cannot speak: {failure['message']}")
        _log.warning("the default voice cannot speak yet: %s", failure["message"])
