"""Serves `POST /audio/speech/text`, which shows what a request would say, and makes no audio."""

import asyncio
import time

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from voxwire.base.bounded_json import JsonObject, json_object
from voxwire.base.errors import RequestError
from voxwire.base.throttle import Allowance
from voxwire.base.validation import parse
from voxwire.dialects.openai.plan import Context
from voxwire.dialects.openai.requests import TextRequest
from voxwire.session.commands import UtteranceOptions
from voxwire.text.reader import read_whole
from voxwire.transports.http import read_body

_MAX_CHARS = 10_000  # The whole answer is in memory at once.
_MAX_BODY_BYTES = 1024 * 1024


async def show_text(context: Context, request: Request) -> Response:
    asked, service = parse(TextRequest, json_object(await read_body(request, _MAX_BODY_BYTES))), context.get_service()
    if len(asked.input) > (limit := min(_MAX_CHARS, service.limits.max_text_chars)):
        cause = f"the text has {len(asked.input)} characters, and at most {limit} can be shown"
        raise RequestError("too_large", cause, "input")
    request.scope["caller"].account.count_request(time.monotonic())
    options = UtteranceOptions(**asked.model_dump(exclude={"input"}))
    unread = read_whole(asked.input, service.style(options, service.own_voice(options)))
    allowance = Allowance(service.throttle)
    segments: list[JsonObject] = []
    while True:
        with allowance.spending():
            if (segment := next(unread, None)) is None:
                return JSONResponse({"segments": segments})
        if segment.spoken:
            end = segment.start + len(segment.text)
            segments.append({"spoken": segment.spoken, "start": segment.start, "end": end})
        await allowance.wait()
        await asyncio.sleep(0)
