"""Times one utterance as a client sees it."""

import time
from dataclasses import dataclass, field
from typing import Any

from voxwire.audio.pcm import duration_s, first_sound_s
from voxwire.audio.playback import PREBUFFER_S, PlaybackClock
from voxwire.client import Client, SpeechError

FIRST_PACKET_S = 0.08  # less is not yet a first packet


@dataclass
class Measurement:
    text: str
    sent_at_s: float = field(default_factory=time.monotonic)
    first_packet_s: float | None = None
    first_sound_s: float | None = None
    total_s: float = 0.0  # until the last packet
    audio_s: float = 0.0
    first_audio_s: float = 0.0  # in the first packet
    underruns: int = 0
    rtf: float | None = None  # only the server knows it
    error: str | None = None
    detail: str | None = None  # of the error
    listener: PlaybackClock = field(default_factory=lambda: PlaybackClock(PREBUFFER_S))

    def hear(self, pcm: bytes, sample_rate: int, now_s: float) -> None:
        self.total_s = now_s - self.sent_at_s
        if self.first_packet_s is None:
            self.first_packet_s, self.first_audio_s = self.total_s, duration_s(len(pcm), sample_rate)
        elif self.listener.is_dry(now_s):
            self.underruns += 1
        if self.first_sound_s is None and (offset_s := first_sound_s(pcm, sample_rate)) is not None:
            self.first_sound_s = self.first_packet_s + self.audio_s + offset_s
        packet_s = duration_s(len(pcm), sample_rate)
        self.listener.add(packet_s, now_s)
        self.audio_s += packet_s

    def has(self, audio_s: float | None) -> bool:
        return audio_s is not None and self.audio_s >= audio_s - 1e-6

    def fail(self, error: SpeechError) -> None:
        self.error, self.detail = error.code, str(error)


async def measure(client: Client, text: str, max_audio_s: float | None = None, **options: Any) -> Measurement:
    """With `max_audio_s`, the utterance is cancelled once it has given that much."""
    measurement = Measurement(text)
    try:
        utterance = await client.speak(text, **options)
        async for pcm in utterance:
            measurement.hear(pcm, utterance.sample_rate, time.monotonic())
            if measurement.has(max_audio_s):
                await utterance.cancel()
    except SpeechError as error:
        measurement.fail(error)
    else:
        measurement.rtf = ((utterance.done or {}).get("timing") or {}).get("rtf")
    return measurement
