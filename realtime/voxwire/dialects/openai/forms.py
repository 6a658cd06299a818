"""Reads a form that may hold a recording: multipart, URL-encoded, or as JSON."""

import re
from collections.abc import AsyncGenerator
from urllib.parse import parse_qsl

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.dialects.openai.requests import json_object
from voxwire.transports.http import read_body
from voxwire.voices.recordings import MAX_RECORDING_BYTES, RECORDING_LIMITS

_MAX_FORM_BYTES = MAX_RECORDING_BYTES + 64 * 1024
_MAX_FIELDS = 32
_MIME_TYPE = re.compile(r"[\w.+-]{1,40}/[\w.+-]{1,60}", re.ASCII)


async def read_form(request: Request, file_field: str) -> tuple[JsonObject, str]:
    """Return the fields, and the MIME type that the client gives for the recording in `file_field`."""
    body, kind = await _body(request, file_field), request.headers.get("content-type", "").lower()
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
        sample = form.get(file_field)
        if isinstance(sample, str):
            message = f"{file_field} must be a file: with curl, write {file_field}=@FILE"
            raise RequestError("invalid_request", message, file_field)
        claimed = _MIME_TYPE.match(sample.content_type or "") if sample else None
        fields = {name: await value.read() if isinstance(value, UploadFile) else value for name, value in form.items()}
        return fields, claimed[0] if claimed else "application/octet-stream"
    finally:
        await form.close()


async def _body(request: Request, file_field: str) -> bytes:
    try:
        return await read_body(request, _MAX_FORM_BYTES)
    except RequestError as error:
        if error.code != "too_large":
            raise
        message = f"the upload is over the limit: a recording must be {RECORDING_LIMITS}"
        raise RequestError("too_large", message, file_field) from error
