"""Implements the Python library. Import its public names from `voxwire`."""

import asyncio
import atexit
import contextlib
import gc
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from voxwire.audio.encode import audio_file, format_of
from voxwire.audio.pcm import duration_s, from_s16le
from voxwire.base.errors import RequestError, SetupError, quoted
from voxwire.base.threads import LoopThread
from voxwire.client import SpeechError
from voxwire.config import Config
from voxwire.config.loading import load_config
from voxwire.library.request import SpeechCallOptions, parse_request
from voxwire.library.speaker import Speaker, StreamedCall, speaking
from voxwire.library.texts import checked, follow_async, following
from voxwire.marks.captions import CAPTION_FORMATS, CaptionFormat

__all__ = ["Audio", "SetupError", "SpeechError", "SpeechOptions", "Synthesizer", "load"]

_T = TypeVar("_T")
_Table = Mapping[str, Any] | None


class SpeechOptions(TypedDict, total=False):
    """The options of one call. A recording is a path or a file's content, and None is the same as no value."""

    voice: str | None
    instructions: str | None
    language: str | None
    speed: float | None
    seed: int | None
    sample_rate: int | None
    normalize: bool | None
    lexicon: dict[str, str] | None
    cfg_value: float | None
    inference_timesteps: int | None
    reference_audio: str | os.PathLike[str] | bytes | None
    prompt_audio: str | os.PathLike[str] | bytes | None
    prompt_text: str | None
    denoise: bool | None


class _Settings(TypedDict, total=False):
    """The configuration's top-level keys. What stands in a table is checked on loading."""

    checkpoint: str | os.PathLike[str] | None
    data_dir: str | os.PathLike[str] | None
    device: str | None
    host: str | None
    port: int | None
    api_key: str | None
    require_key: bool | None
    allow_no_key: bool | None
    allowed_hosts: list[str] | None
    cors_origins: list[str] | None
    storage_options: _Table
    keys: _Table
    tls: _Table
    log: _Table
    cache: _Table
    cluster: _Table
    engine: _Table
    limits: _Table
    text: _Table
    voices: _Table
    marks: _Table
    webrtc: _Table
    wyoming: _Table
    voxcpm2: _Table
    piper: _Table
    kokoro: _Table
    omnivoice: _Table
    upstream: _Table
    llama_cpp_omni: _Table


