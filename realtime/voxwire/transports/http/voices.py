"""`/audio/voices`. Each body is the union of what OpenAI's and vLLM-Omni's clients read."""

import re
import time
from collections.abc import AsyncGenerator
from urllib.parse import parse_qsl

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from voxwire.access.accounts import Caller
from voxwire.errors import RequestError
from voxwire.session.messages import Event
from voxwire.transports.http.context import Context
from voxwire.transports.http.requests import VoiceForm, json_object, parse
from voxwire.transports.responses import error_response, read_body
from voxwire.voices.library import Upload
from voxwire.voices.recordings import MAX_RECORDING_BYTES
from voxwire.voices.records import Record

_MAX_FORM_BYTES = MAX_RECORDING_BYTES + 64 * 1024
_MAX_FIELDS = 32
_MIME_TYPE = re.compile(r"[\w.+-]{1,40}/[\w.+-]{1,60}", re.ASCII)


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
    key = _manager(request, "read consent records")
    records, damaged, before = await context.get_service().voices.consents(key, request.query_params.get("before"))
    consents = [{"id": record.id, **record.model_dump(exclude={"version"})} for record in records]
    return JSONResponse({"consents": consents, "before": before} | _damage(damaged))


async def add_voice(context: Context, request: Request) -> Response:
    library, key = context.get_service().voices, _manager(request, "add a voice")
    fields, mime_type = await _read_form(request)
    form = parse(VoiceForm, fields)
    if form.type == "prompt":
        description = (form.prompt or form.speaker_description or "").strip()
        if not description or form.audio_sample:
            raise RequestError(
                "invalid_request", "type prompt takes a description as prompt, and no audio_sample", "prompt"
            )
        record, findings = await library.add(key, form.name, description, None)
    elif not form.audio_sample:
        raise RequestError("invalid_request", "audio_sample is required, as a file that is not empty", "audio_sample")
    elif not form.consent:
        raise RequestError("invalid_request", "consent is required: say how the speaker agreed to be cloned", "consent")
    else:
        upload = Upload(
            form.audio_sample, mime_type, form.consent, form.ref_text or None, form.denoise, form.speaker_name or None
        )
        record, findings = await library.add(key, form.name, form.speaker_description, upload)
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
    key = _manager(request, "delete a voice")
    try:
        name = await context.get_service().voices.delete(key, request.path_params["name"])
    except RequestError as error:
        return error_response(error, 404 if error.code == "unknown_voice" else None)
    return JSONResponse(
        {"success": True, "message": f"deleted {name}", "id": name, "object": "audio.voice.deleted", "deleted": True}
    )


def _manager(request: Request, action: str) -> str:
    caller: Caller = request.scope["caller"]
    caller.require_key(action)
    caller.account.count_request(time.monotonic())
    return caller.account.name


def _damage(files: list[str]) -> Event:
    return {"warnings": [f"{file} is damaged, and left out" for file in files]} if files else {}


def _described(record: Record) -> Event:
    sample = record.sample
    optional = {"ref_text": sample and sample.transcript, "speaker_description": record.description}
    return {
        "name": record.name,
        "consent": sample.consent.statement if sample else "",
        "created_at": record.created_at,
        "file_size": sample.upload_bytes if sample else 0,
        "mime_type": sample.upload_mime_type if sample else "",
    } | {name: value for name, value in optional.items() if value}


async def _read_form(request: Request) -> tuple[Event, str]:
    """Its fields, and what the client says that the recording is. A description may come as JSON too."""
    body, kind = await read_body(request, _MAX_FORM_BYTES), request.headers.get("content-type", "").lower()
    if kind.startswith("application/x-www-form-urlencoded") and not body.lstrip().startswith(b"{"):
        if body.count(b"&") >= _MAX_FIELDS:
            raise RequestError("too_large", f"the form has over {_MAX_FIELDS} fields, which is the limit")
        return dict(parse_qsl(body.decode(errors="replace"))), ""
    if not kind.startswith("multipart/form-data"):
        return json_object(body), ""

    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        form = await MultiPartParser(request.headers, stream(), max_files=4, max_fields=_MAX_FIELDS).parse()
    except (MultiPartException, ValueError) as error:
        raise RequestError("invalid_request", f"the form cannot be read: {getattr(error, 'message', error)}") from error
    try:
        sample = form.get("audio_sample")
        if isinstance(sample, str):
            raise RequestError(
                "invalid_request", "audio_sample must be a file: with curl, write audio_sample=@FILE", "audio_sample"
            )
        claimed = _MIME_TYPE.match(sample.content_type or "") if sample else None
        fields = {name: await value.read() if isinstance(value, UploadFile) else value for name, value in form.items()}
        return fields, claimed[0] if claimed else "application/octet-stream"
    finally:
        await form.close()
