"""`/audio/voice_consents`: OpenAI's routes for the recordings in which speakers agree to be cloned."""

from collections.abc import Awaitable

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from voxwire.base.bounded_json import JsonObject
from voxwire.dialects.openai.context import Context
from voxwire.dialects.openai.forms import read_form
from voxwire.dialects.openai.requests import Lenient, json_object, parse
from voxwire.dialects.openai.voices import managing_key
from voxwire.transports.http import error_response, read_body
from voxwire.voices.consent_recordings import ConsentRecordings, UnknownConsent
from voxwire.voices.records import ConsentRecording

_OBJECT = "audio.voice_consent"
_MAX_LABEL_BYTES = 4096


class ConsentLabel(Lenient):
    name: str = Field(max_length=200)


class ConsentForm(ConsentLabel):
    language: str = Field(max_length=64, description="Of the recording, as a tag such as en-US.")
    recording: bytes


class _PageQuery(Lenient):
    after: str | None = None
    limit: int = Field(20, ge=1, le=100)


async def add_voice_consent(context: Context, request: Request) -> Response:
    recordings, key = _recordings_of(context, request)
    form = parse(ConsentForm, (await read_form(request, "recording"))[0])
    return await _answer(recordings.add(key, form.name, form.language, form.recording))


async def list_voice_consents(context: Context, request: Request) -> Response:
    recordings, key = _recordings_of(context, request)
    query = parse(_PageQuery, dict(request.query_params))
    records, has_more = await recordings.page(key, query.after, query.limit)
    return JSONResponse({"object": "list", "data": list(map(_described, records)), "has_more": has_more})


async def get_voice_consent(context: Context, request: Request) -> Response:
    recordings, key = _recordings_of(context, request)
    return await _answer(recordings.get(key, request.path_params["id"]))


async def rename_voice_consent(context: Context, request: Request) -> Response:
    recordings, key = _recordings_of(context, request)
    label = parse(ConsentLabel, json_object(await read_body(request, _MAX_LABEL_BYTES)))
    return await _answer(recordings.rename(key, request.path_params["id"], label.name))


async def delete_voice_consent(context: Context, request: Request) -> Response:
    recordings, key = _recordings_of(context, request)
    try:
        await recordings.delete(key, id_ := request.path_params["id"])
    except UnknownConsent as error:
        return error_response(error, 404)
    return JSONResponse({"id": id_, "object": _OBJECT, "deleted": True})


def _recordings_of(context: Context, request: Request) -> tuple[ConsentRecordings, str]:
    return context.get_service().voices.consent_recordings, managing_key(request, "manage consent recordings")


async def _answer(record: Awaitable[ConsentRecording]) -> Response:
    try:
        return JSONResponse(_described(await record))
    except UnknownConsent as error:
        return error_response(error, 404)


def _described(record: ConsentRecording) -> JsonObject:
    return {"object": _OBJECT, **record.model_dump(exclude={"version"})}
