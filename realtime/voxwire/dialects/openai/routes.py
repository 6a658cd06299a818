"""Lists the routes of OpenAI's and vLLM-Omni's APIs, and serves them under each prefix."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.types import ASGIApp

from voxwire.audio.encode import MEDIA_TYPES
from voxwire.dialects.leniency import Leniency
from voxwire.dialects.openai.batch import create_batch
from voxwire.dialects.openai.plan import Context
from voxwire.dialects.openai.requests import BatchRequest, SpeechRequest, TextRequest
from voxwire.dialects.openai.speech import create_speech
from voxwire.dialects.openai.spoken_text import show_text
from voxwire.dialects.openai.voices import (
    VOICE_API,
)
from voxwire.dialects.vllm_omni import serve_socket
from voxwire.session.service import Service
from voxwire.transports.http import JSON, DescribedRoute, Operation

# Raw PCM has no header, and clients disagree about its rate.
_RATE_OF_PREFIX = {"/v1": 48000, "/24k/v1": 24000}
_STARTED_AT = int(time.time())


async def _list_models(context: Context, _: Request) -> Response:
    model = {"id": context.get_service().engine.capabilities.model, "object": "model"}
    return JSONResponse({"object": "list", "data": [model | {"created": _STARTED_AT, "owned_by": "voxwire"}]})


_AUDIO = (*MEDIA_TYPES.values(), "text/event-stream", JSON)
_API: list[tuple[Callable[[Context, Request], Awaitable[ASGIApp]], Operation]] = [
    (create_speech, Operation("POST", "/audio/speech", "Speak a text", {JSON: SpeechRequest}, _AUDIO)),
    (create_batch, Operation("POST", "/audio/speech/batch", "Speak up to 32 texts", {JSON: BatchRequest})),
    (show_text, Operation("POST", "/audio/speech/text", "Show what would be spoken", {JSON: TextRequest})),
    *VOICE_API,
    (_list_models, Operation("GET", "/models", "List the one model")),
]


def api_routes(get_service: Callable[[], Service], leniency: Leniency, send_timeout_s: float) -> list[BaseRoute]:
    routes = list[BaseRoute]()
    for prefix, sample_rate in _RATE_OF_PREFIX.items():
        at_rate = Context(get_service, sample_rate, send_timeout_s, leniency)
        for handler, operation in _API:
            routes.append(DescribedRoute(partial(handler, at_rate), replace(operation, path=prefix + operation.path)))
        routes.append(WebSocketRoute(f"{prefix}/audio/speech/stream", partial(serve_socket, at_rate)))
    return routes
