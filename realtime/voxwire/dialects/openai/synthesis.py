"""Speaks the text of one speech request, and encodes the audio for its response."""

import asyncio
import io
import logging
import math
import tempfile
from collections.abc import AsyncIterator, Callable
from typing import IO

from voxwire.audio.encode import Encoder, Pipe
from voxwire.audio.pcm import BYTES_PER_SAMPLE
from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.dialects.openai.plan import Plan
from voxwire.marks.captions import SpokenWord, captions
from voxwire.session.commands import Cancel, Speak
from voxwire.session.driver import AsyncSession
from voxwire.session.events import Done, Event, Marks
from voxwire.text.scanning.ssml import total_breaks_s
from voxwire.transports.http import UtteranceFailed

_log = logging.getLogger(__name__)

PARTIAL_AUDIO = {"partial_audio": True, "action": "discard"}  # how vLLM-Omni marks an error that follows audio
_SILENCE_S = 0.2  # for text with nothing to say: some clients raise on no audio
_IN_MEMORY_BYTES = 4 * 1024 * 1024  # a longer whole response waits in a temporary file
_USAGE_TOKEN_S = 0.16


class Synthesis:
    """Speaks one text on a session, and encodes its audio. It starts when it is read, and stops with its session."""

    def __init__(self, session: AsyncSession, plan: Plan, text: str, id_: str, is_submitted: bool = False) -> None:
        """With `is_submitted`, the session is speaking the text already, as the utterance `id_`."""
        self._session, self._plan, self._text, self._id = session, plan, text, id_
        self._is_submitted = is_submitted
        self.words: list[JsonObject] = []
        self.bookmarks: list[JsonObject] = []
        self._spoken: list[SpokenWord] = []  # only for captions
        self._words_taken = self.whole_bytes = 0
        self.audio_s = 0.0
        self._delay_ms = 0  # The codec's delay moves every time that the client is told.
        self.reason = ""

    @property
    def usage(self) -> JsonObject:
        read, made = len(self._text), math.ceil(self.audio_s / _USAGE_TOKEN_S - 1e-6)
        return {"input_tokens": read, "output_tokens": made, "total_tokens": read + made}

    def take_words(self) -> list[JsonObject]:
        """Return the words that have been timed since the last call. Each is timed before its audio comes."""
        words, self._words_taken = self.words[self._words_taken :], len(self.words)
        return words

    async def captions(self) -> JsonObject:
        """Return the response's field `captions`, if they were asked for. Call it once all the audio has been read."""
        if not (format_ := self._plan.captions):
            return {}
        text, audio_ms = self._text[self._plan.options_for(self._text)[1] :], round(1000 * self.audio_s)
        return {"captions": await asyncio.to_thread(captions, text, self._spoken, audio_ms + self._delay_ms, format_)}

    async def stream(self) -> AsyncIterator[bytes]:
        """Yield the encoded audio as it is made. The first piece comes only once there is audio."""
        pipe = Pipe()
        encoder = self._encoder(pipe)
        async for pcm in self._audio(is_live=True):
            encoder.write(pcm)
            if piece := pipe.drain():
                yield piece
        encoder.close()
        if piece := pipe.drain():
            yield piece

    async def whole(self, piece_bytes: int) -> AsyncIterator[bytes]:
        """Gather all the encoded audio, and then yield it in pieces. `whole_bytes` is set before the first."""
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            await self.save(file)
            self.whole_bytes = file.seek(0, io.SEEK_END)
            file.seek(0)
            while piece := file.read(piece_bytes):
                yield piece
                await asyncio.sleep(0)  # A fast reader of a long file must not keep other sessions waiting.

    async def save(self, file: IO[bytes], reserve: Callable[[int], None] = lambda pcm_bytes: None) -> None:
        """Write all the audio to a file. `reserve` is told how much PCM there is so far, and may refuse it.

        Breaks are counted before the text is submitted, because a little text can ask for hours of silence.
        """
        try:
            await self._gather(file, reserve)
        except OSError as error:
            _log.error("cannot write a response to a temporary file: %s", error)
            raise RequestError("internal", f"the server cannot write a temporary file: {error.strerror}") from error
        finally:
            if self._is_submitted and not self.reason:
                self._session.submit(Cancel(id=self._id))
                while self._session.take_reply():  # The session's next synthesis must not take these for its own.
                    pass

    async def _gather(self, file: IO[bytes], reserve: Callable[[int], None]) -> None:
        plan = self._plan
        breaks_s = min(total_breaks_s(self._text) / plan.options["speed"], plan.max_audio_s)
        plan.check_whole(breaks_s, f"the text's breaks alone last {breaks_s:.0f} s, which is")
        reserve(round(breaks_s * plan.sample_rate) * BYTES_PER_SAMPLE)
        encoder = self._encoder(file)
        async for pcm in self._audio(is_live=False):
            plan.check_whole(self.audio_s, "the speech lasts")
            reserve(round(self.audio_s * plan.sample_rate) * BYTES_PER_SAMPLE)
            encoder.write(pcm)
        encoder.close()

    def _encoder(self, file: IO[bytes] | Pipe) -> Encoder:
        encoder = Encoder(self._plan.format, self._plan.sample_rate, file)
        self._delay_ms = encoder.delay_ms
        return encoder

    async def _audio(self, is_live: bool) -> AsyncIterator[bytes]:
        if not self._is_submitted:
            options, start = self._plan.options_for(self._text)
            speak = Speak(id=self._id, text=self._text[start:], live=is_live, **options)
            self._session.submit(speak, self._plan.voice, checks_script=False)
            self._is_submitted = True
        rate = self._plan.sample_rate
        while not self.reason:
            output = await self._session.next_output()
            if not isinstance(output, bytes):
                self._note(output)
                continue
            room = min((self._plan.max_audio_s - self.audio_s) * rate, len(output))
            if pcm := output[: round(room) * BYTES_PER_SAMPLE]:
                self.audio_s += len(pcm) / BYTES_PER_SAMPLE / rate
                yield pcm
            if len(pcm) < len(output):
                self._session.submit(Cancel(id=self._id))
            await asyncio.sleep(0)  # Encoding a backlog must not keep other sessions waiting.
        if not self.audio_s:
            self.audio_s = _SILENCE_S
            yield bytes(round(_SILENCE_S * rate) * BYTES_PER_SAMPLE)

    def _note(self, event: Event) -> None:
        if isinstance(event, Marks):
            heard = [
                word._replace(start_ms=word.start_ms + self._delay_ms, end_ms=word.end_ms + self._delay_ms)
                for word in event.tracks.words
                if word.start_ms < 1000 * self._plan.max_audio_s
            ]
            self.bookmarks += [{"name": name, "at_ms": ms + self._delay_ms} for name, ms in event.tracks.bookmarks]
            self._spoken += heard if self._plan.captions else ()
            self.words += [{"word": word.text, "start_ms": word.start_ms, "end_ms": word.end_ms} for word in heard]
        elif isinstance(event, Done):
            self.reason = "length_limit" if event.reason == "cancelled" else event.reason
            if error := event.error:
                raise UtteranceFailed(error.code, error.message, retry_after_s=error.retry_after_s)
