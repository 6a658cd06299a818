"""Mono 16-bit WAV files."""

import wave
from pathlib import Path

from voxwire.audio.pcm import BYTES_PER_SAMPLE


def write_wav(file: Path, pcm: bytes, sample_rate: int) -> None:
    with file.open("wb") as raw, wave.open(raw, "wb") as wav:
        wav.setparams((1, BYTES_PER_SAMPLE, sample_rate, len(pcm) // BYTES_PER_SAMPLE, "NONE", ""))
        wav.writeframes(pcm)
