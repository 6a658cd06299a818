"""One request for each of VoxCPM2's modes."""

from dataclasses import dataclass, field

import numpy as np

from voxwire.audio.pcm import from_s16le, to_s16le
from voxwire.backends.base import Options, Recording, Voice


@dataclass(frozen=True)
class Case:
    mode: str
    text: str
    voice: Voice = field(default_factory=Voice)
    options: Options = field(default_factory=lambda: Options(seed=0))


def cases(sample_rate: int) -> list[Case]:
    """The clips' lengths are no multiple of a patch, so that the side on which they are padded matters."""
    reference, prompt = hum(130.0, 1.1, sample_rate), hum(210.0, 0.9, sample_rate)
    return [
        Case("plain", "Sure, I can help. 你好世界"),
        Case("described", "One moment.", options=Options(1, "a calm, low voice", cfg_value=1.5, inference_timesteps=6)),
        Case("reference", "Thanks for calling.", Voice(reference=reference), Options(2)),
        Case("continuation", "Is that right?", Voice(prompt=prompt, prompt_text="Welcome back. "), Options(3)),
        Case("both", "Rain is likely.", Voice("both", reference, prompt, "Welcome back. "), Options(4)),
    ]


def hum(pitch_hz: float, duration_s: float, sample_rate: int) -> Recording:
    """A wavering vowel, exact in 16 bits so that a WAV file holds the same samples."""
    time_s = np.arange(round(duration_s * sample_rate)) / sample_rate
    phase = 2 * np.pi * pitch_hz * (time_s + 0.002 * np.sin(30 * time_s))
    wave = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in range(1, 12)], axis=0)
    samples = (0.2 * wave * np.sin(np.pi * time_s / duration_s)).astype(np.float32)
    return Recording(from_s16le(to_s16le(samples)) * np.float32(32767 / 32768), sample_rate)
