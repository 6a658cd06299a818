"""voxwire as a LiveKit Agents plugin. This module is public."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, Unpack

from voxwire.base.extras import importing_extra
from voxwire.client import _DEFAULT_URL, SpeechError, _open, _VoiceOptions
from voxwire.integrations.reply import Connection, Reply, Stalled

with importing_extra("livekit"):
    from livekit.agents import APIConnectionError, APIConnectOptions, APIError, APITimeoutError, tts, utils
    from livekit.agents.types import DEFAULT_API_CONNECT_OPTIONS, TimedString

__all__ = ["TTS"]

_WORTH_RETRYING = ("connection", "timeout", "overloaded", "rate_limited", "internal")
_CLOSE_TIMEOUT_S = 0.2  # A frozen server never answers the close, and LiveKit is waiting to fail over.


class TTS(tts.TTS[Any]):
    """`options` are those of the protocol's `speak`, such as `voice` and `speed`."""

    def __init__(
        self,
        *,
        url: str = _DEFAULT_URL,
        api_key: str | None = None,
        sample_rate: int = 48000,
        **options: Unpack[_VoiceOptions],
    ) -> None:
        capabilities = tts.TTSCapabilities(streaming=True, aligned_transcript=True)
        super().__init__(capabilities=capabilities, sample_rate=sample_rate, num_channels=1)
        self._open, self._options = partial(_open, url, api_key), options

    @property
    def provider(self) -> str:
        return "voxwire"

    def update_options(self, **options: Unpack[_VoiceOptions]) -> None:
        """From the next reply on."""
        self._options = self._options | options

    def synthesize(
        self, text: str, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.ChunkedStream:
        return _Whole(self, text, conn_options)

    def stream(self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS) -> tts.SynthesizeStream:
        return _Stream(self, conn_options)


class _Speaker:
    """Each attempt at a reply has its own connection, opened while the language model thinks.

    So an interruption only closes it, and a server that has restarted is simply found again.
    """

    def __init__(self, owner: TTS, timeout_s: float) -> None:
        self._connection = Connection(partial(owner._open, timeout_s, _CLOSE_TIMEOUT_S))
        self._options, self._sample_rate, self._timeout_s = owner._options, owner.sample_rate, timeout_s

    @contextlib.asynccontextmanager
    async def attempt(self, emitter: tts.AudioEmitter, is_streamed: bool) -> AsyncIterator[Reply]:
        emitter.initialize(
            request_id=utils.shortuuid(),
            sample_rate=self._sample_rate,
            num_channels=1,
            mime_type="audio/pcm",
            frame_size_ms=20,
            stream=is_streamed,
        )
        try:
            yield Reply(self._connection, self._options, self._sample_rate)
        finally:
            await self._connection.close()

    async def speak(self, reply: Reply, emitter: tts.AudioEmitter, counts_gaps: bool) -> None:
        """With `counts_gaps`, word times include the silence in which the reply waited for text.

        LiveKit compares them with the time since playback began, to decide what an interrupted listener has heard.
        """
        first_at_s: float | None = None
        at_s, read = 0.0, 0
        try:
            async with contextlib.aclosing(reply.speech(self._timeout_s)) as packets:
                async for packet in packets:
                    now_s = time.monotonic()
                    first_at_s = first_at_s or now_s
                    at_s = max(at_s, now_s - first_at_s) if counts_gaps else at_s
                    for word in packet.words:
                        # With what stands between the words, so that the pieces join up to the reply.
                        piece, read = reply.text[read : word.end], word.end
                        emitter.push_timed_transcript(TimedString(piece, at_s + word.start_s, at_s + word.end_s))
                    emitter.push(packet.pcm)
                    at_s += packet.duration_s
        except SpeechError as error:
            # A second attempt would say the first words again.
            raise _api_error(error, error.code in _WORTH_RETRYING and first_at_s is None) from error
        if rest := reply.text[read:].rstrip():
            emitter.push_timed_transcript(TimedString(rest, at_s, at_s))


class _Whole(tts.ChunkedStream):
    def __init__(self, owner: TTS, text: str, conn_options: APIConnectOptions) -> None:
        super().__init__(tts=owner, input_text=text, conn_options=conn_options)
        self._speaker = _Speaker(owner, conn_options.timeout)

    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        async with self._speaker.attempt(output_emitter, is_streamed=False) as reply:
            reply.append(self.input_text)
            reply.end()
            await self._speaker.speak(reply, output_emitter, counts_gaps=False)


class _Stream(tts.SynthesizeStream):
    def __init__(self, owner: TTS, conn_options: APIConnectOptions) -> None:
        super().__init__(tts=owner, conn_options=conn_options)
        self._speaker = _Speaker(owner, conn_options.timeout)

    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        async with self._speaker.attempt(output_emitter, is_streamed=True) as reply:
            output_emitter.start_segment(segment_id=utils.shortuuid())
            following = asyncio.create_task(self._follow_text(reply))
            try:
                await self._speaker.speak(reply, output_emitter, counts_gaps=True)
            finally:
                await utils.aio.cancel_and_wait(following)
            output_emitter.end_segment()

    async def _follow_text(self, reply: Reply) -> None:
        async for text in self._input_ch:
            if not isinstance(text, str):
                break  # A flush ends the stream's one segment.
            self._mark_started()
            reply.append(text)
        reply.end()


def _api_error(error: SpeechError, is_retryable: bool) -> APIError:
    if isinstance(error, Stalled):
        return APITimeoutError(error.message, retryable=is_retryable)
    if error.code == "connection":
        return APIConnectionError(error.message, retryable=is_retryable)
    return APIError(str(error), retryable=is_retryable)
