"""How far each source's words and visemes are from a truth that it is not shown.

    python -m voxwire.tools.measure.marks FOLDER ...

A folder holds recordings as NAME.wav, each with a NAME.json of its `text`, its `word_starts`, and its `visemes` as
[viseme, start, end], in seconds. It may list the numbers of `disputed` words, whose labels are in doubt. Each source
hears the recordings as VoxCPM2 would give them: 160 ms at a time, at 48 kHz.
"""

import argparse
import json
from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.audio.resampler import resample
from voxwire.audio.wav import AudioReader
from voxwire.backends.base import Backend, Options, Voice
from voxwire.engine.joins import Onset
from voxwire.marks.alignment import aligned_source
from voxwire.marks.estimate import ESTIMATE
from voxwire.marks.follow import followed_source
from voxwire.marks.source import MarkSource, Pace, look_ahead_s
from voxwire.marks.timing import TimedViseme, Timing
from voxwire.text.segments import Segment
from voxwire.tools.bench.peers import patches_alone
from voxwire.tools.evaluation.lip_sync import HEADER, LipSyncScore, TrueMarks

RATE, PATCH_SAMPLES = 48000, 7680
USUAL_RTF = 0.3


class LabelledSpeech(NamedTuple):
    text: str
    samples: Samples  # at `RATE`
    truth: TrueMarks


def read_folder(folder: Path) -> tuple[list[LabelledSpeech], list[bool]]:
    """Return the recordings, and whether the label of each of their words is undisputed."""
    speech, is_undisputed = [], []
    for path in sorted(folder.glob("*.json")):
        labels, reader = json.loads(path.read_bytes()), AudioReader()
        samples = reader.push(path.with_suffix(".wav").read_bytes())
        truth = TrueMarks.of(labels["word_starts"], [TimedViseme(*v) for v in labels["visemes"]])
        speech.append(LabelledSpeech(labels["text"], resample(samples, reader.sample_rate, RATE), truth))
        is_undisputed += [word not in labels.get("disputed", ()) for word in range(len(labels["word_starts"]))]
    return speech, is_undisputed


def self_labelled(backend: Backend[Any, Any], text: str, voice: str = "default") -> LabelledSpeech:
    """Have a model that gives its own marks say one segment, and take those marks as the truth."""
    stream = backend.open(Segment(text), backend.prepare_voice(Voice(voice)), Options(seed=0), lead_s=9.0)
    onset = Onset(rate := backend.capabilities.sample_rate)
    patches = [onset.trim(patch) for patch in patches_alone(backend, stream)]
    timings = [patch.timing for patch in patches if patch.timing]
    starts_s = [word.start_s for timing in timings for word in timing.words]
    truth = TrueMarks.of(starts_s, [viseme for timing in timings for viseme in timing.visemes])
    return LabelledSpeech(text, resample(np.concatenate([patch.samples for patch in patches]), rate, RATE), truth)


def replay(source: MarkSource, text: str, samples: Samples, model_rtf: float) -> Timing:
    """Return the marks of one segment that opens an utterance. At a `model_rtf` of 1, the listener gains no lead."""
    tracker, marks = source.track(Segment(text), RATE, Pace()), Timing()
    for start in range(0, samples.size, PATCH_SAMPLES):
        tracker.hear_all([tracker], [samples[start : start + PATCH_SAMPLES]])
        tracker.has_ended = start + PATCH_SAMPLES >= samples.size
        tracker.look_ahead_s = look_ahead_s((PATCH_SAMPLES + start * (1 - model_rtf)) / RATE)
        while tracker.prepare():
            timing = tracker.advance()
            marks.words += timing.words
            marks.visemes += timing.visemes
            if not tracker.worker:
                break
    return marks


def score_source(source: MarkSource, speech: Iterable[LabelledSpeech], model_rtf: float = USUAL_RTF) -> LipSyncScore:
    score = LipSyncScore()
    for text, samples, truth in speech:
        marks = replay(source, text, samples, model_rtf)
        score.add(truth, [word.start_s for word in marks.words], marks.visemes)
    return score


def main() -> None:
    parser = argparse.ArgumentParser("python -m voxwire.tools.measure.marks", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--aligner", metavar="DIR_OR_HUB_ID", help="also score the source `aligned`, with this model")
    arguments = parser.parse_args()
    followed = followed_source()
    runs = [("followed", followed, USUAL_RTF), ("followed, no lead", followed, 1.0), ("estimate", ESTIMATE, 1.0)]
    if arguments.aligner:
        from voxwire.recognition.ctc import CtcRecognizer

        runs.append(("aligned", aligned_source(CtcRecognizer(arguments.aligner)), 1.0))
    for folder in arguments.folders:
        (speech, is_undisputed), rows = read_folder(folder), []
        for name, source, rtf in runs:
            rows.append((score := score_source(source, speech, rtf)).row(name))
            if not all(is_undisputed):
                rows.append(LipSyncScore(list(compress(score.word_errors_ms, is_undisputed))).row("  undisputed")[:5])
        for name, *cells in ([folder.name, *HEADER[1:]], *rows):
            print(f"{name:18}", *(f"{cell:>13}" for cell in cells))


if __name__ == "__main__":
    main()
