"""Reads folders of recordings, for a benchmark to play into a microphone."""

from pathlib import Path

import av
import numpy as np

from voxwire.audio.filters import samples_of
from voxwire.audio.pcm import Samples
from voxwire.tools.measure.talker import RATE

_STEP = RATE // 100
_ONSET_DB, _ONSET_STEPS = 25, 3
_SEARCH_S = 4


def recordings(folder: Path, max_s: float) -> list[Samples]:
    """Return the start of each file, in the order of their names."""
    if not (paths := sorted(path for path in folder.glob("*") if path.is_file())):
        raise SystemExit(f"there are no recordings in {folder}")
    return [_read(path, round(max_s * RATE)) for path in paths]


def phrases(folder: Path, length_s: float) -> list[Samples]:
    """Return each recording of speech from its onset: the first 30 ms that stay within 25 dB of its loudest 10 ms.

    That leaves out a breath or a click before the first word, and owes nothing to the voice detector.
    """
    cut = []
    for samples in recordings(folder, _SEARCH_S):
        energies = np.square(samples[: samples.size // _STEP * _STEP]).reshape(-1, _STEP).mean(axis=1)
        is_loud = energies >= energies.max() * 10 ** (-_ONSET_DB / 10)
        onset = int(np.lib.stride_tricks.sliding_window_view(is_loud, _ONSET_STEPS).all(axis=1).argmax())
        cut.append(samples[onset * _STEP :][: round(length_s * RATE)])
    return cut


def _read(path: Path, max_samples: int) -> Samples:
    to_mono, frames, count = av.AudioResampler("flt", "mono", RATE), list[av.AudioFrame](), 0
    try:
        with av.open(str(path)) as container:
            for frame in container.decode(audio=0):
                frames += (converted := to_mono.resample(frame))
                if (count := count + sum(each.samples for each in converted)) >= max_samples:
                    break
    except (av.FFmpegError, IndexError) as error:
        raise SystemExit(f"{path} is not a recording: {error}") from error
    return samples_of(frames)[:max_samples]
