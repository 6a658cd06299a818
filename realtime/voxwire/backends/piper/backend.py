"""Piper behind the backend seam."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxwire.audio.pcm import NO_SAMPLES, Samples
from voxwire.audio.resampler import Resampler
from voxwire.backends.base import Backend, Capabilities, Kind, Options, Origin, Patch, Voice, Work
from voxwire.backends.phoneme_timing import timing_of
from voxwire.backends.piper.files import how_to_add_voice
from voxwire.backends.piper.model import PiperModel, Renderer
from voxwire.backends.piper.phonemes import PhonemeScript
from voxwire.backends.piper.render import Sentence, WholeRenderer
from voxwire.marks.timing import Timing
from voxwire.text.segments import Segment

_SLOTS = 256  # a stream holds only its latents, so admission binds long before this
_S_PER_ID = 0.03  # of typical speech
_TYPICAL_IDS, _IDS_PER_CHAR = 100, 2
_LIMITER_KNEE = 0.85
_MAX_SHARED_THREADS = 4  # a window is too small to gain from more


class PiperSpeaker(NamedTuple):
    """What a voice's name stands for."""

    model: PiperModel
    id: int


@dataclass(eq=False)
class PiperStream:
    speaker: PiperSpeaker
    random: np.random.Generator
    pending: deque[PhonemeScript]
    window_s: float
    resampler: Resampler  # to the rate that all the voices share
    sentence: Sentence | None = None
    encoded_frames: int = 0
    timing: Timing | None = None  # waits for its sentence's first audio
    unsent: Patch | None = None  # made in a step that failed for another stream
    next_work: Work = field(init=False)