@dataclass(frozen=True, kw_only=True)
class Audio:
    """A whole utterance, as mono 16-bit samples."""

    pcm: bytes = field(repr=False)  # mono s16le
    sample_rate: int
    was_cut: bool = False  # The model generated past a sentence's length limit, so that sentence was truncated.
    captions: str | None = field(default=None, repr=False)  # a file's content, if they were asked for

    @property
    def samples(self) -> NDArray[np.float32]:
        return from_s16le(self.pcm)

    @property
    def duration_s(self) -> float:
        return duration_s(len(self.pcm), self.sample_rate)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save it as .wav, .flac, .mp3, .opus, .ogg, .aac, .pcm, .mulaw or .alaw."""
        with audio_file(Path(path), format_of(Path(path)), self.sample_rate) as write:
            if self.pcm:
                write(self.pcm)


class Synthesizer:
    """Speaks with a model that `load` has loaded. Calls from any threads and event loops share its batches."""

    def __init__(self, _config: Config) -> None:
        self._thread, self._stack = LoopThread("voxwire"), contextlib.AsyncExitStack()
        self._lock, self._is_closed, self._pid = threading.Lock(), False, os.getpid()
        try:
            speaker = self._thread.submit(self._stack.enter_async_context(speaking(_config))).result()
        except BaseException:
            self._thread.stop()
            raise
        self._loaded: Speaker | None = speaker
        self.model: str = speaker.service.engine.capabilities.model
        atexit.register(self.close)

    def generate(self, text: str, *, captions: CaptionFormat | None = None, **options: Unpack[SpeechOptions]) -> Audio:
        """Return the whole audio. This is background work: it waits its turn, and never makes a stream stutter."""
        whole = self._generate(text, options, captions)
        try:
            return whole.result()
        finally:
            whole.cancel()

    async def agenerate(
        self, text: str, *, captions: CaptionFormat | None = None, **options: Unpack[SpeechOptions]
    ) -> Audio:
        return await asyncio.wrap_future(self._generate(text, options, captions))

    def stream(self, text: str | Iterable[str], **options: Unpack[SpeechOptions]) -> Generator[bytes, None, None]:
        """Yield mono s16le as it is made. Closing or dropping the generator stops the speech."""
        with self._reading(text, options) as reading, contextlib.ExitStack() as stack:
            if not isinstance(text, str):
                stack.enter_context(following(text, reading.give))
            while pcm := self._submit(reading.next).result():
                yield pcm

    async def astream(
        self, text: str | AsyncIterable[str], **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[bytes, None]:
        with self._reading(text, options) as reading, contextlib.ExitStack() as stack:
            if not isinstance(text, str):
                stack.callback(asyncio.create_task(follow_async(text, reading.give)).cancel)
            while pcm := await asyncio.wrap_future(self._submit(reading.next)):
                yield pcm

    def close(self) -> None:
        """Free the model. Calls under way fail."""
        with self._lock:
            if self._is_closed or self._pid != os.getpid():
                return
            self._is_closed = True
        atexit.unregister(self.close)
        self._thread.submit(self._stop()).result()
        self._thread.stop()
        self._loaded = None
        gc.collect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _speaker(self) -> Speaker:
        if self._loaded is None:
            raise _public(_closed())
        return self._loaded

    def _reading(self, text: object, options: Mapping[str, object]) -> contextlib.closing[StreamedCall]:
        whole = text if isinstance(text, str) else None
        return contextlib.closing(StreamedCall(self._thread.loop, self._speaker, whole, _request(options, live=True)))

    def _generate(self, text: str, options: Mapping[str, object], captions: CaptionFormat | None) -> Future[Audio]:
        if captions not in (None, *CAPTION_FORMATS):
            cause = f"captions must be one of {', '.join(CAPTION_FORMATS)}; got {quoted(captions)}"
            raise SpeechError("invalid_request", cause)
        request = _request(options, live=False, marks=bool(captions))
        return self._submit(partial(self._whole, checked(text), request, captions))

    async def _whole(self, text: str, request: SpeechCallOptions, captions: CaptionFormat | None) -> Audio:
        async with self._speaker.call(text, request) as call:
            pcm = b"".join([packet async for packet in call.audio()])
        written = await call.captions(captions) if captions else None
        return Audio(pcm=pcm, sample_rate=request.sample_rate, was_cut=call.was_cut, captions=written)

    async def _stop(self) -> None:
        await self._speaker.service.registry.abort(_closed())
        await self._stack.aclose()

    def _submit(self, work: Callable[[], Awaitable[_T]]) -> Future[_T]:
        with self._lock:
            if not self._is_closed and self._pid == os.getpid():
                return self._thread.submit(self._translated(work))
        cause = _closed().message if self._is_closed else "a forked process must load a synthesizer of its own"
        raise SpeechError("invalid_request", cause)

    async def _translated(self, work: Callable[[], Awaitable[_T]]) -> _T:
        try:
            return await work()
        except RequestError as error:
            raise _public(error) from None
        except asyncio.CancelledError:
            if self._is_closed:
                raise _public(_closed()) from None
            raise


def load(
    model: str | None = None, *, config: str | os.PathLike[str] | None = None, **settings: Unpack[_Settings]
) -> Synthesizer:
    """Load a model, and return once it is warm, or raise `SetupError`.

    `settings` are the configuration's, with a dict for each table. They override `VOXWIRE_*` variables and `config`.
    """
    file = None if config is None else Path(config)
    return Synthesizer(load_config(file, os.environ, {"model": model, **settings}, "voxwire.load"))


def _request(options: Mapping[str, object], live: bool, marks: bool = False) -> SpeechCallOptions:
    if unknown := options.keys() - SpeechOptions.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)}; there are: {', '.join(SpeechOptions.__annotations__)}")
    try:
        return parse_request({**options, "live": live, "marks": marks})
    except RequestError as error:
        raise _public(error) from None


def _closed() -> RequestError:
    return RequestError("invalid_request", "the synthesizer is closed")


def _public(error: RequestError) -> SpeechError:
    return SpeechError(error.code, error.message, error.retry_after_s)
