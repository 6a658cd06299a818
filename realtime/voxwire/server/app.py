"""Builds the application from a configuration: every route, around the runtime."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NoReturn

from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import WebSocketRoute

from voxwire.access.accounts import Account, Caller
from voxwire.access.keyring import Keyring
from voxwire.backends.catalog import load_backend
from voxwire.base.errors import RequestError
from voxwire.base.shares import Pool
from voxwire.config import Config
from voxwire.dialects.cartesia.routes import CARTESIA
from voxwire.dialects.elevenlabs.routes import ELEVENLABS
from voxwire.dialects.leniency import Leniency
from voxwire.dialects.native import NativeConversation, serve_stream
from voxwire.dialects.openai.routes import api_routes
from voxwire.dialects.wyoming.conversation import TRANSPORT, WyomingDialect
from voxwire.runtime.runtime import Loader, Runtime
from voxwire.server.authentication import AuthMiddleware, token_route
from voxwire.server.call_load import CallLoad
from voxwire.server.collector import collect_after_sessions
from voxwire.server.hosted import with_hosted_apis
from voxwire.server.openapi import openapi_route
from voxwire.server.origins import with_origin_checks
from voxwire.server.page import page_routes
from voxwire.server.request_log import new_request_id, with_request_log
from voxwire.server.status import status_routes
from voxwire.session.service import Service
from voxwire.transports.http import refusal
from voxwire.transports.tcp import TcpServer
from voxwire.transports.webrtc.signalling import Signalling

_HOSTED_APIS = ELEVENLABS, CARTESIA


class Application:
    """The ASGI application, and the runtime behind it. Its routes refuse requests until `run` has warmed the model."""

    def __init__(
        self,
        config: Config,
        load: Loader = load_backend,
        call_prefix: str = "",
        collect: Callable[[], Awaitable[Collector]] | None = None,
    ) -> None:
        """In a cluster, `call_prefix` marks this replica's calls, and `collect` gathers every replica's metrics."""
        self._keyring = Keyring(config)
        self._runtime = Runtime(config, load, len(self._keyring.names))
        self.metrics, self.throttle = self._runtime.metrics, self._runtime.throttle
        self.metrics.watch("healthy", "1 while /health gives 200", self._is_healthy)
        # This is doubled, so that a client that resumes reading just too late is still told why its utterance ended.
        self.send_timeout_s = 2 * config.engine.read_timeout_s
        self._webrtc = Signalling(config, self._admit_call, NativeConversation, self.send_timeout_s, call_prefix)
        self._call_load = CallLoad(lambda: len(self._webrtc.calls), config.engine.max_load, self._count_microphones)
        page, leniency = page_routes(), Leniency(config.voices.unknown == "error")
        self.routes = [
            *status_routes(self._get_service, lambda: len(self._webrtc.calls), collect or self._own_metrics),
            *api_routes(self._get_service, leniency, self.send_timeout_s),
            *(route for api in _HOSTED_APIS for route in api.routes(self._get_service, leniency, self.send_timeout_s)),
            token_route(self._keyring),
            WebSocketRoute("/v1/stream", partial(serve_stream, self._get_service, self.send_timeout_s)),
            *self._webrtc.routes,
            *page,
        ]
        self.routes.append(openapi_route(self.routes))
        handlers: dict[Any, Any] = dict.fromkeys((RequestError, HTTPException, Exception), refusal)
        routed = Starlette(routes=self.routes, exception_handlers=handlers)
        open_paths = {"/health", "/openapi.json", *(route.path for route in page)}
        connections = Pool(config.limits.max_connections, len(self._keyring.names), "connections are open")
        authenticated = AuthMiddleware(routed, self._keyring, open_paths, connections, config.limits)
        checked = with_hosted_apis(with_origin_checks(authenticated, config), _HOSTED_APIS)
        self.asgi = with_request_log(checked, self.metrics)
        admit = partial(_admit_wyoming, self._keyring.account(config.wyoming.key), connections)
        wyoming = WyomingDialect(config, self._get_service, admit, self.metrics, self.throttle, self.send_timeout_s)
        self.wyoming = TcpServer(wyoming.serve, self.throttle, config.limits, self.send_timeout_s)

    @property
    def service(self) -> Service | None:
        return self._runtime.service

    async def run(self, on_ready: Callable[[Service], None]) -> NoReturn:
        """Run until cancelled. This raises if the model does not load, or the engine is lost."""

        def announce(service: Service) -> None:
            self._publish_metrics(service)
            service.voice_worker.check_room = self._call_load.check_room_for_microphone
            on_ready(service)
            chores.append(asyncio.create_task(collect_after_sessions(service.registry)))
            chores.append(asyncio.create_task(self._call_load.follow(service.engine.note_other_load)))
            hosting = service.host_load.follow(service.mark_source.interpreter_s, service.engine.note_host_factor)
            chores.append(asyncio.create_task(hosting))

        chores = list[asyncio.Task[NoReturn]]()
        try:
            await self._runtime.run(announce)
        finally:
            for chore in chores:
                chore.cancel()
            await self._webrtc.close()

    async def drain(self, timeout_s: float) -> None:
        if self.service:
            await self.service.registry.drain(timeout_s)
            await self.service.registry.abort()

    def _publish_metrics(self, service: Service) -> None:
        engine, watch = service.engine, self.metrics.watch
        engine.on_step = self.metrics.batch_size.observe
        watch("slots", "Streams that can be open at once", lambda: engine.occupancy().slots)
        watch("slots_in_use", "Streams being generated", lambda: engine.occupancy().streams)
        watch("waiting", "Utterances waiting for a slot", lambda: engine.occupancy().waiting)
        watch("sessions", "Open sessions, on every transport", lambda: len(service.registry.sessions))
        watch("listeners", "Sessions that have audio to come, or still playing", lambda: service.registry.listeners)
        watch("calls", "Open WebRTC calls", lambda: len(self._webrtc.calls))
        watch("microphones", "Sessions whose microphone the server is listening to", self._count_microphones)
        watch("cache_bytes", "Size of the cache of utterances", lambda: service.cache.size_bytes)
        watch("failed_fast_paths", "Fast paths that failed their check", lambda: len(engine.capabilities.warnings))

    def _count_microphones(self) -> int:
        return len(self.service.voice_worker.streams) if self.service else 0

    def _is_healthy(self) -> bool:
        service = self.service
        return service is not None and not (service.registry.closing or service.engine.capabilities.outage())

    def _get_service(self) -> Service:
        if self.service is None:
            raise RequestError("overloaded", "the model is not warm yet: wait until GET /health gives 200")
        self.service.registry.check_open()
        return self.service

    def _admit_call(self) -> Service:
        service = self._get_service()
        self._call_load.check_room()
        return service

    async def _own_metrics(self) -> Collector:
        return self.metrics.registry


@contextlib.contextmanager
def _admit_wyoming(account: Account, connections: Pool) -> Iterator[Caller]:
    """Count a Wyoming connection against the same limits as a WebSocket."""
    with connections.holding(account.name):
        account.connections.take()
        try:
            yield Caller(account, new_request_id(), TRANSPORT, has_key=False)
        finally:
            account.connections.give_back()
