"""Has a source speak before anyone calls, to warm it up and to measure it."""

import contextlib
from typing import NamedTuple

from voxwire.backends.base import Options, Voice
from voxwire.backends.relay.source import Order, Source, VoiceT
from voxwire.base.errors import RequestError

TRIAL_TEXT = "This sentence shows how quickly the model speaks."
_ENOUGH_AUDIO_S, _ENOUGH_TIME_S = 4.0, 5.0


class Trial(NamedTuple):
    rtf: float
    sample_rate: int
    took_s: float


async def trial(source: Source[VoiceT], voice: Voice) -> Trial:
    """The better of two, since the first may compile. A slow model is not heard to the end."""
    order = Order(TRIAL_TEXT, source.prepare_voice(voice), Options(seed=0, needs_seed=False))
    return min([await _once(source, order) for _ in range(2)])


async def _once(source: Source[VoiceT], order: Order[VoiceT]) -> Trial:
    audio_s, took_s, sample_rate = 0.0, 0.0, 0
    async with contextlib.aclosing(source.speak(order)) as chunks:
        async for chunk in chunks:
            sample_rate = chunk.sample_rate
            audio_s, took_s = audio_s + chunk.samples.size / sample_rate, took_s + chunk.took_s
            if audio_s >= _ENOUGH_AUDIO_S or took_s >= _ENOUGH_TIME_S:
                break
    if not audio_s:
        raise RequestError("internal", "the model gave no audio")
    return Trial(took_s / audio_s, sample_rate, took_s)
