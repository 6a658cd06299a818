"""One speaker for `default` and for each description, on a model that would invent a new one for every segment."""

import asyncio
import contextlib
import logging
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from voxwire.audio.pcm import AUDIBLE_LEVEL, from_s16le, to_s16le
from voxwire.backends.base import Options, Recording, Voice
from voxwire.config import VoicesConfig
from voxwire.engine.core import Engine
from voxwire.engine.first_audio import MAX_ANCHOR_S, FirstAudio
from voxwire.errors import RequestError, SetupError
from voxwire.session.background import generate
from voxwire.voices.anchor_store import AnchorStore
from voxwire.voices.workers import Workers

_log = logging.getLogger(__name__)

_SENTENCE = "Just before dawn, a few bright voices drifted over the quiet harbor."
_DESCRIBED_SEED = 0

_Name = tuple[str, str]  # a key and a description: a first anchor is a caller's own words, so keys share none


class Anchors:
    def __init__(self, engine: Engine, store: AnchorStore, readers: Workers, config: VoicesConfig) -> None:
        self._engine, self._store, self._readers, self._config = engine, store, readers, config
        self._rate, self._loop = engine.capabilities.sample_rate, asyncio.get_running_loop()
        self._default: Voice | None = None
        self._described = LRUCache[_Name, Voice](config.max_prepared)
        self._random: WeakKeyDictionary[Voice, FirstAudio] = WeakKeyDictionary()
        # One at a time, and at most `max_prepared` waiting. The rest keep their first audio while it is in memory.
        self._making, self._turn = set[asyncio.Task[None]](), asyncio.Lock()

    async def prepare_default(self) -> None:
        description, seed = self._config.default_description, self._config.default_seed
        if (recording := await asyncio.to_thread(self._store.read, None, description, seed)) is None:
            _log.info("making the default voice, once")
            try:
                recording = await self._generate(Voice(), Options(seed, description))
            except RequestError as error:
                raise SetupError(
                    f"cannot make the default voice: {error.message}. Try another voices.default_seed."
                ) from error
            recording = await asyncio.to_thread(self._store.keep, None, description, seed, recording)
        self._default = Voice(reference=recording)

    async def resolve(self, key: str, voice: Voice, description: str | None) -> tuple[Voice, FirstAudio | None]:
        """The voice to speak in, and what will anchor it if nothing does yet."""
        if voice.reference or voice.prompt:
            return voice, None
        if voice.name == "random":
            return voice, self._random.setdefault(voice, FirstAudio(self._rate))
        if not (words := " ".join((description or "").casefold().split())):
            return self._default or voice, None
        if (name := (key, words)) not in self._described and (
            stored := await self._readers.run(key, lambda: self._store.read(*name, _DESCRIBED_SEED))
        ):
            self._described.setdefault(name, Voice("anchor", reference=stored))
        if anchored := self._described.get(name):
            return anchored, None

        def on_fixed(first: Voice) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._adopt, name, description, first)

        return voice, FirstAudio(self._rate, on_fixed)

    def close(self) -> None:
        for task in self._making:
            task.cancel()

    def _adopt(self, name: _Name, description: str | None, first: Voice) -> None:
        if name in self._described:
            return
        self._described[name] = first
        if len(self._making) < self._config.max_prepared:
            self._making.add(task := asyncio.create_task(self._make_lasting(name, description, first)))
            task.add_done_callback(self._making.discard)

    async def _make_lasting(self, name: _Name, description: str | None, first: Voice) -> None:
        """The same speaker says the fixed sentence, so that no caller's words are kept."""
        async with self._turn:
            try:
                recording = await self._generate(first, Options(_DESCRIBED_SEED, description))
            except RequestError as error:
                _log.error("cannot make a description's anchor, so its speaker will not last: %s", error.message)
                return
            self._described[name] = Voice("anchor", reference=recording)
            if (kept := await asyncio.to_thread(self._store.keep, *name, _DESCRIBED_SEED, recording)) is not recording:
                self._described[name] = Voice("anchor", reference=kept)

    async def _generate(self, voice: Voice, options: Options) -> Recording:
        made = await generate(self._engine, _SENTENCE, voice, options, MAX_ANCHOR_S)
        samples = from_s16le(to_s16le(made))  # as it will be after a restart
        if not (np.abs(samples) > AUDIBLE_LEVEL).any():
            raise RequestError("internal", "the model made only silence")
        return Recording(samples, self._rate)
