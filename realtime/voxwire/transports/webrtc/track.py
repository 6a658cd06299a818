"""Sends a call's audio as an Opus track."""

import logging
from collections.abc import Callable, Iterator

from voxwire.audio.codecs import PacketEncoder
from voxwire.audio.pcm import BYTES_PER_SAMPLE, frame_samples
from voxwire.transports.webrtc.pacer import CallPacer
from voxwire.transports.webrtc.rtp import RtpWriter

_log = logging.getLogger(__name__)

SAMPLE_RATE = 48000
_FRAME_SAMPLES = frame_samples(SAMPLE_RATE)
_SILENCE = bytes(_FRAME_SAMPLES * BYTES_PER_SAMPLE)
_LEAD_IN_FRAMES = 3  # the peer may finish its handshake a moment after we do
_SETTLING_FRAMES = 10  # after this much silence, every packet is the same
# Only Opus's speech mode has FEC. At this bit rate, libopus takes that mode only if it expects over 5% loss.
# Above complexity 1, the mode costs twice the CPU time.
_FEC_OPTIONS = {"fec": "1", "packet_loss": "10", "compression_level": "1"}


class SpeechTrack:
    """Sends a packet every 20 ms from `start` to `stop`, with silence in the gaps."""

    def __init__(self, next_frame: Callable[[], bytes], pacer: CallPacer, on_failure: Callable[[], None]) -> None:
        """`next_frame` is asked at the last moment, so nothing queues here. It may give less than a frame, or none."""
        self._next_frame, self._pacer, self._on_failure = next_frame, pacer, on_failure
        self._is_stopped = False
        self._frames = self._silent_frames = 0
        self._payload = b""
        self.listen: Callable[[], None] | None = None  # If set before `start`, it is called ahead of each frame.

    def start(self, writer: RtpWriter, with_fec: bool) -> None:
        """With FEC, each packet of speech also holds a coarser copy of the frame before it."""
        if not self._is_stopped:
            self._writer = writer
            self._encoder = PacketEncoder("opus", SAMPLE_RATE, _FEC_OPTIONS if with_fec else None)
            self._pacer.add(self._send_frame, self.listen)

    def stop(self) -> None:
        self._is_stopped = True
        self._pacer.discard(self._send_frame)

    def _send_frame(self, number: int) -> Iterator[None]:
        try:
            pcm = self._next_frame() if self._frames >= _LEAD_IN_FRAMES else b""
            self._frames += 1
            self._silent_frames = 0 if pcm else self._silent_frames + 1
            yield
            if self._silent_frames <= _SETTLING_FRAMES:
                self._payload = self._encoder.encode(pcm or _SILENCE)
            yield
            self._writer.write(self._payload, number * _FRAME_SAMPLES)
        except Exception:  # Other calls are waiting for the same beat.
            _log.exception("sending a call's audio failed")
            self.stop()
            self._on_failure()
