"""Reads recordings, for a benchmark to play into a microphone or to score."""

import math
from pathlib import Path

import av
import numpy as np

from voxwire.audio.filters import samples_of
from voxwire.audio.pcm import Samples
from voxwire.tools.measure.talker import RATE

_STEP = RATE // 100
_LOUD_DB, _ONSET_DB = -15, -30  # against a recording's loudest step
_LOWEST_BIN = 3  # 300 Hz; hum lies below
_SEARCH_S = 4


def recordings(folder: Path, max_s: float) -> list[Samples]:
    """Return the start of each file, in the order of their names."""
    if not (paths := sorted(path for path in folder.glob("*") if path.is_file())):
        raise SystemExit(f"there are no recordings in {folder}")
    length = round(max_s * RATE)
    return [read_recording(path, RATE, length)[:length] for path in paths]


def phrases(folder: Path, length_s: float) -> list[Samples]:
    """Return each recording of speech from its onset, which is the start of the rise to its first loud 10 ms.

    That leaves out a breath or a click before the first word, and owes nothing to the voice detector.
    """
    cut = []
    for samples in recordings(folder, _SEARCH_S):
        spectra = np.fft.rfft(samples[: samples.size // _STEP * _STEP].reshape(-1, _STEP) * np.hanning(_STEP))
        levels_db = 10 * np.log10(np.square(np.abs(spectra[:, _LOWEST_BIN:])).sum(axis=1) + 1e-12)
        levels_db -= levels_db.max()
        onset = int(np.argmax(levels_db >= _LOUD_DB))
        while onset and levels_db[onset - 1] >= _ONSET_DB:
            onset -= 1
        cut.append(samples[onset * _STEP :][: round(length_s * RATE)])
    return cut


def read_recording(path: Path, sample_rate: int, enough_samples: float = math.inf) -> Samples:
    """Decode a file to mono, and stop once there is enough."""
    to_mono, frames, count = av.AudioResampler("flt", "mono", sample_rate), list[av.AudioFrame](), 0
    try:
        with av.open(str(path)) as container:
            for frame in container.decode(audio=0):
                frames += (converted := to_mono.resample(frame))
                if (count := count + sum(each.samples for each in converted)) >= enough_samples:
                    break
    except (av.FFmpegError, IndexError) as error:
        raise SystemExit(f"{path} is not a recording: {error}") from error
    return samples_of(frames)
