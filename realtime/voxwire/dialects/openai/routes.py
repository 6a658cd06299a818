"""The API's routes, and the OpenAPI description that is made from the same table."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute

from voxwire import __version__
from voxwire.audio.encode import MEDIA_TYPES
from voxwire.base.bounded_json import JsonObject
from voxwire.dialects.openai import voice_consents
from voxwire.dialects.openai.batch import create_batch
from voxwire.dialects.openai.context import Context
from voxwire.dialects.openai.requests import BatchRequest, SpeechRequest, TokenRequest, VoiceForm
from voxwire.dialects.openai.speech import create_speech
from voxwire.dialects.openai.synthesis import Planner
from voxwire.dialects.openai.voice_consents import ConsentForm, ConsentLabel
from voxwire.dialects.openai.voices import add_voice, delete_voice, list_consents, list_voices
from voxwire.dialects.vllm_omni import serve_socket
from voxwire.session.service import Service

# Raw PCM has no header, and clients disagree about its rate.
_RATE_OF_PREFIX = {"/v1": 48000, "/24k/v1": 24000}
_JSON, _SDP = "application/json", "application/sdp"
_STARTED_AT = int(time.time())


@dataclass(frozen=True)
class _Operation:
    method: str
    path: str
    summary: str
    takes: dict[str, type[BaseModel] | None] | None = None
    gives: tuple[str, ...] = (_JSON,)
    status: int = 200
    query: tuple[str, ...] = ()
    needs_key: bool = True


async def _list_models(context: Context, _: Request) -> Response:
    model = {"id": context.get_service().engine.capabilities.model, "object": "model"}
    return JSONResponse({"object": "list", "data": [model | {"created": _STARTED_AT, "owned_by": "voxwire"}]})


_AUDIO = (*MEDIA_TYPES.values(), "text/event-stream")
_API: list[tuple[Callable[[Context, Request], Awaitable[Response]], _Operation]] = [
    (create_speech, _Operation("POST", "/audio/speech", "Speak a text", {_JSON: SpeechRequest}, _AUDIO)),
    (create_batch, _Operation("POST", "/audio/speech/batch", "Speak up to 32 texts", {_JSON: BatchRequest})),
    (list_voices, _Operation("GET", "/audio/voices", "List the voices")),
    (add_voice, _Operation("POST", "/audio/voices", "Store a voice", {"multipart/form-data": VoiceForm})),
    (delete_voice, _Operation("DELETE", "/audio/voices/{name}", "Delete a stored voice")),
    (list_consents, _Operation("GET", "/audio/consents", "List the consent records", query=("before",))),
    (
        voice_consents.add_voice_consent,
        _Operation("POST", "/audio/voice_consents", "Store a consent recording", {"multipart/form-data": ConsentForm}),
    ),
    (
        voice_consents.list_voice_consents,
        _Operation("GET", "/audio/voice_consents", "List the consent recordings", query=("after", "limit")),
    ),
    (voice_consents.get_voice_consent, _Operation("GET", "/audio/voice_consents/{id}", "Describe a consent recording")),
    (
        voice_consents.rename_voice_consent,
        _Operation("POST", "/audio/voice_consents/{id}", "Rename a consent recording", {_JSON: ConsentLabel}),
    ),
    (
        voice_consents.delete_voice_consent,
        _Operation("DELETE", "/audio/voice_consents/{id}", "Delete a consent recording"),
    ),
    (_list_models, _Operation("GET", "/models", "List the one model")),
]
_SERVED_ELSEWHERE = [
    _Operation("GET", "/health", "200 once the model is warm", needs_key=False),
    _Operation("GET", "/openapi.json", "This description", needs_key=False),
    _Operation("GET", "/metrics", "Prometheus metrics", gives=("text/plain", "application/openmetrics-text")),
    _Operation("GET", "/v1/info", "What is running"),
    _Operation("POST", "/v1/tokens", "Make a token for a browser", {_JSON: TokenRequest}),
    _Operation("POST", "/v1/webrtc", "Answer a WebRTC offer", {_SDP: None, _JSON: None}, (_SDP, _JSON), 201),
    _Operation("OPTIONS", "/v1/webrtc", "The STUN and TURN servers, in a Link header", gives=(), status=204),
    _Operation("DELETE", "/v1/webrtc/{id}", "Hang up", gives=()),
]


def api_routes(get_service: Callable[[], Service], planner: Planner, send_timeout_s: float) -> list[BaseRoute]:
    async def describe(_: Request) -> Response:
        return JSONResponse(_openapi())

    routes: list[BaseRoute] = [Route("/openapi.json", describe)]
    for prefix, sample_rate in _RATE_OF_PREFIX.items():
        at_rate = Context(get_service, planner, sample_rate, send_timeout_s)
        routes += [Route(prefix + op.path, partial(handler, at_rate), methods=[op.method]) for handler, op in _API]
        routes.append(WebSocketRoute(f"{prefix}/audio/speech/stream", partial(serve_socket, at_rate)))
    return routes


def _openapi() -> JsonObject:
    operations = [
        replace(op, path=prefix + op.path) for prefix in _RATE_OF_PREFIX for _, op in _API
    ] + _SERVED_ELSEWHERE
    bodies = dict.fromkeys(model for op in operations for model in (op.takes or {}).values() if model)
    models = [(model, "validation") for model in bodies]
    _, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    paths: dict[str, JsonObject] = {}
    for op in operations:
        paths.setdefault(op.path, {})[op.method.lower()] = _described(op)
    info = {"title": "voxwire", "version": __version__, "description": "The WebSockets are described in the manual."}
    components = {"schemas": schemas["$defs"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": components}


def _described(op: _Operation) -> JsonObject:
    answer = {"description": "Success", "content": {kind: {} for kind in op.gives}}
    failure = {"description": "{error: {message, type, param, code}, message}", "content": {_JSON: {}}}
    described: JsonObject = {"summary": op.summary, "responses": {str(op.status): answer, "default": failure}}
    if op.needs_key:
        described["security"] = [{"key": []}]
    if op.query:
        described["parameters"] = [{"name": name, "in": "query", "schema": {"type": "string"}} for name in op.query]
    if op.path.endswith("}"):
        name = op.path[op.path.index("{") + 1 : -1]
        described["parameters"] = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}}]
    if op.takes:
        bodies = {
            kind: {"$ref": f"#/components/schemas/{model.__name__}"} if model else {}
            for kind, model in op.takes.items()
        }
        described["requestBody"] = {
            "required": True,
            "content": {kind: {"schema": body} for kind, body in bodies.items()},
        }
    return described
