"""voxwire as a Pipecat service. This module is public."""

import asyncio
import contextlib
import inspect
import time
import warnings
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from voxwire.base.extras import importing_extra
from voxwire.client import _DEFAULT_URL, _READY_TIMEOUT_S, SpeechError, _open, _VoiceOptions
from voxwire.integrations.reply import Connection, Reply, is_finished

with importing_extra("pipecat"):
    from pipecat.frames.frames import (
        ControlFrame,
        EndFrame,
        ErrorFrame,
        Frame,
        InterruptionFrame,
        TextFrame,
        TTSAudioRawFrame,
        TTSStoppedFrame,
    )
    from pipecat.processors.frame_processor import FrameDirection, FrameProcessorSetup
    from pipecat.services.settings import TTSSettings

    from voxwire.integrations.pipecat_history import HeardWordsService, Tokens

__all__ = ["VoxwireTTSService"]

# The server ends every utterance itself, so Pipecat must not give up first on one that waits for text or for room.
_CONTEXT_TIMEOUT_S = 65.0
_PAUSE_S = 0.5  # After this long without text, a finished sentence is spoken. It is the server's own default.
_PASSING_FAILURES = ("connection", "overloaded", "rate_limited")
_PATIENCE_S, _RETRY_S = 5.0, 0.25  # how long a reply waits for such a failure to pass, and how often it tries
_UNUSABLE_AFTER_S, _RECONNECT_S = 10.0, 2.0


@dataclass
class _PauseFrame(ControlFrame):
    """No text has come for a while. The service queues it for itself, so that it stays in order with the text."""


