"""Sends an utterance as Opus or MP3, without letting the codec's delay spoil its times or keep its last sound."""

from voxwire.audio.filters import held_back_s
from voxwire.audio.pcm import BYTES_PER_SAMPLE, duration_s, first_sound_s
from voxwire.audio.streams import Compressor, StreamFormat, is_compressed
from voxwire.session.commands import Speak
from voxwire.session.outbox import MAX_RESAMPLER_HOLD_MS, Outbox


def outbox_for(speak: Speak, model_rate: int) -> Outbox:
    if is_compressed(speak.format):
        return CompressingOutbox(model_rate, speak.sample_rate, speak.speed, speak.format, speak.bit_rate)
    return Outbox(model_rate, speak.sample_rate, speak.speed, speak.format)


class CompressingOutbox(Outbox):
    """An outbox that holds what the client's decoder will give: the codec's delay as silence, and then the speech.

    So every length and level counts as the listener does. Packets are encoded only as they are taken, which wastes
    nothing on audio that is cancelled.
    """

    def __init__(
        self, model_rate: int, sample_rate: int, speed: float, format_: StreamFormat, bit_rate: int | None
    ) -> None:
        super().__init__(model_rate, sample_rate, speed, format_)
        compressor = Compressor(format_, sample_rate, bit_rate)
        self._compressor: Compressor | None = compressor  # A session remembers its utterances, but not their codecs.
        self._packet_bytes = compressor.packet_samples * BYTES_PER_SAMPLE
        self._delay_bytes = self._fed_bytes = compressor.delay_samples * BYTES_PER_SAMPLE
        # The encoder must have had this much of what follows a packet before it gives that packet.
        self._ahead_bytes = self._delay_bytes + compressor.ahead_samples * BYTES_PER_SAMPLE
        self.delay_s = duration_s(self._delay_bytes, sample_rate)
        self.held_back_s = duration_s(self._ahead_bytes + self._packet_bytes, sample_rate)
        self._push_s = self.held_back_s + held_back_s(speed) + MAX_RESAMPLER_HOLD_MS / 1000

    @property
    def has_packet(self) -> bool:
        return self.has_first_packet and self._ready_packets() > 0

    def silence_needed_s(self) -> float:
        held_bytes = self._ahead_bytes + self._packet_bytes
        is_audible = self._tempo or first_sound_s(bytes(self._pcm[-held_bytes:]), self.sample_rate) is not None
        return self._push_s if is_audible else 0.0

    def seal(self) -> None:
        super().seal()
        self._store(bytes(-len(self._pcm) % self._packet_bytes))
        if not self._pcm:
            self._compressor = None

    def discard(self) -> None:
        super().discard()
        self._compressor = None

    def take(self, max_ms: int) -> bytes:
        assert self._compressor
        most = max_ms * self.sample_rate * BYTES_PER_SAMPLE // 1000 // self._packet_bytes
        count = min(self._ready_packets(), max(most, 1) if self._compressor.can_join else 1)
        size = count * self._packet_bytes
        start, end = self._fed_bytes - self._taken_bytes, size + self._ahead_bytes
        # After the end of the utterance, silence pushes the last packets out.
        pcm, self._fed_bytes = bytes(self._pcm[start:end]).ljust(end - start, b"\0"), self._taken_bytes + end
        self._drop(size)
        packets = self._compressor.take(pcm, count, self.is_drained)
        if self.is_drained:
            self._compressor = None
        return packets

    def _ready_packets(self) -> int:
        size = self._ready_bytes()
        return (size if self._is_sealed else min(size, len(self._pcm) - self._ahead_bytes)) // self._packet_bytes

    def _store(self, pcm: bytes | memoryview) -> None:
        if len(pcm) and not self.made_s:
            super()._store(bytes(self._delay_bytes))
        super()._store(pcm)
