"""Puts a source behind the backend seam. Its steps only hand on what has arrived."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any

from voxwire.audio.resampler import Resampler
from voxwire.backends.base import Backend, Capabilities, Kind, Options, Patch, Voice, Work, Worker
from voxwire.backends.relay.feed import Feed
from voxwire.backends.relay.source import Order, Source, VoiceT
from voxwire.base.errors import RequestError
from voxwire.base.threads import LoopThread
from voxwire.text.segments import Segment

_PATCH_S = 0.5
_BACKGROUND_WAIT_S = 10.0  # after which background work is as urgent as a newcomer


class Relay(Backend[VoiceT, Feed]):
    def __init__(
        self,
        source: Source[VoiceT],
        start: Callable[[], Coroutine[Any, Any, tuple[Capabilities, Callable[[Options], Worker]]]],
    ) -> None:
        """`start` warms the source up, on its loop, and says what it can do and what that costs."""
        self._source, self._thread = source, LoopThread("voxwire-relay")
        try:
            self.capabilities, self._worker = self._thread.submit(start()).result()
        except BaseException:
            self.shut_down()
            raise

    def steady_work(self, options: Options) -> Work:
        return Work(Kind("relay", worker=self._worker(options)), 1, _PATCH_S)

    def prepare_voice(self, voice: Voice) -> VoiceT:
        return self._source.prepare_voice(voice)

    def open(self, segment: Segment, voice: VoiceT, options: Options, lead_s: float = 0.0) -> Feed:
        due_s = time.monotonic() + lead_s + (0.0 if options.is_live else _BACKGROUND_WAIT_S)
        order = Order(segment.spoken, voice, replace(options, seed=options.segment_seed(segment)), due_s)
        feed = Feed(self.steady_work(options), self.capabilities.sample_rate)
        feed.filling = self._thread.submit(self._fill(feed, order))
        return feed

    def step(self, streams: Sequence[Feed]) -> list[Patch]:
        return [feed.take() for feed in streams]

    def close(self, stream: Feed) -> None:
        stream.filling.cancel()

    def shut_down(self) -> None:
        self._thread.submit(self._source.close()).result()
        self._thread.stop()

    async def _fill(self, feed: Feed, order: Order[VoiceT]) -> None:
        try:
            feed.end(was_cut=await self._pour(feed, order))
        except Exception as error:
            feed.end(error=error)
        except asyncio.CancelledError:
            feed.end(error=RequestError("internal", "the model has stopped"))
            raise

    async def _pour(self, feed: Feed, order: Order[VoiceT]) -> bool:
        """Returns whether it ran on, and was cut."""
        resampler, count, was_cut = None, 0, False
        async with contextlib.aclosing(self._source.speak(order)) as chunks:
            async for samples, sample_rate, took_s in chunks:
                resampler = resampler or Resampler(sample_rate, self.capabilities.sample_rate)
                room = round(order.max_audio_s * sample_rate) - count
                feed.put(resampler.push(samples[:room]), took_s)
                count += samples.size
                if was_cut := samples.size > room:
                    break
        if not (resampler and count):
            raise RequestError("internal", "the model gave no audio for a sentence")
        feed.put(resampler.flush())
        return was_cut