class VoxwireTTSService(HeardWordsService):
    """`options` are those of the protocol's `speak`, such as `speed`. Other arguments are Pipecat's own."""

    def __init__(
        self,
        *,
        url: str = _DEFAULT_URL,
        api_key: str | None = None,
        voice: str = "default",
        options: _VoiceOptions | None = None,
        settings: TTSSettings | None = None,
        **kwargs: Any,
    ) -> None:
        _warn_of_unknown_arguments(type(self), kwargs)
        self._options = options or {}
        voice = (self._options.get("voice") or voice) if voice == "default" else voice
        chosen = TTSSettings(model=None, voice=voice, language=self._options.get("language"))
        chosen.apply_update(settings or TTSSettings())
        kwargs = {"stop_frame_timeout_s": _CONTEXT_TIMEOUT_S, "append_trailing_space": True} | kwargs
        super().__init__(
            push_text_frames=False, push_start_frame=True, push_stop_frames=True, settings=chosen, **kwargs
        )
        self._connection = Connection(partial(_open, url, api_key, _READY_TIMEOUT_S, self._ws_close_timeout))
        self._replies: dict[str, tuple[Reply, asyncio.Task[None]]] = {}  # one for each of Pipecat's contexts
        self._reconnecting: asyncio.Task[None] | None = None
        self._pause_timer: asyncio.Task[None] | None = None
        self._pause: _PauseFrame | None = None  # Any earlier one has been overtaken by text.
        self._is_written_off = False  # by Pipecat, for its errors. What the application decides is left alone.

    def can_generate_metrics(self) -> bool:
        return True

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        await self._connect()

    async def stop(self, frame: EndFrame) -> None:
        for reply, _ in self._replies.values():
            reply.end()  # Pipecat waits for every context, and no more text can come.
        await super().stop(frame)

    # Text.

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, _PauseFrame):
            if frame is self._pause:
                await self._speak_held_sentence()
            return
        await super().process_frame(frame, direction)
        if isinstance(frame, TextFrame | InterruptionFrame) and direction is FrameDirection.DOWNSTREAM:
            await self._stop_pause_timer()
            if self._turn_context_id:
                self._pause = _PauseFrame()
                self._pause_timer = self.create_task(self._queue_pause(self._pause))

    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame | None, None]:
        if context_id not in self._replies:
            reply = Reply(self._connection, self._speak_options(), self.sample_rate)
            self._replies[context_id] = reply, self.create_task(self._speak(reply, context_id))
        reply, _ = self._replies[context_id]
        reply.append(text)
        if not self._is_streaming_tokens:
            reply.flush()  # Pipecat has already waited for the sentence's end.
        await self.start_tts_usage_metrics(text)
        yield None

    async def flush_audio(self, context_id: str | None = None) -> None:
        context_id = context_id or self.get_active_audio_context_id()
        if context_id in self._replies:
            self._replies[context_id][0].end()
        elif context_id and self.audio_context_available(context_id):
            await self.remove_audio_context(context_id)  # The service was unusable, so its text never came here.

    async def _queue_pause(self, pause: _PauseFrame) -> None:
        await asyncio.sleep(_PAUSE_S)
        await self.queue_frame(pause)

    async def _stop_pause_timer(self) -> None:
        timer, self._pause_timer, self._pause = self._pause_timer, None, None
        if timer:
            await self.cancel_task(timer)

    async def _speak_held_sentence(self) -> None:
        """Pipecat ends a sentence only when the next begins, which before a tool call can take seconds."""
        if (context_id := self._turn_context_id) is None:
            return
        if not self._is_streaming_tokens:
            if is_finished(self._text_aggregator.text.text) and (held := await self._text_aggregator.flush()):
                await self.stop_text_aggregation_metrics()
                await self._handle_aggregated_text(self._aggregated_text_frame(held))
        elif context_id in self._replies and is_finished((reply := self._replies[context_id][0]).text):
            reply.flush()
            await self._push_sequencer_frames(await self._aggregated_frame_sequencer.finalize(context_id), context_id)

    def _speak_options(self) -> _VoiceOptions:
        extra = {name: value for name, value in self._settings.extra.items() if name in _VoiceOptions.__annotations__}
        chosen = {"voice": self._settings.voice, "language": self._settings.language}
        return cast(_VoiceOptions, {**self._options, **extra, **chosen})

    # Audio.

    async def on_audio_context_interrupted(self, context_id: str) -> None:
        await self.stop_all_metrics()
        await self._forget(context_id)

    async def on_audio_context_completed(self, context_id: str) -> None:
        await self._forget(context_id)

    async def _speak(self, reply: Reply, context_id: str) -> None:
        try:
            await self._relay_audio(reply, context_id)
            self._spoken_to_the_end.add(context_id)
        except SpeechError as error:
            await self._report(error)
            await reply.wait_for_end()  # Or each later sentence would open a context, and count as another failure.
        await self.append_to_audio_context(context_id, TTSStoppedFrame(context_id=context_id))
        await self.remove_audio_context(context_id)

    async def _relay_audio(self, reply: Reply, context_id: str) -> None:
        """After a short outage, the reply goes on from the word that was cut."""
        tokens, give_up_at_s = Tokens(), None
        while True:
            try:
                async with contextlib.aclosing(reply.speech()) as packets:
                    async for packet in packets:
                        frame = TTSAudioRawFrame(packet.pcm, self.sample_rate, 1, context_id=context_id)
                        await self.append_to_audio_context(context_id, frame)
                        await self.add_word_timestamps(tokens.timed(reply.text, packet), context_id)
                        give_up_at_s = None if packet.words else give_up_at_s
                return
            except SpeechError as error:
                now_s, wait_s = time.monotonic(), error.retry_after_s or _RETRY_S
                give_up_at_s = give_up_at_s or now_s + _PATIENCE_S
                if error.code not in _PASSING_FAILURES or now_s + wait_s > give_up_at_s or not self._reconnect_on_error:
                    raise
            await asyncio.sleep(wait_s)

    async def _forget(self, context_id: str) -> None:
        self._spoken_to_the_end.discard(context_id)
        if context_id in self._replies:
            await self.cancel_task(self._replies.pop(context_id)[1])

    # The connection. Pipecat's own loop gives up for good after three attempts, so it is not used.

    async def on_turn_context_created(self, context_id: str) -> None:
        await self._become_usable()  # Each reply is tried, whatever happened to the last ones.

    async def push_error_frame(self, error: ErrorFrame, force_treat_as_permanent: bool = False) -> None:
        was_usable = self.is_usable
        await super().push_error_frame(error, force_treat_as_permanent)
        self._is_written_off |= was_usable and not self.is_usable

    async def _become_usable(self) -> None:
        if self._is_written_off:
            self._is_written_off = False
            await self.set_usable(True)

    async def _report(self, error: SpeechError, is_lasting: bool = False) -> None:
        frame = ErrorFrame(f"voxwire: {error}", exception=error)
        report = self._report_error if error.code == "connection" else self.push_error_frame
        await report(frame, force_treat_as_permanent=is_lasting)

    async def _connect(self) -> None:
        await super()._connect()
        self._reconnecting = self._reconnecting or self.create_task(self._stay_connected())

    async def _disconnect(self) -> None:
        await super()._disconnect()
        await self._stop_pause_timer()
        if task := self._reconnecting:
            self._reconnecting = None
            await self.cancel_task(task)
        for context_id in list(self._replies):
            await self._forget(context_id)
        await self._disconnect_websocket()

    async def _stay_connected(self) -> None:
        """Keep a connection ready. In a long outage the service is unusable, so that a `ServiceSwitcher` fails over."""
        down_since_s: float | None = None
        is_lasting = False
        while True:
            try:
                await self._connect_websocket()
            except SpeechError as error:
                if error.code == "unauthorized":
                    return await self._report(error, is_lasting=True)
                if down_since_s is None:
                    down_since_s = time.monotonic()
                    await self._report(error)
                elif not is_lasting and (is_lasting := time.monotonic() - down_since_s >= _UNUSABLE_AFTER_S):
                    await self._report(error, is_lasting=True)
            else:
                if down_since_s is not None:
                    await self._become_usable()
                down_since_s, is_lasting = None, False
                await self._receive_messages()
            if not self._reconnect_on_error:
                return None
            await asyncio.sleep(_RECONNECT_S)

    async def _connect_websocket(self) -> None:
        await self._connection.client()

    async def _disconnect_websocket(self) -> None:
        await self._connection.close()

    async def _receive_messages(self) -> None:
        await self._connection.wait_until_lost()


def _warn_of_unknown_arguments(service: type, kwargs: dict[str, Any]) -> None:
    """Pipecat's classes pass on what they do not know, and the last drops it."""
    known = {name for base in service.__mro__ for name in inspect.signature(base.__init__).parameters}  # type: ignore[misc]
    for name in sorted(kwargs.keys() - known):
        advice = f": pass options={{{name!r}: ...}}" if name in _VoiceOptions.__annotations__ else ""
        warnings.warn(f"VoxwireTTSService has no argument {name}, so it is ignored{advice}", stacklevel=3)
