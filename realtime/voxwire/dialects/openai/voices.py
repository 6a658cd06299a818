"""`/audio/voices`. Each body is the union of what OpenAI's and vLLM-Omni's clients read."""

import time

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from voxwire.access.accounts import Caller
from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.dialects.openai.context import Context
from voxwire.dialects.openai.forms import read_form
from voxwire.dialects.openai.requests import VoiceForm, parse
from voxwire.transports.http import error_response
from voxwire.voices.library import Upload
from voxwire.voices.records import Record
from voxwire.voices.store import NameTaken


async def list_voices(context: Context, request: Request) -> Response:
    """A token gets only the names that it can speak with."""
    library, caller = context.get_service().voices, request.scope["caller"]
    records, damaged = await library.records(caller.account.name)
    if not caller.has_key:
        usable = [record for record in records if library.why_unusable(record) is None]
        return JSONResponse({"voices": library.names(usable), "uploaded_voices": []})
    stored = [_described(record) | {"usable": library.why_unusable(record) is None} for record in records]
    return JSONResponse({"voices": library.names(records), "uploaded_voices": stored} | _damage(damaged))


async def list_consents(context: Context, request: Request) -> Response:
    key = managing_key(request, "read consent records")
    records, damaged, before = await context.get_service().voices.consents(key, request.query_params.get("before"))
    consents = [{"id": record.id, **record.model_dump(exclude={"version"})} for record in records]
    return JSONResponse({"consents": consents, "before": before} | _damage(damaged))


async def add_voice(context: Context, request: Request) -> Response:
    library, key = context.get_service().voices, managing_key(request, "add a voice")
    fields, mime_type = await read_form(request, "audio_sample")
    form = parse(VoiceForm, fields)
    try:
        record, findings = await library.add(key, form.name, *_source_in(form, mime_type), form.replace)
    except NameTaken as error:
        return error_response(error, 409)
    warnings = findings.warnings
    if unusable := library.why_unusable(record):
        warnings += (f"the voice is kept, but {unusable}",)
    openai = {
        "id": record.name,
        "object": "audio.voice",
        "type": form.type,
        "name": record.name,
        "created_at": record.created_at,
    }
    openai |= {} if record.sample else {"prompt": record.description}
    voice = _described(record) | {"usable": unusable is None}
    offer = {"suggested_ref_text": findings.transcript} if findings.transcript else {}
    return JSONResponse({"success": True, "voice": voice, "warnings": warnings, **offer, **openai})


async def delete_voice(context: Context, request: Request) -> Response:
    key = managing_key(request, "delete a voice")
    try:
        name = await context.get_service().voices.delete(key, request.path_params["name"])
    except RequestError as error:
        return error_response(error, 404 if error.code == "unknown_voice" else None)
    return JSONResponse(
        {"success": True, "message": f"deleted {name}", "id": name, "object": "audio.voice.deleted", "deleted": True}
    )


def managing_key(request: Request, action: str) -> str:
    """Return the name of the caller's key, having refused a token and counted the request."""
    caller: Caller = request.scope["caller"]
    caller.require_key(action)
    caller.account.count_request(time.monotonic())
    return caller.account.name


def _source_in(form: VoiceForm, mime_type: str) -> tuple[str | None, Upload | None]:
    """Return the description and the recording that the voice is made from."""
    if form.type == "prompt":
        description = (form.prompt or form.speaker_description or "").strip()
        if not description or form.audio_sample:
            raise RequestError(
                "invalid_request", "type prompt takes a description as prompt, and no audio_sample", "prompt"
            )
        return description, None
    if not form.audio_sample:
        raise RequestError("invalid_request", "audio_sample is required, as a file that is not empty", "audio_sample")
    if not form.consent:
        raise RequestError("invalid_request", "consent is required: say how the speaker agreed to be cloned", "consent")
    return form.speaker_description, Upload(
        form.audio_sample, mime_type, form.consent, form.ref_text or None, form.denoise, form.speaker_name or None
    )


def _damage(files: list[str]) -> JsonObject:
    return {"warnings": [f"{file} is damaged, and left out" for file in files]} if files else {}


def _described(record: Record) -> JsonObject:
    sample = record.sample
    optional = {"ref_text": sample and sample.transcript, "speaker_description": record.description}
    return {
        "name": record.name,
        "consent": sample.consent.statement if sample else "",
        "created_at": record.created_at,
        "file_size": sample.upload_bytes if sample else 0,
        "mime_type": sample.upload_mime_type if sample else "",
    } | {name: value for name, value in optional.items() if value}
