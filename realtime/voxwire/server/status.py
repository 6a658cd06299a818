"""`/health`, `/metrics` and `/v1/info`."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict

from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from voxwire import __version__
from voxwire.base.errors import RequestError
from voxwire.base.memory import peak_memory_mb
from voxwire.monitoring.build import commit
from voxwire.session.service import Service
from voxwire.transports.routes import DescribedRoute, Operation


class Status:
    def __init__(
        self,
        get_service: Callable[[], Service],
        count_calls: Callable[[], int],
        collect: Callable[[], Awaitable[Collector]],
    ) -> None:
        self._get_service, self._count_calls, self._collect, self._commit = get_service, count_calls, collect, commit()
        formats = "text/plain", "application/openmetrics-text"
        self.routes = [
            DescribedRoute(self._health, Operation("GET", "/health", "200 once the model is warm", needs_key=False)),
            DescribedRoute(self._metrics, Operation("GET", "/metrics", "Prometheus metrics", gives=formats)),
            DescribedRoute(self._info, Operation("GET", "/v1/info", "What is running")),
        ]

    async def _health(self, request: Request) -> Response:
        try:
            service = self._get_service()
        except RequestError as error:
            return _unavailable(error.message)
        if outage := service.engine.capabilities.outage():
            return _unavailable(outage)
        if request.scope["caller"] is None:
            return JSONResponse({"status": "healthy"})
        engine = service.engine
        model = {"model": engine.capabilities.model, "realtime": engine.realtime, "supports": service.supports()}
        model |= {"language": engine.capabilities.language}
        load = {**asdict(engine.occupancy()), "calls": self._count_calls()}
        load |= {"first_packet_ms": service.recent_first_packet_ms()}
        runtime = {"warnings": engine.capabilities.warnings, "peak_memory_mb": peak_memory_mb()}
        return JSONResponse({"status": "healthy", **model, **load, **runtime})

    async def _metrics(self, request: Request) -> Response:
        request.scope["caller"].require_key("read the metrics")
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(await self._collect()), headers={"Content-Type": media_type})

    async def _info(self, request: Request) -> Response:
        request.scope["caller"].require_key("read this")
        model = self._get_service().engine.capabilities
        runtime = {"device": model.device, "fast_paths": model.fast_paths, "warnings": model.warnings}
        build = {"version": __version__, "commit": self._commit}
        return JSONResponse({**build, "model": model.model, **asdict(model.origin), **runtime})


def _unavailable(message: str) -> Response:
    return JSONResponse({"status": "unavailable", "message": message}, 503, {"Retry-After": "1"})
