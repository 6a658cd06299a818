"""`GET /health`."""

from collections.abc import Callable
from dataclasses import asdict

from starlette.responses import JSONResponse

from voxwire.errors import RequestError
from voxwire.session.service import Service


def health(get_service: Callable[[], Service]) -> JSONResponse:
    try:
        engine = get_service().engine
    except RequestError as error:
        return JSONResponse({"status": "unavailable", "message": error.message}, 503, {"Retry-After": "1"})
    state = {"status": "healthy", "model": engine.capabilities.model, "realtime": engine.realtime}
    return JSONResponse(state | asdict(engine.occupancy()))
