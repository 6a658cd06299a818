"""`POST /audio/speech`: whole, as raw bytes while they are made, or as server-sent events."""

import asyncio
import base64
import contextlib
import io
import json
import math
import tempfile
import time
from collections.abc import AsyncIterator
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from voxwire.audio.encode import MEDIA_TYPES
from voxwire.errors import RequestError
from voxwire.session.messages import Event
from voxwire.session.session import Session
from voxwire.transports.http.context import Context
from voxwire.transports.http.requests import MAX_BODY_BYTES, SpeechRequest, json_object, parse
from voxwire.transports.http.synthesis import IN_MEMORY_BYTES, Plan, Synthesis
from voxwire.transports.responses import GENERATED, error_body, read_body, unless_client_leaves

_MAX_TIMESTAMPED_CHARS = 1000  # their header must stay within what clients accept
_FILE_PIECE_BYTES = 256 * 1024
_USAGE_TOKEN_S = 0.16


def checked_input(asked: SpeechRequest) -> str:
    if not asked.input.strip():
        raise RequestError("invalid_request", "input is blank", "input")
    return asked.input


async def create_speech(context: Context, request: Request) -> Response:
    started_s = time.monotonic()
    asked = parse(SpeechRequest, json_object(await read_body(request, MAX_BODY_BYTES)))
    text = checked_input(asked)
    is_sse = asked.stream_format == "sse" or (
        not asked.stream_format and "text/event-stream" in request.headers.get("accept", "")
    )
    asks_to_stream = asked.stream or is_sse or asked.stream_format is not None
    if asked.word_timestamps and asks_to_stream:
        raise RequestError(
            "invalid_request", "word_timestamps needs a whole response; the WebSockets stream them", "stream"
        )
    if asked.word_timestamps and len(text) > _MAX_TIMESTAMPED_CHARS:
        message = f"word_timestamps takes {_MAX_TIMESTAMPED_CHARS} characters, not {len(text)}; a WebSocket takes more"
        raise RequestError("too_large", message, "input")
    # OpenAI's SDK never asks, yet reads the body as it comes. Only WAV needs its length first.
    is_streamed = asks_to_stream or (asked.response_format != "wav" and not asked.word_timestamps)
    plan = await context.planner.plan(context.get_service(), request.scope["caller"], asked, context.sample_rate)
    return _Speech(context, plan, text, is_streamed, is_sse, started_s)


class _Speech(Response):
    """Holds the status line until there is audio, so that a refusal has a real status."""

    def __init__(
        self, context: Context, plan: Plan, text: str, is_streamed: bool, is_sse: bool, started_s: float
    ) -> None:
        self._context, self._plan, self._text = context, plan, text
        self._is_streamed, self._is_sse, self._started_s = is_streamed, is_sse, started_s
        self.raw_headers = []
        self.headers.update({"X-Sample-Rate": str(plan.sample_rate), "X-Voice": quote(plan.voice.name)} | GENERATED)
        self.headers["Content-Type"] = "text/event-stream" if is_sse else MEDIA_TYPES[plan.format]
        if plan.ignored:
            self.headers["X-Ignored"] = ", ".join(plan.ignored)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with contextlib.closing(Session(self._context.get_service(), scope["caller"], runs_ahead=True)) as session:
            synthesis = Synthesis(session, self._plan, self._text, scope["request_id"], is_live=self._is_streamed)
            pieces = self._streamed(synthesis) if self._is_streamed else self._whole(synthesis)
            await unless_client_leaves(self._send_all(pieces, send), receive)

    async def _send_all(self, pieces: AsyncIterator[bytes], send: Send) -> None:
        async def write(piece: bytes, has_more: bool = True) -> None:
            async with asyncio.timeout(self._context.send_timeout_s):
                await send({"type": "http.response.body", "body": piece, "more_body": has_more})

        first = await anext(pieces)
        if self._is_streamed:
            first_packet_ms = 1000 * (time.monotonic() - self._started_s)
            self.headers.update({"X-First-Packet-Ms": f"{first_packet_ms:.1f}", "X-Accel-Buffering": "no"})
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await write(first)
        try:
            async for piece in pieces:
                await write(piece)
        except RequestError as error:
            if self._is_sse:
                await write(_event("error", error_body(error)))
            return  # Left unfinished, the connection is aborted: a cut-off body must never look complete.
        await write(b"", has_more=False)

    async def _streamed(self, synthesis: Synthesis) -> AsyncIterator[bytes]:
        async for piece in synthesis.stream():
            yield _event("delta", {"audio": base64.b64encode(piece).decode()}) if self._is_sse else piece
        if self._is_sse:
            read, made = len(self._text), math.ceil(synthesis.audio_s / _USAGE_TOKEN_S - 1e-6)
            yield _event("done", {"usage": {"input_tokens": read, "output_tokens": made, "total_tokens": read + made}})

    async def _whole(self, synthesis: Synthesis) -> AsyncIterator[bytes]:
        with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
            await synthesis.save(file)
            self.headers.update({"Content-Length": str(file.seek(0, io.SEEK_END)), "X-Finish-Reason": synthesis.reason})
            if self._plan.options["marks"]:
                self.headers["X-Word-Timestamps"] = json.dumps(synthesis.words, separators=(",", ":"))
            file.seek(0)
            while piece := file.read(_FILE_PIECE_BYTES):
                yield piece


def _event(kind: str, fields: Event) -> bytes:
    event = {"type": f"speech.audio.{kind}", **fields}
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
