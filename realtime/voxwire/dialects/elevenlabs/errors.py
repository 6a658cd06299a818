"""Words errors as ElevenLabs does."""

from starlette.datastructures import Headers
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import Scope

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import Code, RequestError
from voxwire.transports.error_form import ErrorForm
from voxwire.transports.websocket import close_code

_NAMES: dict[Code, str] = {
    "unknown_voice": "voice_not_found",
    "unauthorized": "invalid_api_key",
    "rate_limited": "rate_limit_exceeded",
    "overloaded": "system_busy",
}
_QUERY_FIELDS = "output_format", "enable_logging"


def error_message(error: RequestError) -> JsonObject:
    """Return an error as a socket tells of it."""
    return {"message": error.message, "error": _NAMES.get(error.code, error.code), "code": _close_code(error)}


def _close_code(error: RequestError) -> int:
    """After a timeout's usual 1000, the SDK would return as if it had spoken the whole text."""
    return WS_1008_POLICY_VIOLATION if error.code == "timeout" else close_code(error)


def _response(error: RequestError, status: int, scope: Scope) -> tuple[int, JsonObject]:
    if error.code == "invalid_request" and error.param:
        place = ["query" if error.param in _QUERY_FIELDS else "body", *error.param.split(".")]
        return 422, {"detail": [{"loc": place, "msg": error.message, "type": "value_error"}]}
    name = _NAMES.get(error.code, error.code)
    detail = {"status": name, "code": name, "message": error.message, "request_id": scope["request_id"]}
    return 404 if error.code == "unknown_voice" else status, {"detail": detail}


def _refuses_handshake(scope: Scope) -> bool:
    """Pipecat shows a failed handshake, but no error message. The SDK and browsers show only the message."""
    return scope["path"].endswith("/multi-stream-input") and bool(Headers(scope=scope).get("xi-api-key", "").strip())


ERRORS = ErrorForm(
    "{detail: {status, code, message, request_id}}, or with status 422 {detail: [{loc, msg, type}]}",
    _response,
    lambda error, _: error_message(error),
    _close_code,
    _refuses_handshake,
)
