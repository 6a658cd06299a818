"""Turns the model's patches into the packets that a client gets."""

import math
from collections.abc import Sequence

from voxwire.audio.codecs import converted
from voxwire.audio.filters import Tempo
from voxwire.audio.pcm import (
    BYTES_PER_SAMPLE,
    FRAME_MS,
    Samples,
    all_to_s16le,
    duration_s,
    faded_in,
    faded_out,
    first_sound_s,
    frame_samples,
    levels,
    to_s16le,
)
from voxwire.audio.resampler import Resampler
from voxwire.audio.streams import StreamFormat, codec_of
from voxwire.session.events import Levels

_FIRST_PACKET_MS = 80
MAX_RESAMPLER_HOLD_MS = 4  # what two resamplers in a row may keep back
_MAX_LEVELS = 1000  # in one event
MAX_REWIND_S = 1.0


class Outbox:
    """Holds one utterance's audio, at the client's speed and sample rate, until the transport takes it.

    It keeps 16-bit samples, and converts each packet as it leaves. The engine pauses a stream whose outbox holds
    `outbox_limit_s`, which bounds it. `session/compressed.py` has the outbox for Opus and MP3.
    """

    delay_s = 0.0  # the silence that the client's decoder plays before the speech
    held_back_s = 0.0  # the most that the codec keeps until more audio comes

    def __init__(self, model_rate: int, sample_rate: int, speed: float, format_: StreamFormat = "s16le") -> None:
        self.sample_rate, self._codec = sample_rate, codec_of(format_)
        self._tempo = Tempo(speed, model_rate) if speed != 1 else None
        self._resampler = Resampler(model_rate, sample_rate)
        self._frame_bytes = frame_samples(sample_rate) * BYTES_PER_SAMPLE
        self._pcm = bytearray()
        self._taken_bytes = self._metered_bytes = 0
        self._is_sealed = False
        self.made_s = self.taken_s = 0.0
        self.first_sound_s: float | None = None
        self.released_s = math.inf  # audio past this waits for its marks
        self.can_rewind = False
        self._recent = bytearray()  # if it can rewind, the last `MAX_REWIND_S` that was taken

    @property
    def held_s(self) -> float:
        return duration_s(len(self._pcm), self.sample_rate)

    @property
    def has_first_packet(self) -> bool:
        """Whether enough has been made for a first packet, even if it is waiting for its marks."""
        return self.made_s >= _FIRST_PACKET_MS / 1000 or (self._is_sealed and self.made_s > 0)

    @property
    def has_packet(self) -> bool:
        return bool(self._pcm) and self.has_first_packet and self._ready_bytes() > 0

    @property
    def is_waiting_for_marks(self) -> bool:
        return self.released_s < self.made_s and not self.has_packet

    @property
    def is_drained(self) -> bool:
        return self._is_sealed and not self._pcm

    @staticmethod
    def add_all(outboxes: Sequence["Outbox"], patches: Sequence[Samples]) -> None:
        """Add one patch to each of several outboxes, in one pass over them all."""
        resampled = [
            outbox._resampler.push(outbox._tempo.push(samples) if outbox._tempo else samples)
            for outbox, samples in zip(outboxes, patches, strict=True)
        ]
        for outbox, pcm in zip(outboxes, all_to_s16le(resampled), strict=True):
            outbox._store(pcm)
            if not (outbox.has_first_packet or outbox._tempo):
                outbox._complete_first_packet()

    def silence_needed_s(self) -> float:
        """Return how much silence must follow, for the codec to give up the last sound that it holds."""
        return 0.0

    def seal(self) -> None:
        """Note that no more audio will come, so that the last frame may be short."""
        if self._tempo:
            self._store(to_s16le(self._resampler.push(self._tempo.flush())))
        self._store(to_s16le(self._resampler.flush()))
        self._resampler.close()
        self._tempo, self._is_sealed = None, True

    def discard(self) -> None:
        self._pcm.clear()
        self._recent.clear()

    def rewind(self, to_s: float) -> None:
        """Put back the audio that was taken from that time on, in whole frames, as far as it has been kept."""
        to_bytes = round(to_s * 1000) // FRAME_MS * self._frame_bytes
        if (size := min(self._taken_bytes - to_bytes, len(self._recent))) > 0:
            self._pcm[:0] = self._recent[-size:]
            del self._recent[-size:]
            self._taken_bytes -= size
            self.taken_s = duration_s(self._taken_bytes, self.sample_rate)
        start = bytes(self._pcm[: self._frame_bytes // 8 * 2])  # Words run together, so a sudden start would click.
        self._pcm[: len(start)] = faded_in(start)

    def fade(self) -> bytes:
        """Return the next half frame, faded out, so that an interruption does not click."""
        return faded_out(bytes(self._pcm[: self._frame_bytes // 4 * 2])) if self._pcm else b""

    def take(self, max_ms: int) -> bytes:
        size = min(self._ready_bytes(), max_ms // FRAME_MS * self._frame_bytes)
        packet = bytes(self._pcm[:size])
        if self.can_rewind:
            self._recent += packet
            del self._recent[: -round(1000 * MAX_REWIND_S / FRAME_MS) * self._frame_bytes]
        self._drop(size)
        return converted(packet, self._codec)

    def take_levels(self) -> Levels:
        """Measure the audio that is ready and has not been measured. Call it before each `take`."""
        start, frame = self._metered_bytes - self._taken_bytes, self._frame_bytes
        pcm = bytes(self._pcm[start : min(self._ready_bytes(), start + _MAX_LEVELS * frame)])
        start_ms = self._metered_bytes // frame * FRAME_MS
        self._metered_bytes += len(pcm)
        return Levels(start_ms, levels(pcm, self.sample_rate) if pcm else [])

    def _drop(self, size: int) -> None:
        del self._pcm[:size]
        self._taken_bytes += size
        self.taken_s = duration_s(self._taken_bytes, self.sample_rate)

    def _complete_first_packet(self) -> None:
        """Put a moment of silence before a first packet that lacks only what resampling keeps back.

        Another server's first packet often holds exactly 80 ms, and would otherwise wait for its second.
        """
        lacking_bytes = _FIRST_PACKET_MS // FRAME_MS * self._frame_bytes - len(self._pcm)
        if (lacking_s := duration_s(lacking_bytes, self.sample_rate)) <= MAX_RESAMPLER_HOLD_MS / 1000:
            self._pcm[:0] = bytes(lacking_bytes)
            self.made_s = _FIRST_PACKET_MS / 1000
            if self.first_sound_s is not None:
                self.first_sound_s += lacking_s

    def _ready_bytes(self) -> int:
        size = len(self._pcm)
        if self.released_s < self.made_s:
            released_bytes = round(self.released_s * self.sample_rate) * BYTES_PER_SAMPLE
            size = min(size, max(0, released_bytes - self._taken_bytes))
        elif self._is_sealed:
            return size
        return max(0, size - (self._taken_bytes + size) % self._frame_bytes)

    def _store(self, pcm: bytes | memoryview) -> None:
        if self.first_sound_s is None and (offset_s := first_sound_s(pcm, self.sample_rate)) is not None:
            self.first_sound_s = self.made_s + offset_s
        self.made_s += duration_s(len(pcm), self.sample_rate)
        self._pcm += pcm
