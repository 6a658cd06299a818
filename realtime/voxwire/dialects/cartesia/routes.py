"""Lists the routes of Cartesia's API, and serves those that are plain HTTP."""

import datetime
import json

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError, quoted
from voxwire.base.validation import parse
from voxwire.dialects.cartesia.messages import ERRORS, CartesiaContext, error_message
from voxwire.dialects.cartesia.requests import CartesiaSpeech, CartesiaVoiceQuery
from voxwire.dialects.cartesia.socket import CartesiaSocket
from voxwire.dialects.hosted.api import Backing, Delivery, HostedApi, ListedVoice
from voxwire.dialects.hosted.responses import MEDIA_TYPES, SpokenResponse, read_fields
from voxwire.session.driver import AsyncSession
from voxwire.text.language_tags import primary
from voxwire.transports.http import JSON, Operation

_EVENTS = "text/event-stream"


async def _speak_bytes(backing: Backing, request: Request) -> ASGIApp:
    asked = parse(CartesiaSpeech, await read_fields(backing, request))
    return _response(backing, request, asked, has_messages=False).audio(asked.output_format.container == "wav")


async def _speak_events(backing: Backing, request: Request) -> ASGIApp:
    asked = parse(CartesiaSpeech, await read_fields(backing, request))
    response = _response(backing, request, asked, has_messages=True)
    return response.messages(_EVENTS, _event, lambda error: error_message(error, request.scope, asked.context_id))


def _event(message: JsonObject) -> str:
    return f"event: {message['type']}\ndata: {json.dumps(message)}\n\n"


def _response(
    backing: Backing, request: Request, asked: CartesiaSpeech, has_messages: bool
) -> SpokenResponse[CartesiaContext]:
    def new_context(session: AsyncSession, delivery: Delivery) -> CartesiaContext:
        return CartesiaContext(session, asked.context_id, delivery)

    return SpokenResponse(backing, request, asked.transcript, asked.wishes(has_messages), new_context)


def _voice(voice: ListedVoice) -> JsonObject:
    return {
        "id": voice.name,
        "name": voice.name,
        "description": voice.description,
        "tagline": "",
        "language": primary(voice.language) if voice.language else "en",  # The API has no word for every language.
        "locales": [{"locale": voice.language, "is_native": True}] if voice.language else [],
        "created_at": datetime.datetime.fromtimestamp(voice.created_at_s, datetime.UTC).isoformat(),
        "is_owner": voice.is_stored,
        "is_public": not voice.is_stored,
        "access": "private" if voice.is_stored else "public",
        "visibility": "owner" if voice.is_stored else "all",
    }


async def _list_voices(backing: Backing, request: Request) -> Response:
    """The SDK asks for the page after each page's last voice, until it gets an empty one."""
    asked = parse(CartesiaVoiceQuery, {name: it for name, it in request.query_params.items() if it}, strict=False)
    backing.ignore(*asked.ignored())
    voices = await backing.listed_voices(request.scope["caller"])
    first = _place_of(asked.starting_after, voices) + 1 if asked.starting_after else 0
    voices = voices[first : _place_of(asked.ending_before, voices) if asked.ending_before else None]
    voices = [it for it in voices if asked.q.casefold() in f"{it.name} {it.description}".casefold()]
    voices = [it for it in voices if asked.is_owner in (None, it.is_stored)]
    page = voices[-(asked.limit or 0) :] if asked.ending_before else voices[: asked.limit]
    has_more = len(page) < len(voices)
    next_page = page[-1].name if has_more else None
    return JSONResponse({"data": list(map(_voice, page)), "has_more": has_more, "next_page": next_page})


def _place_of(name: str, voices: list[ListedVoice]) -> int:
    if name not in (names := [voice.name for voice in voices]):
        raise RequestError("invalid_request", f"a page must begin or end at a listed voice, got {quoted(name)}")
    return names.index(name)


async def _get_voice(backing: Backing, request: Request) -> Response:
    return JSONResponse(_voice(await backing.listed_voice(request.scope["caller"], request.path_params["id"])))


_BODY: dict[str, type[BaseModel] | None] = {JSON: CartesiaSpeech}
_AUDIO = tuple(dict.fromkeys(MEDIA_TYPES.values()))

CARTESIA = HostedApi(
    name="Cartesia",
    prefix="/cartesia",
    errors=ERRORS,
    key_header="X-API-Key",
    key_parameters=("api_key", "access_token"),
    key_fields=(),
    http=[
        (_speak_bytes, Operation("POST", "/tts/bytes", "Speak a text", _BODY, _AUDIO)),
        (_speak_events, Operation("POST", "/tts/sse", "Speak a text, as server-sent events", _BODY, (_EVENTS,))),
        (_list_voices, Operation("GET", "/voices", "List the voices", query=tuple(CartesiaVoiceQuery.model_fields))),
        (_get_voice, Operation("GET", "/voices/{id}", "Describe a voice")),
    ],
    sockets={"/tts/websocket": CartesiaSocket.accept},
)
