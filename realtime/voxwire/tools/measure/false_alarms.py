"""How often sounds that are not speech interrupt the server, and whether speech still does.

    python -m voxwire.tools.measure.false_alarms SPEECH_FOLDER SOUND_FOLDER ...

The server's own listening runs with its default options and its real detector, but not in real time, and with a
stand-in for a session that always has something to say. Before each sound the user says a phrase, because the detector
is then at its readiest to hear a voice.
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

import numpy as np

from voxwire.audio.pcm import FRAME_MS, Samples, frame_samples, to_s16le
from voxwire.base.clock import Cancellable, Clock
from voxwire.base.throttle import Allowance, Throttle
from voxwire.session.commands import Listen
from voxwire.session.events import Event, Refused
from voxwire.session.hearing import Hearing
from voxwire.session.voice_worker import VoiceWorker
from voxwire.tools.bench.figures import percentile
from voxwire.tools.measure.sounds import phrases, recordings
from voxwire.tools.measure.talker import RATE, ROOM_LEVEL

_PHRASE_S, _MAX_SOUND_S = 2, 45
_GAP = np.zeros(RATE * 3 // 2, np.float32)


class _MicrophoneClock(Clock):
    """Moves with the audio. A timer with a delay never runs, since only a microphone that stalls needs one."""

    def __init__(self) -> None:
        self.time_s = 0.0

    def now_s(self) -> float:
        return self.time_s

    def call_later(self, delay_s: float, action: Callable[..., object], *arguments: object) -> Cancellable:
        if not delay_s:
            action(*arguments)
        return Future[None]()

    def call_soon(self, action: Callable[..., object], *arguments: object) -> None:
        action(*arguments)


class _SameThread(Executor):
    def submit(self, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        (future := Future[Any]()).set_result(work(*arguments, **named))
        return future


class EndlessSpeaker:
    """Stands in for a session, and notes when its speech is paused and cancelled."""

    has_speech = True

    def __init__(self) -> None:
        self._clock, self._room = _MicrophoneClock(), np.random.default_rng(0)
        worker, intake = VoiceWorker(self._clock, _SameThread()), Allowance(Throttle(lambda: False))
        self._hearing = Hearing(self, worker, self._clock, intake, is_call=False)
        self._hearing.listen(Listen(sample_rate=RATE))
        self.pauses, self.cancels_s = 0, list[float]()

    def hear(self, sound: Samples) -> None:
        """Hear a sound and then a gap, in a quiet room. The counts begin again, and times run from its start."""
        self.pauses, self.cancels_s, started_s = 0, [], self._clock.time_s
        samples, size = np.concatenate([sound, _GAP]), frame_samples(RATE)
        samples += ROOM_LEVEL * self._room.standard_normal(samples.size, np.float32)
        for frame in samples[: samples.size // size * size].reshape(-1, size):
            self._clock.time_s += FRAME_MS / 1000
            self._hearing.hear(to_s16le(frame))
        self.cancels_s = [at_s - started_s for at_s in self.cancels_s]

    def announce(self, event: Event) -> None:
        if isinstance(event, Refused):
            raise event.error

    def pause_speech(self) -> None:
        self.pauses += 1

    def resume_speech(self) -> None:
        pass

    def cancel_speech(self) -> None:
        self.cancels_s.append(self._clock.time_s)


def report(speech: Path, folders: list[Path]) -> Iterator[str]:
    speaker, said, delays_s = EndlessSpeaker(), itertools.cycle(phrases(speech, _PHRASE_S)), []
    for folder in folders:
        sounds, pauses, cancels = recordings(folder, _MAX_SOUND_S), 0, 0
        for sound in sounds:
            speaker.hear(next(said))
            delays_s.append(min(speaker.cancels_s, default=math.inf))
            speaker.hear(sound)
            pauses, cancels = pauses + speaker.pauses, cancels + len(speaker.cancels_s)
        length_s = sum(sound.size for sound in sounds) / RATE
        yield f"{folder.name}: {len(sounds)} recordings, {length_s:.0f} s: {pauses} pauses, {cancels} cancels"
    p50_ms, p95_ms = (1000 * percentile(delays_s, share) for share in (50, 95))
    cancelling = sum(map(math.isfinite, delays_s))
    yield f"{speech.name}: {cancelling} of {len(delays_s)} phrases cancel, p50 / p95 {p50_ms:.0f} / {p95_ms:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech", type=Path, help="a folder of recordings of people talking")
    parser.add_argument("sounds", type=Path, nargs="+", help="a folder for each kind of sound, such as coughs")
    arguments = parser.parse_args()
    for line in report(arguments.speech, arguments.sounds):
        print(line, flush=True)


if __name__ == "__main__":
    main()
