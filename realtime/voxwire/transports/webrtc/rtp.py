"""Sends a call's Opus packets as SRTP, without the task and the objects that aiortc spends on each.

aiortc still negotiates the stream and sends its reports. This module reaches into its sender, and pyproject.toml pins
the versions that it is known to fit.
"""

import secrets
import struct
import time
from collections.abc import Callable
from typing import Any

from aiortc import RTCRtpSender
from aiortc.rtcrtpparameters import RTCRtpSendParameters
from aiortc.rtcrtpsender import random_sequence_number
from aiortc.rtp import HeaderExtensionsMap, RtpPacket

from voxwire.transports.webrtc.ice import send_datagram

_START = struct.Struct("!BBHL")  # the part of the header that changes: flags, marker and type, sequence, timestamp
_MARKER = 0x80


class RtpWriter:
    """The outgoing stream of an aiortc sender that has no track."""

    def __init__(self, sender: Any, parameters: RTCRtpSendParameters) -> None:
        self._sender, self._transport = sender, sender.transport
        extensions, codec = HeaderExtensionsMap(), parameters.codecs[0]
        extensions.configure(parameters)
        template = RtpPacket(payload_type=codec.payloadType or 0, ssrc=sender._ssrc)
        template.extensions.mid = parameters.muxId
        header = template.serialize(extensions)
        self._flags, self._type, self._header_end = header[0], header[1] | _MARKER, header[_START.size :]
        self._sequence, self._first_timestamp = random_sequence_number(), secrets.randbits(32)
        self._sender._RTCRtpSender__rtp_clock_rate = codec.clockRate

    def write(self, payload: bytes, first_sample: int) -> None:
        timestamp, sender = (self._first_timestamp + first_sample) % 2**32, self._sender
        packet = _START.pack(self._flags, self._type, self._sequence, timestamp) + self._header_end + payload
        self._type &= ~_MARKER
        self._sequence = (self._sequence + 1) % 2**16
        send_datagram(self._transport.transport, self._transport._tx_srtp.protect(packet))
        sender._RTCRtpSender__rtp_time, sender._RTCRtpSender__rtp_timestamp = time.monotonic(), timestamp
        sender._RTCRtpSender__packet_count += 1
        sender._RTCRtpSender__octet_count += len(payload)


def when_connected(sender: RTCRtpSender, start: Callable[[RtpWriter], None]) -> None:
    """Call `start` once, as soon as packets can be sent."""
    target: Any = sender
    send = sender.send

    async def send_first(parameters: RTCRtpSendParameters) -> None:
        del target.send
        await send(parameters)
        start(RtpWriter(sender, parameters))

    target.send = send_first
