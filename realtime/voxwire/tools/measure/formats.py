"""Measures what each audio format costs the event loop, and how long it keeps a first packet waiting.

python -m voxwire.tools.measure.formats
"""

import time
from statistics import median

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.base.terminal import print_table
from voxwire.session.commands import Speak
from voxwire.session.compressed import outbox_for
from voxwire.session.outbox import Outbox
from voxwire.session.session import MAX_PACKET_MS
from voxwire.tools.bench.figures import PATCH_S
from voxwire.tools.bench.host.speech import SAMPLE_RATE, record_with_piper

_ROUNDS = 5
_FORMATS = [
    {"format": "s16le", "sample_rate": 48000},
    {"format": "f32le", "sample_rate": 48000},
    {"format": "s16le", "sample_rate": 8000},
    {"format": "mulaw", "sample_rate": 8000},
    {"format": "opus", "sample_rate": 48000},
    {"format": "ogg_opus", "sample_rate": 48000},
    {"format": "mp3", "sample_rate": 22050, "bit_rate": 32000},
    {"format": "mp3", "sample_rate": 44100, "bit_rate": 128000},
]


def _send(speak: Speak, speech: Samples) -> tuple[float, float, float]:
    """Return the CPU time to the first packet, and the CPU time and the bytes for each second of speech."""
    started_s, first_s, size = time.thread_time(), 0.0, 0
    outbox = outbox_for(speak, SAMPLE_RATE)
    for patch in (*np.split(speech, range(step := round(PATCH_S * SAMPLE_RATE), speech.size, step)), None):
        outbox.seal() if patch is None else Outbox.add_all([outbox], [patch])
        while outbox.has_packet:
            size += len(outbox.take(MAX_PACKET_MS))
            first_s = first_s or time.thread_time() - started_s
    speech_s = speech.size / SAMPLE_RATE
    return first_s, (time.thread_time() - started_s) / speech_s, size / speech_s


def main() -> None:
    recordings, speaks = record_with_piper(), [Speak.model_validate({"text": "", **asked}) for asked in _FORMATS]
    turns = [[_send(speak, speech) for speak in speaks] for speech in list(recordings.values()) * _ROUNDS]
    rows = []
    for speak, figures in zip(speaks, zip(*turns, strict=True), strict=True):
        first_s, share, size = map(median, zip(*figures, strict=True))
        rows.append(
            [f"{speak.format} {speak.sample_rate}", f"{1000 * first_s:.2f}", f"{share:.3%}", f"{size / 125:.0f}"]
        )
    print_table(["", "CPU ms to first packet", "share of a core", "kbit/s"], rows)


if __name__ == "__main__":
    main()
