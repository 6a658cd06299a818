"""Whisper, as the judge of what was said."""

import functools
import warnings
from unittest import mock

import numpy as np
import torch
from torch.nn.functional import gelu

from voxwire.audio.pcm import from_s16le
from voxwire.backends.voxcpm2.linear import has_fbgemm
from voxwire.recognition.errors import count_errors
from voxwire.recognition.whisper import Whisper

WHISPER = "openai/whisper-base"
_TAIL_COLUMNS = 100  # A second of the silence after the speech is encoded with it.
_SILENCE_STRIDE = 4


def use_8_bit_products(model):
    """They halve a recogniser's time."""
    with warnings.catch_warnings(action="ignore"):  # that torch means to move these functions
        layers = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        if has_fbgemm():
            torch.ao.quantization.quantize_dynamic(model, layers, inplace=True)


class QuickWhisper(Whisper):
    """Whisper pads all speech to 30 s. `skim` encodes only the speech, in a third of the time, but sometimes rambles.

    So a skim may show that the words were said, and only `transcribe` may show that they were not.
    """

    def __init__(self, name):
        super().__init__(name)
        use_8_bit_products(self._model)
        self._encoder = self._model.model.encoder
        empty = self._processor(np.zeros(16000), sampling_rate=16000, return_tensors="pt").input_features
        with torch.inference_mode():
            self._silence = self._encoder(empty)

    def skim(self, *arguments, **options):
        with mock.patch.object(self._encoder, "forward", self._encode_speech):
            return self.transcribe(*arguments, **options)

    def _encode_speech(self, input_features, **_):
        speech_end = (input_features[0] != input_features[0, :, -1:]).any(0).nonzero().max()
        frames = gelu(self._encoder.conv2(gelu(self._encoder.conv1(input_features[..., : speech_end + _TAIL_COLUMNS]))))
        frames = frames.mT + self._encoder.embed_positions.weight[: frames.shape[2]]
        for layer in self._encoder.layers:
            frames = layer(frames, None)
        rest = self._silence.last_hidden_state[:, frames.shape[1] :: _SILENCE_STRIDE]
        return type(self._silence)(torch.cat([self._encoder.layer_norm(frames), rest], 1))


@functools.cache
def load_whisper():
    return QuickWhisper(WHISPER)


def assert_says(text, *recordings, sample_rate=48000, error_rate_below=0.1):
    """The s16le recordings, one after another, say the text."""
    for hear in (load_whisper().skim, load_whisper().transcribe):
        heard = [hear(from_s16le(pcm), sample_rate, "en") for pcm in recordings]
        if word_error_rate([text], heard) < error_rate_below:
            return
    raise AssertionError(f"Whisper heard {heard}, and not {text!r}")


def word_error_rate(said, heard):
    errors, words = count_errors(" ".join(said), " ".join(heard))
    return errors / words
