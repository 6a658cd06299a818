"""Whisper, as the judge of what was said."""

import functools

from voxwire.audio.pcm import from_s16le
from voxwire.recognition.errors import count_errors
from voxwire.recognition.whisper import Whisper

WHISPER = "openai/whisper-base"
load_whisper = functools.cache(Whisper)


def transcribe(pcm, sample_rate=48000):
    return load_whisper(WHISPER).transcribe(from_s16le(pcm), sample_rate, "en")


def word_error_rate(said, heard):
    errors, words = count_errors(" ".join(said), " ".join(heard))
    return errors / words
