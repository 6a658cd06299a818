"""Answers an HTTP request for speech from one context: as bare audio, as messages, or as a whole file."""

import asyncio
import base64
import contextlib
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from typing import Generic, TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.types import ASGIApp

from voxwire.audio.wav import GENERATED_TAG, wav_header
from voxwire.base.bounded_json import JsonObject, json_object
from voxwire.base.errors import RequestError
from voxwire.dialects.hosted.api import Backing, Delivery, Wishes
from voxwire.dialects.hosted.context import AudioPacket, ContextOutput, Ended, SpeechContext
from voxwire.session.driver import AsyncSession
from voxwire.text.scanning.ssml import total_breaks_s
from voxwire.transports.http import GENERATED, UtteranceFailed, read_body, streamed_response

MEDIA_TYPES = {
    "s16le": "audio/pcm",
    "f32le": "audio/pcm",
    "mulaw": "audio/basic",
    "alaw": "audio/x-alaw-basic",
    "mp3": "audio/mpeg",
    "ogg_opus": "audio/ogg",
    "wav": "audio/wav",
}
_IN_MEMORY_BYTES = 4 * 1024 * 1024  # A longer whole response waits in a temporary file.
_FILE_PIECE_BYTES = 3 * 65536  # a multiple of three, so that pieces of base64 can be joined
_WAV_HEADER_BYTES = 44

_Context = TypeVar("_Context", bound=SpeechContext)


async def read_fields(backing: Backing, request: Request) -> JsonObject:
    return json_object(await read_body(request, backing.get_service().limits.max_message_bytes))


def encoded(audio: bytes) -> str:
    return base64.b64encode(audio).decode()


class SpokenResponse(Generic[_Context]):
    """One request's text, and the ways to send it. Each public method returns a response that speaks as it is sent."""

    def __init__(
        self,
        backing: Backing,
        request: Request,
        text: str,
        wishes: Wishes,
        new_context: Callable[[AsyncSession, Delivery], _Context],
    ) -> None:
        self._backing, self._caller, self._service = backing, request.scope["caller"], backing.get_service()
        self._text, self._wishes, self._new_context = text, wishes, new_context
        self._headers = {"Request-Id": self._caller.request_id, "X-Accel-Buffering": "no"} | GENERATED

    def audio(self, is_wav: bool) -> ASGIApp:
        """Send audio as it is made. A WAV file is sent whole, because its header gives its length."""

        async def stream(context: _Context) -> AsyncIterator[bytes]:
            async for output in self._outputs(context):
                if isinstance(output, AudioPacket):
                    yield output.data

        if is_wav:
            return self._respond(MEDIA_TYPES["wav"], lambda context: self._whole(context, is_wav), is_live=False)
        return self._respond(MEDIA_TYPES[self._wishes.options["format"]], stream)

    def messages(
        self, media_type: str, line: Callable[[JsonObject], str], failure: Callable[[RequestError], JsonObject] | None
    ) -> ASGIApp:
        """Send the context's messages, each written by `line`. `failure` words an error that follows audio."""

        async def stream(context: _Context) -> AsyncIterator[bytes]:
            has_begun = False
            try:
                async for output in self._outputs(context):
                    for message in context.messages(output):
                        has_begun = True
                        yield line(message).encode()
            except RequestError as error:
                if has_begun and failure:
                    yield line(failure(error)).encode()
                raise

        return self._respond(media_type, stream)

    def whole_json(
        self, is_wav: bool, field: str, hear: Callable[[_Context, ContextOutput], None], rest: Callable[[_Context], str]
    ) -> ASGIApp:
        """Send one object: all the audio in `field`, and then `rest`, which may use what `hear` was given."""

        async def stream(context: _Context) -> AsyncIterator[bytes]:
            opening = f'{{"{field}":"'.encode()
            async with contextlib.aclosing(self._whole(context, is_wav, partial(hear, context))) as pieces:
                async for piece in pieces:
                    yield opening + base64.b64encode(piece)
                    opening = b""
            yield opening + f'",{rest(context)}}}'.encode()

        return self._respond("application/json", stream, is_live=False)

    def _respond(
        self, media_type: str, body: Callable[[_Context], AsyncIterator[bytes]], is_live: bool = True
    ) -> ASGIApp:
        async def pieces() -> AsyncGenerator[bytes]:
            voice = await self._backing.voice(self._caller, self._wishes)
            wishes = self._wishes._replace(options=self._wishes.options | {"live": is_live})
            self._headers.update({"Content-Type": media_type, "X-Voice": quote(voice.name)})
            with contextlib.closing(AsyncSession(self._service, self._caller, runs_ahead=True)) as session:
                async for piece in body(self._new_context(session, self._backing.delivery(wishes, voice))):
                    yield piece
            yield b""  # Even a text with no sound gets its status line.

        return streamed_response(pieces(), self._headers, self._backing.send_timeout_s)

    async def _outputs(self, context: _Context) -> AsyncIterator[ContextOutput]:
        context.say(self._text, is_last=True)
        while not isinstance(output := await context.next_output(), Ended):
            yield output
            if isinstance(output, AudioPacket):
                await asyncio.sleep(0)  # Encoding a backlog must not keep other sessions waiting.
        if error := output.error:
            raise UtteranceFailed(error.code, error.message, error.param, error.retry_after_s)
        yield output

    async def _whole(
        self, context: _Context, is_wav: bool, hear: Callable[[ContextOutput], None] | None = None
    ) -> AsyncGenerator[bytes]:
        """Gather all the audio, and yield it in pieces. Without `hear`, it is the whole of the response."""
        options = self._wishes.options
        self._check_whole(total_breaks_s(self._text) / options["speed"])
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            file.write(bytes(_WAV_HEADER_BYTES * is_wav))
            async for output in self._outputs(context):
                if hear:
                    hear(output)
                if isinstance(output, AudioPacket):
                    self._check_whole(output.end_ms / 1000)
                    file.write(output.data)
            size = file.tell()
            if is_wav:
                tail = bytes(size % 2) + GENERATED_TAG  # A chunk must begin at an even place.
                header = wav_header(options["sample_rate"], size - _WAV_HEADER_BYTES, len(tail), options["format"])
                size += file.write(tail)
                file.seek(0)
                file.write(header)
            self._headers.update({} if hear else {"Content-Length": str(size)})
            file.seek(0)
            while piece := file.read(_FILE_PIECE_BYTES):
                yield piece
                await asyncio.sleep(0)  # A fast reader of a long file must not keep other sessions waiting.

    def _check_whole(self, audio_s: float) -> None:
        if audio_s > (limit_s := self._service.limits.max_whole_response_s):
            limit = f"{limit_s:g} s, the limit for audio that is sent whole (limits.max_whole_response_s)"
            raise RequestError("too_large", f"the speech lasts over {limit}; stream it, or send less text")
