"""Whisper, as the judge of what was said."""

import functools
import warnings

import torch

from voxwire.audio.pcm import from_s16le
from voxwire.backends.voxcpm2.linear import has_fbgemm
from voxwire.recognition.errors import count_errors
from voxwire.recognition.whisper import Whisper

WHISPER = "openai/whisper-base"


def use_8_bit_products(model):
    """They halve a recogniser's time."""
    with warnings.catch_warnings(action="ignore"):  # that torch means to move these functions
        layers = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        if has_fbgemm():
            torch.ao.quantization.quantize_dynamic(model, layers, inplace=True)


@functools.cache
def load_whisper(name):
    use_8_bit_products((whisper := Whisper(name))._model)
    return whisper


def transcribe(pcm, sample_rate=48000):
    return load_whisper(WHISPER).transcribe(from_s16le(pcm), sample_rate, "en")


def word_error_rate(said, heard):
    errors, words = count_errors(" ".join(said), " ".join(heard))
    return errors / words
