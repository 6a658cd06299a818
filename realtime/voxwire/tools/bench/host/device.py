"""The real server, around a simulated device that only waits and returns recorded speech."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxwire.audio.pcm import NO_SAMPLES, Samples
from voxwire.backends.base import Backend, Capabilities, Kind, Options, Patch, Voice, Work
from voxwire.text.segments import Segment
from voxwire.tools.bench.figures import PATCH_S
from voxwire.tools.bench.host.speech import SAMPLE_RATE
from voxwire.tools.bench.host.steps import MAX_BATCH, PATCH_SAMPLES, step_s

_SLOTS = 1024
_PREFILL, _PATCH = Work(Kind("prefill", MAX_BATCH), 1), Work(Kind("patch", MAX_BATCH), 1, PATCH_S)
# A model that invents its speakers says each sentence at a loudness of its own, which the server must level.
_GAINS = 0.3, 0.45, 0.7


@dataclass(eq=False, slots=True)
class _RecordedStream:
    samples: Samples  # those that are still to come
    next_work: Work = _PREFILL


class WaitingDevice(Backend[None, _RecordedStream]):
    """Like VoxCPM2, it takes a step to read each sentence, gives no word times, and needs its voices anchored."""

    capabilities = Capabilities(
        "simulated",
        "a device that only waits",
        SAMPLE_RATE,
        _SLOTS,
        voices=("default",),
        options=frozenset({"instructions"}),
        can_clone=True,
        invents_speakers=True,
        weights="simulated",
        device="simulated",
    )

    def __init__(self, recordings: dict[str, Samples]) -> None:
        self._recordings = {
            text: [np.float32(gain) * np.pad(samples, (0, -samples.size % PATCH_SAMPLES)) for gain in _GAINS]
            for text, samples in recordings.items()
        }

    def steady_work(self, options: Options) -> Work:
        return _PATCH

    def prepare_voice(self, voice: Voice) -> None:
        return None

    def open(self, segment: Segment, voice: None, options: Options, lead_s: float = 0.0) -> _RecordedStream:
        """A text that was not recorded gets the recording that is nearest to it in length."""
        text = segment.text
        if text not in self._recordings:
            text = min(self._recordings, key=lambda recorded: abs(len(recorded) - len(segment.text)))
        return _RecordedStream(self._recordings[text][(options.seed + segment.index) % len(_GAINS)])

    def step(self, streams: Sequence[_RecordedStream]) -> list[Patch]:
        return self.launch(streams)()

    def launch(self, streams: Sequence[_RecordedStream]) -> Callable[[], list[Patch]]:
        done_at_s = time.monotonic() + step_s(len(streams))

        def finish() -> list[Patch]:
            time.sleep(max(0.0, done_at_s - time.monotonic()))
            return [_next_patch(stream) for stream in streams]

        return finish

    def close(self, stream: _RecordedStream) -> None:
        return None


def _next_patch(stream: _RecordedStream) -> Patch:
    if stream.next_work is _PREFILL:
        stream.next_work = _PATCH
        return Patch(NO_SAMPLES)
    samples, stream.samples = stream.samples[:PATCH_SAMPLES], stream.samples[PATCH_SAMPLES:]
    return Patch(samples, last=not stream.samples.size)


def _serve(recordings: Path) -> None:
    from voxwire.config import Config
    from voxwire.monitoring.logs import configure_logs
    from voxwire.server.app import Application
    from voxwire.server.process import Server

    config = Config(port=0, data_dir=str(recordings.parent / "data"))
    configure_logs(config.log)
    Server(config, Application(config, lambda _: WaitingDevice(dict(np.load(recordings))))).run()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
