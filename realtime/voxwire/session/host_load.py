"""Learns what listeners cost the host, so that admission can refuse those whom the interpreter could not serve.

A model on a GPU can make audio faster than one Python process can convert it, mark it and send it. Each utterance gets
a usual cost for the options that it asks for. A measured factor then scales those costs to what this machine spends.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NoReturn

from voxwire.audio.streams import is_compressed
from voxwire.marks.poses import RIGS
from voxwire.session.commands import Speak

# Seconds of CPU time for each second of audio, on a busy server. Only their proportions need be right.
_AUDIO_RTF, _MARKS_RTF, _TEMPO_RTF = 0.0008, 0.0012, 0.005
# These come after the change of speed.
_RESAMPLING_RTF, _COMPRESSING_RTF, _FACE_RTF = 0.0008, 0.007, 0.0003
_WEIGHT_S = 1e-7  # for each weight of each of a face's frames

_FIRST_FACTOR = 2.0  # A crowd may arrive before anything is known of the machine.
# A few listeners cost more each than many do, and would be blamed for the loop's other work. So the factor is learnt
# only while their usual costs come to this share of a core, and stays low enough for admission to let that many in.
_MIN_TELLING_SHARE, _MAX_FACTOR = 0.08, 8.0
_MEASURE_S = 0.25
_RISING_S, _FALLING_S = 1.0, 3.0  # the factor's memory, in CPU time. To admit too many is worse than too few.


def usual_host_rtf(speak: Speak, model_rate: int) -> float:
    """Return the host's usual CPU time for each second of an utterance's output."""
    output_rtf = _RESAMPLING_RTF * (speak.sample_rate != model_rate) + _COMPRESSING_RTF * is_compressed(speak.format)
    if speak.face:
        output_rtf += _FACE_RTF + _WEIGHT_S * speak.face.fps * len(RIGS[speak.face.format].names)
    return (_AUDIO_RTF + _MARKS_RTF * speak.marks + _TEMPO_RTF * (speak.speed != 1)) * speak.speed + output_rtf


class HostLoad:
    """Compares the CPU time that the host spends with the usual cost of the audio that it has sent."""

    def __init__(self) -> None:
        self.factor = _FIRST_FACTOR
        self._usual_s = 0.0  # since the last `record`

    def count(self, usual_rtf: float, audio_s: float) -> None:
        self._usual_s += usual_rtf * audio_s

    def record(self, spent_s: float, elapsed_s: float) -> bool:
        """Learn from the CPU time that was spent since the last call, and return whether there was enough to tell."""
        usual_s, self._usual_s = self._usual_s, 0.0
        if usual_s < _MIN_TELLING_SHARE * elapsed_s:
            return False
        change = min(spent_s / usual_s, _MAX_FACTOR) - self.factor
        self.factor -= change * math.expm1(-spent_s / (_RISING_S if change > 0 else _FALLING_S))
        return True

    async def follow(self, worker_cpu_s: Callable[[], float], on_change: Callable[[float], None]) -> NoReturn:
        """Keep measuring the event loop's thread and the marks' worker, which take turns with one interpreter."""
        on_change(self.factor)
        while True:
            started_s, cpu_s = time.monotonic(), time.thread_time() + worker_cpu_s()
            await asyncio.sleep(_MEASURE_S)
            if self.record(time.thread_time() + worker_cpu_s() - cpu_s, time.monotonic() - started_s):
                on_change(self.factor)
