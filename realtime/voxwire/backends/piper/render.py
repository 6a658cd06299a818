"""Turns one sentence's phoneme ids into audio: in windows where the voice allows it, and otherwise whole."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from voxwire.audio.pcm import Samples
from voxwire.backends.piper.parts import Parts

Feed = dict[str, NDArray[Any]]

_WHOLE_NOISE_VALUES = 1 << 19  # enough for half a minute, after which it repeats


class Network:
    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Each network has its own pool, whose idle spinning would take a core from the next network.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self._inputs = [value.name for value in self._session.get_inputs()]

    def __call__(self, feed: Mapping[str, NDArray[Any]]) -> list[Samples]:
        outputs: list[Samples] = self._session.run(None, {name: feed[name] for name in self._inputs})
        return outputs


@dataclass
class _Signal:
    """What one stage has made, and the next has yet to finish with."""

    length: int  # of the whole sentence
    values: Samples | None = None  # [1, channels, positions], from position `start`
    start: int = 0
    used: int = 0  # positions that the next stage has made its output for

    def between(self, left: int, right: int) -> Samples:
        assert self.values is not None
        return self.values[:, :, left - self.start : right - self.start]

    def extend(self, values: Samples) -> None:
        self.values = values if self.values is None else np.concatenate([self.values, values], 2)

    def use(self, end: int, context: int) -> None:
        start = max(0, end - context)
        self.values, self.start, self.used = self.between(start, self.length), start, end


@dataclass
class Sentence:
    feed: Feed
    frames_per_id: NDArray[np.int64]
    prior_noise: Samples  # [1, channels, frames]
    signals: list[_Signal]  # the prior first, and the audio last
    frames_left: int


class WindowedRenderer:
    def __init__(self, parts: Parts, threads: int) -> None:
        self.duration_noise, self.prior_noise = parts.duration_noise, parts.prior_noise
        self._encoder = Network(parts.encoder, threads)
        self._stages = [(Network(stage.model, threads), stage.context, stage.rate) for stage in parts.stages]
        self.samples_per_frame = math.prod(stage.rate for stage in parts.stages)

    def encode(self, feed: Feed, random: np.random.Generator) -> Sentence:
        feed = feed | {self.duration_noise: random.standard_normal(2 * feed["input"].size, np.float32)}
        mean, log_deviation, frames = self._encoder(feed)
        frames_per_id = frames.ravel().astype(np.int64)
        mean, deviation = (np.repeat(values, frames_per_id, axis=2) for values in (mean, np.exp(log_deviation)))
        noise = random.standard_normal(mean.shape, np.float32)
        signals = [_Signal(mean.shape[2], mean + noise * deviation * feed["scales"][0])]
        for _, _, rate in self._stages:
            signals.append(_Signal(signals[-1].length * rate))
        return Sentence(feed, frames_per_id, noise, signals, frames_left=mean.shape[2])

    def render(self, sentence: Sentence, frames: int) -> Samples:
        frames, audio = min(frames, sentence.frames_left), sentence.signals[-1]
        end = audio.used + frames * self.samples_per_frame
        self._make(sentence, len(self._stages), end)
        samples = audio.between(audio.used, end).ravel()
        audio.use(end, context=0)
        sentence.frames_left -= frames
        return samples

    def _make(self, sentence: Sentence, index: int, positions: int) -> None:
        """See that signal `index` has that many positions."""
        if not index:
            return
        (network, context, rate), source = self._stages[index - 1], sentence.signals[index - 1]
        start, end = source.used, math.ceil(positions / rate)
        if end <= start:
            return
        left, right = max(0, start - context), min(source.length, end + context)
        if right == source.length:
            end = right  # The context reaches the sentence's end, so it is exact too.
        self._make(sentence, index - 1, right)
        window = {"signal": source.between(left, right), "mask": np.ones((1, 1, right - left), np.float32)}
        made = network(sentence.feed | window)[0].reshape(1, -1, (right - left) * rate)
        sentence.signals[index].extend(made[:, :, (start - left) * rate : (end - left) * rate])
        source.use(end, context)


class WholeRenderer:
    def __init__(self, model: onnx.ModelProto, noise_inputs: list[str], threads: int) -> None:
        self.network = Network(model, threads)
        self._noise_inputs = noise_inputs

    def render(self, feed: Feed, random: np.random.Generator) -> Samples:
        noise = {name: random.standard_normal(_WHOLE_NOISE_VALUES, np.float32) for name in self._noise_inputs}
        return self.network(feed | noise)[0].ravel()
