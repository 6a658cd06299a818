"""Private. Makes Pipecat's history hold the words that were heard, and no others.

Pipecat has no public hook for these, so this file overrides its private methods. The tests play a real transport.
"""

import re
import unicodedata

from pipecat.frames.frames import (
    AggregatedTextProgressFrame,
    Frame,
    InterruptionFrame,
    TTSAudioRawFrame,
    TTSTextFrame,
)
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.tts_service import WebsocketTTSService

from voxwire.audio.playback import PlaybackClock
from voxwire.integrations.reply import Packet

_NS = 1e9
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han, where the server times each character
_TAG = re.compile("<[^>]+>")
_TOKEN = re.compile(rf"[^\w\s]*[{_UNSPACED}][^\w\s]*|(?:{_TAG.pattern}|[^\s{_UNSPACED}])+")
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")


class Tokens:
    """Cuts a reply as Pipecat does, at spaces. It loses its place if a dash or a bullet goes unreported."""

    def __init__(self) -> None:
        self._read = 0

    def timed(self, text: str, packet: Packet) -> list[tuple[str, float]]:
        """Return the tokens that begin in the packet, with times that count back from the packet's end."""
        times = []
        for word in packet.words:
            while (token := _TOKEN.search(text, self._read)) and token.start() < word.end:
                if _is_expected(token[0]):
                    times.append((token[0], word.start_s - packet.duration_s))
                self._read = token.end()
        return times


def _is_expected(token: str) -> bool:
    """Pipecat waits for words and for punctuation that stands alone. It steps over tags and symbols by itself."""
    return any(map(str.isalnum, _TAG.sub("", token))) or unicodedata.category(token[0]).startswith("P")


class HeardWordsService(WebsocketTTSService):
    """Times each word by when the transport will play it.

    Pipecat counts from a context's first audio, which is wrong after a pause, and behind another context.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)  # type: ignore[arg-type]
        self._transport_clock = PlaybackClock()
        self._uninterruptible_until_s = 0.0
        self._spoken_to_the_end: set[str] = set()

    async def push_frame(self, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM) -> None:
        if isinstance(frame, TTSAudioRawFrame):
            self._transport_clock.add(frame.num_frames / frame.sample_rate, self._now_s())
            self._apply_context_interruptible(frame)
            if not frame.interruptible:
                self._uninterruptible_until_s = self._transport_clock.dry_at_s
        elif isinstance(frame, InterruptionFrame):
            self._transport_clock.reset(self._uninterruptible_until_s - self._now_s(), self._now_s())
        elif isinstance(frame, TTSTextFrame):
            frame.includes_inter_frame_spaces = bool(_HAS_UNSPACED.search(frame.text))
        await super().push_frame(frame, direction)

    async def _add_word_timestamps(
        self,
        word_times: list[tuple[str, float]],
        context_id: str | None = None,
        includes_inter_frame_spaces: bool = False,
    ) -> None:
        """Each word is queued just behind its packet, so its time counts back from the end of the audio so far."""
        end_s = self._transport_clock.dry_at_s - self._word_timestamp_tracker.pts(0) / _NS
        times = [(word, end_s + offset_s) for word, offset_s in word_times]
        await super()._add_word_timestamps(times, context_id, includes_inter_frame_spaces)

    async def _push_sequencer_frames(self, frames: list[Frame], context_id: str | None) -> None:
        """Words that waited for their sentence's end go at once. Pipecat would queue them behind later words."""
        if any(isinstance(frame, TTSTextFrame) for frame in frames):
            await self._push_word_frames(frames)
        else:
            await super()._push_sequencer_frames(frames, context_id)

    async def _apply_force_complete(self, context_id: str) -> None:
        """Pipecat takes a context's untimed words as spoken. After a failure, nobody has heard them."""
        if context_id in self._spoken_to_the_end or not self.audio_context_available(context_id):
            await super()._apply_force_complete(context_id)
            return
        for frame in self._aggregated_frame_sequencer.force_complete(context_id, self._word_timestamp_tracker.last_pts):
            if not isinstance(frame, TTSTextFrame | AggregatedTextProgressFrame):
                await self.push_frame(frame)

    def _now_s(self) -> float:
        return self.get_clock().get_time() / _NS
