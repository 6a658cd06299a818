"""`GET /health`."""

from collections.abc import Callable
from dataclasses import asdict

from starlette.responses import JSONResponse

from voxwire.errors import RequestError
from voxwire.memory import peak_memory_mb
from voxwire.session.service import Service


def health(get_service: Callable[[], Service], calls: int) -> JSONResponse:
    try:
        service = get_service()
    except RequestError as error:
        return JSONResponse({"status": "unavailable", "message": error.message}, 503, {"Retry-After": "1"})
    engine = service.engine
    model = {"model": engine.capabilities.model, "realtime": engine.realtime, "supports": service.supports()}
    model |= {"language": engine.capabilities.language}
    load = {**asdict(engine.occupancy()), "calls": calls, "first_packet_ms": service.recent_first_packet_ms()}
    runtime = {"warnings": engine.capabilities.warnings, "peak_memory_mb": peak_memory_mb()}
    return JSONResponse({"status": "healthy", **model, **load, **runtime})
