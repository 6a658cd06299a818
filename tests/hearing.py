"""Whisper, as the judge of what was said."""

import functools
import re

import jiwer
import torch

from voxwire.audio.pcm import from_s16le
from voxwire.audio.resampler import resample


@functools.cache
def _whisper():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    name = "openai/whisper-base"
    return WhisperProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(name)


def transcribe(pcm, sample_rate=48000):
    """Of up to 30 s."""
    processor, model = _whisper()
    features = processor(resample(from_s16le(pcm), sample_rate, 16000), sampling_rate=16000, return_tensors="pt")
    with torch.inference_mode():
        tokens = model.generate(features.input_features, language="en", task="transcribe")
    return processor.batch_decode(tokens, skip_special_tokens=True)[0]


def word_error_rate(said, heard):
    def plain(texts):
        return " ".join(re.findall(r"[\w']+", " ".join(texts).lower()))

    return jiwer.wer(plain(said), plain(heard))
