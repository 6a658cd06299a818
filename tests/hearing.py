"""Whisper, as the judge of what was said."""

import functools
import warnings
from unittest import mock

import numpy as np
import torch
from torch.nn.functional import gelu
from transformers import DynamicCache, EncoderDecoderCache

from voxwire.audio.pcm import from_s16le
from voxwire.backends.voxcpm2.linear import has_fbgemm
from voxwire.recognition.errors import count_errors
from voxwire.recognition.whisper import Whisper

WHISPER = "openai/whisper-base"
_TAIL_COLUMNS = 100  # A second of the silence after the speech is encoded with it.
_SILENCE_STRIDE = 2
_DRAFT_TOKENS = 12


@torch.no_grad()
def use_8_bit_products(model):
    """They halve a recogniser's time. torch's own conversion would pack each weight twice."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear) and has_fbgemm():
            scales = layer.weight.abs().amax(1).clamp_min(1e-12) / 127
            with warnings.catch_warnings(action="ignore"):  # that torch means to move these functions
                rounded = torch.quantize_per_channel(layer.weight, scales, 0 * scales.long(), 0, torch.qint8)
            packed = torch.ops.quantized.linear_prepack(rounded, layer.bias)
            layer.forward = functools.partial(torch.ops.quantized.linear_dynamic, W_prepack=packed, reduce_range=True)


class QuickWhisper(Whisper):
    """Whisper pads all speech to 30 s. `skim` encodes only the speech, in far less time, but sometimes rambles.

    So a skim may show that the words were said, and only `transcribe` may show that they were not.
    """

    def __init__(self, name):
        super().__init__(name)
        use_8_bit_products(self._model)
        self._encoder = self._model.model.encoder
        empty = self._processor(np.zeros(16000), sampling_rate=16000, return_tensors="pt").input_features
        with torch.inference_mode():
            self._silence = self._encoder(empty).last_hidden_state

    def skim(self, samples, sample_rate, language, in_words=False, guess=""):
        """A good `guess` at the text saves time. A wrong one is not heard in its place."""
        guessed = self._processor.tokenizer.encode(f" {guess}", add_special_tokens=False)
        with mock.patch.object(self._model, "generate", functools.partial(self._generate, guessed)):
            return self.transcribe(samples, sample_rate, language, in_words)

    def _generate(self, guessed, input_features, language, max_new_tokens, prompt_ids=(), suppress_tokens=None, **_):
        """Greedy and speculative: one pass checks several guessed tokens, and keeps those that it would have chosen."""
        config, frames, heard = self._model.generation_config, self._encode_speech(input_features), []
        unread = [*map(int, prompt_ids), config.decoder_start_token_id, config.lang_to_id[f"<|{language}|>"]]
        unread += [config.task_to_id["transcribe"], config.no_timestamps_token_id]
        suppressed = torch.tensor(suppress_tokens or config.suppress_tokens)
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        while len(heard) < max_new_tokens and config.eos_token_id not in heard:
            draft = _continuation(heard, guessed)
            hidden = self._model.model.decoder(torch.tensor([unread + draft]), None, frames, cache, use_cache=True)[0]
            logits = self._model.proj_out(hidden[0, len(unread) - 1 :])[:, : config.eos_token_id + 1]
            chosen = logits.index_fill_(1, suppressed[suppressed < config.eos_token_id], -torch.inf).argmax(1).tolist()
            agreed = next((at for at, token in enumerate(draft) if token != chosen[at]), len(draft))
            if agreed < len(draft):
                cache.crop(agreed - len(draft))
            heard += chosen[: agreed + 1]
            unread = heard[-1:]
        return [heard]

    def _encode_speech(self, input_features):
        speech_end = (input_features[0] != input_features[0, :, -1:]).any(0).nonzero().max()
        frames = gelu(self._encoder.conv2(gelu(self._encoder.conv1(input_features[..., : speech_end + _TAIL_COLUMNS]))))
        frames = frames.mT + self._encoder.embed_positions.weight[: frames.shape[2]]
        for layer in self._encoder.layers:
            frames = layer(frames, None)
        return torch.cat([self._encoder.layer_norm(frames), self._silence[:, frames.shape[1] :: _SILENCE_STRIDE]], 1)


def _continuation(heard, guessed):
    """What follows the last tokens heard, where they first stand in the guess."""
    for last in (heard[-3:], heard[-1:]):
        for at in range(len(guessed)):
            if guessed[at : at + len(last)] == last:
                return guessed[at + len(last) :][:_DRAFT_TOKENS]
    return []


@functools.cache
def load_whisper():
    return QuickWhisper(WHISPER)


def assert_says(text, *recordings, sample_rate=48000, error_rate_below=0.1):
    """The s16le recordings, one after another, say the text."""
    for hear in (functools.partial(load_whisper().skim, guess=text), load_whisper().transcribe):
        heard = [hear(from_s16le(pcm), sample_rate, "en") for pcm in recordings]
        if word_error_rate([text], heard) < error_rate_below:
            return
    raise AssertionError(f"Whisper heard {heard}, and not {text!r}")


def word_error_rate(said, heard):
    errors, words = count_errors(" ".join(said), " ".join(heard))
    return errors / words
