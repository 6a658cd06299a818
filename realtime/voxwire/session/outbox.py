"""An utterance's audio, from the model's patches to the frames that the client gets."""

from voxwire.audio.convert import Resampler
from voxwire.audio.pcm import BYTES_PER_SAMPLE, FRAME_MS, Samples, duration_s, first_sound_s, to_s16le

_FIRST_PACKET_MS = 80


class Outbox:
    """The engine pauses a stream whose outbox holds `outbox_limit_s`."""

    def __init__(self, model_rate: int, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._resampler = Resampler(model_rate, sample_rate)
        self._frame_bytes = sample_rate * FRAME_MS // 1000 * BYTES_PER_SAMPLE
        self._pcm = bytearray()
        self._taken_bytes = 0
        self._is_sealed = False
        self.made_s = 0.0
        self.first_sound_s: float | None = None

    @property
    def taken_s(self) -> float:
        return duration_s(self._taken_bytes, self.sample_rate)

    @property
    def held_s(self) -> float:
        return duration_s(len(self._pcm), self.sample_rate)

    @property
    def has_packet(self) -> bool:
        frames = 1 if self._taken_bytes else _FIRST_PACKET_MS // FRAME_MS
        return len(self._pcm) >= (1 if self._is_sealed else frames * self._frame_bytes)

    def add(self, samples: Samples) -> None:
        self._store(self._resampler.push(samples))

    def seal(self) -> None:
        """No more will come, so the last frame may be short."""
        self._store(self._resampler.flush())
        self._is_sealed = True

    def discard(self) -> None:
        self._pcm.clear()

    def take(self, max_ms: int) -> bytes:
        size = min(len(self._pcm), max_ms // FRAME_MS * self._frame_bytes)
        if not self._is_sealed:
            size -= size % self._frame_bytes
        packet = bytes(self._pcm[:size])
        del self._pcm[:size]
        self._taken_bytes += size
        return packet

    def _store(self, samples: Samples) -> None:
        pcm = to_s16le(samples)
        if self.first_sound_s is None and (offset_s := first_sound_s(pcm, self.sample_rate)) is not None:
            self.first_sound_s = self.made_s + offset_s
        self.made_s += duration_s(len(pcm), self.sample_rate)
        self._pcm += pcm
