"""Turns one sentence's phoneme ids into audio: in windows where the voice allows it, and otherwise whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from voxwire.audio.pcm import Samples
from voxwire.backends.piper.graph import Parts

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
class Sentence:
    feed: Feed
    frames_per_id: NDArray[np.int64]
    prior_noise: Samples  # [1, channels, frames], as are the next two
    prior: Samples
    latents: Samples
    flowed_frames: int = 0
    rendered_frames: int = 0

    @property
    def frames_left(self) -> int:
        return int(self.prior.shape[2]) - self.rendered_frames


class WindowedRenderer:
    def __init__(self, parts: Parts, threads: int) -> None:
        self.samples_per_frame = parts.samples_per_frame
        self.duration_noise, self.prior_noise = parts.duration_noise, parts.prior_noise
        self._encoder, self._flow, self._vocoder = (
            Network(part.model, threads) for part in (parts.encoder, parts.flow, parts.vocoder)
        )
        self._flow_context, self.vocoder_context = parts.flow.context_frames, parts.vocoder.context_frames

    def encode(self, feed: Feed, random: np.random.Generator) -> Sentence:
        feed = feed | {self.duration_noise: random.standard_normal(2 * feed["input"].size, np.float32)}
        mean, log_deviation, frames = self._encoder(feed)
        frames_per_id = frames.ravel().astype(np.int64)
        mean, deviation = (np.repeat(values, frames_per_id, axis=2) for values in (mean, np.exp(log_deviation)))
        noise = random.standard_normal(mean.shape, np.float32)
        prior = mean + noise * deviation * feed["scales"][0]
        return Sentence(feed, frames_per_id, noise, prior, np.empty_like(prior))

    def render(self, sentence: Sentence, frames: int) -> Samples:
        total = sentence.prior.shape[2]
        start, end = sentence.rendered_frames, min(total, sentence.rendered_frames + frames)
        left, right = max(0, start - self.vocoder_context), min(total, end + self.vocoder_context)
        self._flow_until(sentence, right)
        (audio,) = self._vocoder(sentence.feed | {"latents": sentence.latents[:, :, left:right]})
        sentence.rendered_frames = end
        return audio.ravel()[(start - left) * self.samples_per_frame : (end - left) * self.samples_per_frame]

    def _flow_until(self, sentence: Sentence, end: int) -> None:
        start, total = sentence.flowed_frames, sentence.prior.shape[2]
        if end <= start:
            return
        left, right = max(0, start - self._flow_context), min(total, end + self._flow_context)
        if right == total:
            end = total  # The context reaches the sentence's end, so it is exact too.
        window = {"prior": sentence.prior[:, :, left:right], "mask": np.ones((1, 1, right - left), np.float32)}
        (latents,) = self._flow(sentence.feed | window)
        sentence.latents[:, :, start:end] = latents[:, :, start - left : end - left]
        sentence.flowed_frames = end


class WholeRenderer:
    def __init__(self, model: onnx.ModelProto, noise_inputs: list[str], threads: int) -> None:
        self.network = Network(model, threads)
        self._noise_inputs = noise_inputs

    def render(self, feed: Feed, random: np.random.Generator) -> Samples:
        noise = {name: random.standard_normal(_WHOLE_NOISE_VALUES, np.float32) for name in self._noise_inputs}
        return self.network(feed | noise)[0].ravel()
