"""One speaker for `default` and for each description, on a model that would invent a new one for every segment."""

import asyncio
import contextlib
import logging
from collections import OrderedDict
from weakref import WeakKeyDictionary

import numpy as np

from voxwire.audio.pcm import AUDIBLE_LEVEL, Samples, from_s16le, to_s16le
from voxwire.audio.playback import PlaybackClock
from voxwire.backends.base import Options, Recording, Voice
from voxwire.config import VoicesConfig
from voxwire.engine.core import Engine
from voxwire.engine.first_audio import MAX_ANCHOR_S, FirstAudio
from voxwire.engine.job import Job, Report
from voxwire.errors import RequestError, SetupError
from voxwire.text.segments import Segment
from voxwire.voices.anchor_store import AnchorStore

_log = logging.getLogger(__name__)

_SENTENCE = "Just before dawn, a few bright voices drifted over the quiet harbor."
_DESCRIBED_SEED = 0


class Anchors:
    def __init__(self, engine: Engine, store: AnchorStore, config: VoicesConfig) -> None:
        self._engine, self._store, self._config = engine, store, config
        self._rate, self._loop = engine.capabilities.sample_rate, asyncio.get_running_loop()
        self._default: Voice | None = None
        self._described: OrderedDict[str, Voice] = OrderedDict()  # past `max_prepared`, the least recently used go
        self._random: WeakKeyDictionary[Voice, FirstAudio] = WeakKeyDictionary()
        # One at a time, and at most `max_prepared` waiting. The rest keep their first audio while it is in memory.
        self._making, self._turn = set[asyncio.Task[None]](), asyncio.Lock()

    async def prepare_default(self) -> None:
        description, seed = self._config.default_description, self._config.default_seed
        if (recording := self._store.read(description, seed, is_default=True)) is None:
            _log.info("making the default voice, once")
            try:
                recording = await self._generate(Voice(), Options(seed, description))
            except RequestError as error:
                raise SetupError(
                    f"cannot make the default voice: {error.message}. Try another voices.default_seed."
                ) from error
            await asyncio.to_thread(self._store.write, description, seed, True, recording)
        self._default = Voice(reference=recording)

    def resolve(self, voice: Voice, description: str | None) -> tuple[Voice, FirstAudio | None]:
        """The voice to speak in, and what will anchor it if nothing does yet."""
        if voice.reference or voice.prompt:
            return voice, None
        if voice.name == "random":
            return voice, self._random.setdefault(voice, FirstAudio(self._rate))
        if not (key := " ".join((description or "").casefold().split())):
            return self._default or voice, None
        if key not in self._described and (stored := self._store.read(key, _DESCRIBED_SEED, is_default=False)):
            self._remember(key, Voice("anchor", reference=stored))
        if key in self._described:
            self._described.move_to_end(key)
            return self._described[key], None

        def on_fixed(first: Voice) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._adopt, key, description, first)

        return voice, FirstAudio(self._rate, on_fixed)

    def close(self) -> None:
        for task in self._making:
            task.cancel()

    def _adopt(self, key: str, description: str | None, first: Voice) -> None:
        if key in self._described:
            return
        self._remember(key, first)
        if len(self._making) < self._config.max_prepared:
            self._making.add(task := asyncio.create_task(self._make_lasting(key, description, first)))
            task.add_done_callback(self._making.discard)

    async def _make_lasting(self, key: str, description: str | None, first: Voice) -> None:
        """The same speaker says the fixed sentence, so that no caller's words are kept."""
        async with self._turn:
            try:
                recording = await self._generate(first, Options(_DESCRIBED_SEED, description))
            except RequestError as error:
                _log.error("cannot make a description's anchor, so its speaker will not last: %s", error.message)
                return
            self._remember(key, Voice("anchor", reference=recording))
            await asyncio.to_thread(self._store.write, key, _DESCRIBED_SEED, False, recording)

    def _remember(self, key: str, voice: Voice) -> None:
        self._described[key] = voice
        while len(self._described) > self._config.max_prepared:
            self._described.popitem(last=False)

    async def _generate(self, voice: Voice, options: Options) -> Recording:
        reports: asyncio.Queue[Report] = asyncio.Queue()

        def report(report: Report) -> None:
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(reports.put_nowait, report)

        job, patches, is_last = Job(PlaybackClock(), voice, options, report, live=False), list[Samples](), False
        self._engine.add_segment(job, Segment(_SENTENCE))
        limit = round(MAX_ANCHOR_S * self._rate)
        try:
            while not is_last and sum(map(len, patches)) < limit:
                if isinstance(progress := await reports.get(), RequestError):
                    raise progress
                patches.append(progress.patch.samples)
                is_last = progress.patch.last
        finally:
            self._engine.end(job)
        samples = from_s16le(to_s16le(np.concatenate(patches)[:limit]))  # as it will be after a restart
        if not (np.abs(samples) > AUDIBLE_LEVEL).any():
            raise RequestError("internal", "the model made only silence")
        return Recording(samples, self._rate)
