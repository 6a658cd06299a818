"""Receives a call's microphone, and gives its audio on just before each frame that the call sends.

aiortc's own path holds four packets back, waits for up to sixteen after a loss, and decodes on a thread into a queue
with no bound. So this takes the place of its jitter buffer. aiortc still counts the packets, and reports on them.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import av
from aiortc import RTCRtpReceiver
from aiortc.rtp import RtpPacket

from voxwire.audio.pcm import BYTES_PER_SAMPLE
from voxwire.base.throttle import Allowance

MICROPHONE_RATE = 48000  # Opus's clock, whatever the microphone's own rate
_MAX_WAITING_PACKETS = 250  # Past this, the oldest are lost.
_MAX_PACKETS_AT_ONCE = 16
_MAX_EARLY_PACKETS = 2  # They wait for a missing one. With one more, it counts as lost.
_MAX_LATE_PACKETS = 100  # A packet from further back means that the sender has begun to count anew.
_MAX_GAP_SAMPLES = MICROPHONE_RATE  # A longer gap, as from a muted track, is filled with only this much silence.
_SEQUENCES, _TIMESTAMPS = 2**16, 2**32


class MicrophoneReceiver:
    """Puts Opus packets in order, and decodes them to mono s16le with silence for those that are missing."""

    def __init__(self, hear: Callable[[bytes], None], allowance: Allowance) -> None:
        self._hear, self._allowance = hear, allowance
        self._decoder = av.AudioCodecContext.create("libopus", "r")
        self._decoder.sample_rate, self._decoder.layout, self._decoder.format = MICROPHONE_RATE, "mono", "s16"
        self._decoder.thread_count = 1
        self._waiting = deque[RtpPacket](maxlen=_MAX_WAITING_PACKETS)
        self._source: int | None = None
        self._next_sequence = self._next_timestamp = 0
        self._early: dict[int, RtpPacket] = {}  # by sequence number

    def install(self, receiver: RTCRtpReceiver) -> None:
        target: Any = receiver
        assert hasattr(target, "_RTCRtpReceiver__jitter_buffer"), "this aiortc is not one that pyproject.toml allows"
        target._RTCRtpReceiver__jitter_buffer = self

    def add(self, packet: RtpPacket, retransmitted: bool = False) -> tuple[bool, list[object]]:
        """Take a packet, as aiortc's jitter buffer would, and leave aiortc nothing to decode."""
        self._waiting.append(packet)
        return False, []

    def decode_waiting(self) -> None:
        if self._waiting and not self._allowance.wait_s(time.monotonic()):
            with self._allowance.spending():
                for _ in range(min(len(self._waiting), _MAX_PACKETS_AT_ONCE)):
                    self._put_in_order(self._waiting.popleft())

    def _put_in_order(self, packet: RtpPacket) -> None:
        ahead = self._places_ahead(packet.sequence_number)
        if packet.ssrc != self._source or _SEQUENCES // 2 <= ahead < _SEQUENCES - _MAX_LATE_PACKETS:
            self._source, self._early = packet.ssrc, {}
            self._next_sequence, self._next_timestamp = packet.sequence_number, packet.timestamp
        elif ahead >= _SEQUENCES // 2:
            return
        self._early[packet.sequence_number] = packet
        if len(self._early) > _MAX_EARLY_PACKETS:
            self._next_sequence = min(self._early, key=self._places_ahead)
        while due := self._early.pop(self._next_sequence, None):
            self._next_sequence = (self._next_sequence + 1) % _SEQUENCES
            self._decode(due)

    def _places_ahead(self, sequence: int) -> int:
        return (sequence - self._next_sequence) % _SEQUENCES

    def _decode(self, packet: RtpPacket) -> None:
        if not packet.payload:  # It is only padding, and would end the decoder's stream.
            return
        try:
            frames = self._decoder.decode(av.Packet(packet.payload))
        except av.FFmpegError:
            return  # The next packet finds a gap.
        pcm = b"".join(bytes(frame.planes[0])[: frame.samples * BYTES_PER_SAMPLE] for frame in frames)
        if 0 < (gap_samples := (packet.timestamp - self._next_timestamp) % _TIMESTAMPS) < _TIMESTAMPS // 2:
            self._hear(bytes(min(gap_samples, _MAX_GAP_SAMPLES) * BYTES_PER_SAMPLE))
        self._next_timestamp = (packet.timestamp + len(pcm) // BYTES_PER_SAMPLE) % _TIMESTAMPS
        self._hear(pcm)