class PiperBackend(Backend[PiperSpeaker, PiperStream]):
    """Speaks with one or more models. Their streams share steps, and a window's size counts its arithmetic."""

    def __init__(self, model_paths: Sequence[Path], threads: int, cache_dir: Path, slots: int | None = None) -> None:
        """The first model is the default."""
        shared_threads = min(threads, _MAX_SHARED_THREADS)
        models = [PiperModel(path, shared_threads, cache_dir) for path in model_paths]
        self._default = default = models[0]
        self._speakers = _speakers_by_name(models)
        self._workers = ThreadPoolExecutor(max(1, threads - 1), "voxwire-piper")
        self._encode, self._window, self._whole = (
            Kind(name, threads, lone_threads=shared_threads) for name in ("encode", "window", "whole")
        )
        self._open: set[PiperStream] = set()
        is_windowed = all(model.is_windowed for model in models)
        checksums = {name: checksum for model in models for name, checksum in model.origin.checksums.items()}
        names = ", ".join(model.name for model in models)
        self.capabilities = Capabilities(
            model="piper",
            description=f"{names} on cpu, {'windowed' if is_windowed else 'whole sentences'}",
            sample_rate=max(model.config.sample_rate for model in models),
            slots=slots or _SLOTS,
            voices=tuple(self._speakers),
            gives_timing=is_windowed and all(model.phonemizer.pads_each_phoneme for model in models),
            language=default.phonemizer.language_code,
            voice_languages={name: speaker.model.phonemizer.language for name, speaker in self._speakers.items()},
            how_to_add_voice=how_to_add_voice,
            sample_text=default.phonemizer.sample_text,
            compiles_when_first_run=False,
            forecasts_work=True,
            warnings=tuple(model.warning for model in models if model.warning),
            origin=Origin(default.origin.revision, checksums),
            fast_paths=("windows",) if is_windowed else (),
        )

    def steady_work(self, options: Options) -> Work:
        model = self._speakers[options.own_voice or "default"].model
        if not model.is_windowed:
            return Work(self._whole, _TYPICAL_IDS, _TYPICAL_IDS * _S_PER_ID)
        return self._window_work(model, math.ceil(model.windows.full_s / model.frame_s))

    def remaining_work(self, stream: PiperStream) -> Iterator[Work]:
        model = stream.speaker.model
        if stream.sentence is not None:
            yield from self._windows(model, stream.sentence.frames_left, stream.window_s)
        for script in stream.pending:
            yield from self._sentence_work(model, len(script.ids), stream.window_s)

    def expected_work(self, segment: Segment, options: Options) -> Iterator[Work]:
        model = self._speakers[options.own_voice or "default"].model
        return self._sentence_work(model, _IDS_PER_CHAR * len(segment.spoken), model.windows.full_s)

    def prepare_voice(self, voice: Voice) -> PiperSpeaker:
        return self._speakers[voice.name]

    def open(self, segment: Segment, voice: PiperSpeaker, options: Options, lead_s: float = 0.0) -> PiperStream:
        model = voice.model
        stream = PiperStream(
            voice,
            np.random.default_rng(options.segment_seed(segment)),
            deque(model.phonemizer.scripts(segment)),
            model.windows.first_s(lead_s, bool(self._open)),
            Resampler(model.config.sample_rate, self.capabilities.sample_rate),
        )
        stream.next_work = self._next_work(stream)
        self._open.add(stream)
        return stream

    def step(self, streams: Sequence[PiperStream]) -> list[Patch]:
        """One batched pass gains nothing on a CPU, but a thread for each stream does."""
        due = [stream for stream in streams if stream.unsent is None]
        if len(due) > 1:
            self._even_out(due)
            others = [self._workers.submit(self._step, stream, stream.speaker.model.side_by_side) for stream in due[1:]]
            try:
                self._step(due[0], due[0].speaker.model.side_by_side)
            finally:
                wait(others)
            for other in others:
                other.result()
        else:
            for stream in due:
                self._step(stream, stream.speaker.model.alone)
        patches = [stream.unsent for stream in streams if stream.unsent is not None]
        for stream in streams:
            stream.unsent = None
        return patches

    def shut_down(self) -> None:
        self._workers.shutdown()

    def close(self, stream: PiperStream) -> None:
        self._open.discard(stream)

    def _even_out(self, streams: list[PiperStream]) -> None:
        """Lengthen the smaller windows of a step, since their threads would otherwise wait for the largest."""
        largest = max(stream.next_work.size for stream in streams)
        for stream in streams:
            if stream.sentence is not None:
                work, model = stream.next_work, stream.speaker.model
                frames = int(min(work.audio_s * largest / work.size, 2 * model.windows.full_s) / model.frame_s)
                longer = self._window_work(model, _taken(model, frames, stream.sentence.frames_left))
                stream.next_work = longer if work.size < longer.size <= largest else work

    def _step(self, stream: PiperStream, renderer: Renderer) -> None:
        samples = stream.resampler.push(self._advance(stream, renderer))
        stream.next_work = self._next_work(stream)
        if is_last := stream.sentence is None and not stream.pending:
            samples = np.concatenate([samples, stream.resampler.flush()])
        timing = None
        if samples.size:
            timing, stream.timing = stream.timing, None
        stream.unsent = Patch(_limited(samples * stream.speaker.model.gain), is_last, timing=timing)

    def _advance(self, stream: PiperStream, renderer: Renderer) -> Samples:
        model, speaker_id = stream.speaker
        if stream.sentence is None and not stream.pending:
            return NO_SAMPLES
        if isinstance(renderer, WholeRenderer):
            samples = renderer.render(model.feed(stream.pending[0].ids, speaker_id), stream.random)
            stream.pending.popleft()  # Only now, or a second try would skip the sentence.
            return samples
        if stream.sentence is None:
            stream.sentence = renderer.encode(model.feed(stream.pending[0].ids, speaker_id), stream.random)
            script = stream.pending.popleft()
            frames = stream.encoded_frames + np.concatenate([[0], np.cumsum(stream.sentence.frames_per_id)])
            stream.encoded_frames = int(frames[-1])
            if self.capabilities.gives_timing:
                edges_s = frames[[0, *script.first_ids, -1]] * model.frame_s
                stream.timing = timing_of(script.phonemes, script.owners, edges_s.tolist())
            return NO_SAMPLES
        samples = renderer.render(stream.sentence, round(stream.next_work.audio_s / model.frame_s))
        stream.window_s = model.windows.after_s(stream.window_s)
        if not stream.sentence.frames_left:
            stream.sentence = None
        return samples

    def _next_work(self, stream: PiperStream) -> Work:
        model = stream.speaker.model
        if stream.sentence is not None:
            return next(self._windows(model, stream.sentence.frames_left, stream.window_s))
        return next(self._sentence_work(model, len(stream.pending[0].ids) if stream.pending else 1, stream.window_s))

    def _sentence_work(self, model: PiperModel, ids: int, window_s: float) -> Iterator[Work]:
        if model.is_windowed:
            yield Work(self._encode, ids)
            yield from self._windows(model, round(ids * _S_PER_ID / model.frame_s), window_s)
        else:
            yield Work(self._whole, ids, ids * _S_PER_ID)

    def _windows(self, model: PiperModel, frames_left: int, window_s: float) -> Iterator[Work]:
        while frames_left:
            frames = _taken(model, math.ceil(window_s / model.frame_s), frames_left)
            yield self._window_work(model, frames)
            frames_left, window_s = frames_left - frames, model.windows.after_s(window_s)

    def _window_work(self, model: PiperModel, frames: int) -> Work:
        size = frames * model.products_per_frame / self._default.products_per_frame
        return Work(self._window, size, frames * model.frame_s)


def _taken(model: PiperModel, frames: int, frames_left: int) -> int:
    """The decoder reads ahead of its audio, so the window that reads the sentence's end gets all that is left."""
    return frames_left if frames_left <= frames + model.lag_frames else frames


def _speakers_by_name(models: list[PiperModel]) -> dict[str, PiperSpeaker]:
    """A model's name gives its default speaker. Any other is `model:speaker`, or just `speaker` in the first model."""
    speakers = {"default": PiperSpeaker(models[0], models[0].config.default_speaker_id)}
    for model in models:
        speakers.setdefault(model.name, PiperSpeaker(model, model.config.default_speaker_id))
        for name, id_ in model.config.speaker_id_map.items():
            speakers.setdefault(name if model is models[0] else f"{model.name}:{name}", PiperSpeaker(model, id_))
    return speakers


def _limited(samples: Samples) -> Samples:
    """Bends the rare peak above the knee so that it never clips. It has no memory, so windows join exactly."""
    loud = np.flatnonzero(np.abs(samples) > _LIMITER_KNEE)
    room = 0.98 - _LIMITER_KNEE
    excess = np.abs(samples[loud]) - _LIMITER_KNEE
    samples[loud] = np.sign(samples[loud]) * (_LIMITER_KNEE + room * np.tanh(excess / room))
    return samples
