"""Piper behind the backend seam."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from voxwire.audio.pcm import NO_SAMPLES, Samples, agreement_db
from voxwire.backends.base import Capabilities, Kind, Options, Patch, Voice, Work
from voxwire.backends.piper.graph import make_noise_an_input, split
from voxwire.backends.piper.phonemes import Phonemizer, Script
from voxwire.backends.piper.render import Feed, Sentence, WholeRenderer, WindowedRenderer
from voxwire.backends.piper.timing import timing_of
from voxwire.backends.piper.windows import FULL_WINDOW_S, WindowPlan
from voxwire.errors import SetupError
from voxwire.marks.timing import Timing
from voxwire.text.segments import Segment

_log = logging.getLogger(__name__)

_ENCODE, _WINDOW, _WHOLE = Kind("encode"), Kind("window"), Kind("whole")
_SLOTS = 256  # a stream holds only its latents, so admission binds long before this
_S_PER_ID = 0.03  # of typical speech
_CHECK_TEXT = "How loud is this voice, from 1 to 10, and are all of its parts the same as the whole?"
_CHECK_FRAMES = 48
_MIN_AGREEMENT_DB = 80.0
_TYPICAL_PEAK = 0.7
_LIMITER_KNEE = 0.85


@dataclass
class PiperStream:
    speaker: int
    random: np.random.Generator
    pending: deque[Script]
    window_s: float
    sentence: Sentence | None = None
    encoded_frames: int = 0
    timing: Timing | None = None  # waits for its sentence's first audio
    next_work: Work = field(init=False)


class PiperBackend:
    def __init__(self, model_path: Path, threads: int, slots: int | None = None) -> None:
        self._phonemizer = Phonemizer(model_path)
        config = self._phonemizer.config
        self._scales = np.array([config.noise_scale, config.length_scale, config.noise_w_scale], np.float32)
        self._speakers = {**config.speaker_id_map, "default": config.default_speaker_id}
        self._windows = WindowPlan()
        self._frame_s: float = config.hop_length / config.sample_rate
        self._renderer, sample = self._load(model_path, threads)
        self._gain = np.float32(_TYPICAL_PEAK / max(float(np.abs(sample).max()), 0.05))
        is_windowed = isinstance(self._renderer, WindowedRenderer)
        self.capabilities = Capabilities(
            model="piper",
            description=f"{model_path.stem} on cpu, {'windowed' if is_windowed else 'whole sentences'}",
            sample_rate=config.sample_rate,
            slots=slots or _SLOTS,
            voices=tuple(dict.fromkeys(["default", *self._speakers])),
            gives_timing=is_windowed and self._phonemizer.pads_each_phoneme,
        )

    def steady_work(self, options: Options) -> Work:
        if isinstance(self._renderer, WholeRenderer):
            return Work(_WHOLE, 100, 100 * _S_PER_ID)
        return self._window_work(self._frames(FULL_WINDOW_S))

    def prepare_voice(self, voice: Voice) -> int:
        return int(self._speakers[voice.name])

    def open(self, segment: Segment, voice: int, options: Options, lead_s: float = 0.0) -> PiperStream:
        sentences = deque(self._phonemizer.scripts(segment))
        random = np.random.default_rng(options.segment_seed(segment))
        stream = PiperStream(voice, random, sentences, self._windows.first_s(lead_s))
        stream.next_work = self._next_work(stream)
        return stream

    def step(self, streams: Sequence[PiperStream]) -> list[Patch]:
        (stream,) = streams  # Batching gains nothing on a CPU.
        samples = self._advance(stream)
        stream.next_work = self._next_work(stream)
        timing = None
        if samples.size:
            timing, stream.timing = stream.timing, None
        return [Patch(_limited(samples * self._gain), stream.sentence is None and not stream.pending, timing=timing)]

    def close(self, stream: PiperStream) -> None:
        stream.sentence = None

    def _advance(self, stream: PiperStream) -> Samples:
        if stream.sentence is None and not stream.pending:
            return NO_SAMPLES
        if isinstance(self._renderer, WholeRenderer):
            return self._renderer.render(self._feed(stream.pending.popleft().ids, stream.speaker), stream.random)
        if stream.sentence is None:
            script = stream.pending.popleft()
            stream.sentence = self._renderer.encode(self._feed(script.ids, stream.speaker), stream.random)
            frames = stream.encoded_frames + np.concatenate([[0], np.cumsum(stream.sentence.frames_per_id)])
            stream.encoded_frames = int(frames[-1])
            if self.capabilities.gives_timing:
                edges_s = frames[[0, *script.first_ids, -1]] * self._frame_s
                stream.timing = timing_of(script.phonemes, script.owners, edges_s.tolist())
            return NO_SAMPLES
        samples = self._renderer.render(stream.sentence, int(stream.next_work.size))
        stream.window_s = self._windows.after_s(stream.window_s)
        if not stream.sentence.frames_left:
            stream.sentence = None
        return samples

    def _next_work(self, stream: PiperStream) -> Work:
        if stream.sentence is not None:
            left, window = stream.sentence.frames_left, self._frames(stream.window_s)
            # A short last window would be nearly all context.
            return self._window_work(left if left < 1.25 * window else window)
        ids = len(stream.pending[0].ids) if stream.pending else 1
        return Work(_WHOLE, ids, ids * _S_PER_ID) if isinstance(self._renderer, WholeRenderer) else Work(_ENCODE, ids)

    def _window_work(self, frames: int) -> Work:
        return Work(_WINDOW, frames, frames * self._frame_s)

    def _frames(self, audio_s: float) -> int:
        return math.ceil(audio_s / self._frame_s)

    def _feed(self, ids: list[int], speaker: int) -> Feed:
        return {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": self._scales,
            "sid": np.array([speaker], np.int64),
        }

    def _load(self, model_path: Path, threads: int) -> tuple[WindowedRenderer | WholeRenderer, Samples]:
        """The fastest renderer that is exact for this voice, and a sample of its speech."""
        try:
            model = onnx.load(model_path)
        except (OSError, DecodeError) as error:
            raise SetupError(f"{model_path} is not an ONNX model: {error}") from error
        if not {"input", "input_lengths", "scales"} <= {value.name for value in model.graph.input}:
            raise SetupError(f"{model_path} is not a Piper voice: it lacks the inputs input, input_lengths and scales")
        noise_inputs = make_noise_an_input(model)
        whole = WholeRenderer(model, noise_inputs, threads)
        feed = self._feed(self._phonemizer.scripts(Segment(_CHECK_TEXT))[0].ids, self._speakers["default"])
        try:
            windowed = WindowedRenderer(split(model, noise_inputs), threads)
            sample, window_cost_s = _check(windowed, whole, feed)
        except Exception as error:
            _log.warning("%s will render whole sentences, so its first packets come late: %s", model_path.name, error)
            return whole, whole.render(feed, np.random.default_rng(0))
        self._frame_s = windowed.samples_per_frame / self._phonemizer.config.sample_rate
        context_s = 2 * windowed.vocoder_context * self._frame_s
        self._windows = WindowPlan(window_cost_s / (_CHECK_FRAMES * self._frame_s + context_s), context_s)
        return windowed, sample


def _check(windowed: WindowedRenderer, whole: WholeRenderer, feed: Feed) -> tuple[Samples, float]:
    """Raises unless windows equal the whole. Returns the audio, and the time that a window took."""
    sentence = windowed.encode(feed, np.random.default_rng(0))
    expected = whole.network(sentence.feed | {windowed.prior_noise: sentence.prior_noise.ravel()})[0].ravel()
    windows, costs_s = [], []
    while sentence.frames_left:
        started_s = time.perf_counter()
        windows.append(windowed.render(sentence, _CHECK_FRAMES))
        costs_s.append(time.perf_counter() - started_s)
    if (measured_db := agreement_db(expected, np.concatenate(windows))) < _MIN_AGREEMENT_DB:
        raise ValueError(f"its windows match the whole to {measured_db:.0f} dB, not {_MIN_AGREEMENT_DB:.0f}")
    return expected, float(np.median(costs_s))


def _limited(samples: Samples) -> Samples:
    """Bends the rare peak above the knee so that it never clips. It has no memory, so windows join exactly."""
    loud = np.flatnonzero(np.abs(samples) > _LIMITER_KNEE)
    room = 0.98 - _LIMITER_KNEE
    excess = np.abs(samples[loud]) - _LIMITER_KNEE
    samples[loud] = np.sign(samples[loud]) * (_LIMITER_KNEE + room * np.tanh(excess / room))
    return samples
