"""Wraps Opus packets in Ogg pages, as RFC 7845 describes.

FFmpeg's muxer keeps each page until it has the next, so a pause in the text would hold the last word back.
"""

import secrets
import struct
import zlib
from collections.abc import Sequence

from voxwire.audio.pcm import frame_samples
from voxwire.audio.wav import GENERATED_LABEL

_FIRST_PAGE, _LAST_PAGE = 2, 4
_PACKET_GRANULES = frame_samples(48000)  # Ogg counts Opus at 48 kHz, whatever its rate.
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class OggOpusWriter:
    """Writes one mono stream of 20 ms packets. Its header asks the decoder to skip nothing."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate, self._serial = sample_rate, secrets.randbits(32)
        self._pages = self._granules = 0

    def write(self, packets: Sequence[bytes], is_last: bool) -> bytes:
        """Return a page that holds the packets, which may last a second at most. The headers precede the first."""
        headers = b"" if self._pages else self._headers()
        self._granules += len(packets) * _PACKET_GRANULES
        return headers + self._page(packets, _LAST_PAGE * is_last)

    def _headers(self) -> bytes:
        head = struct.pack("<8sBBHIhB", b"OpusHead", 1, 1, 0, self._sample_rate, 0, 0)
        comment = f"comment={GENERATED_LABEL}".encode()
        tags = struct.pack("<8sI7sII", b"OpusTags", 7, b"voxwire", 1, len(comment)) + comment
        return self._page([head], _FIRST_PAGE) + self._page([tags], 0)

    def _page(self, packets: Sequence[bytes], flags: int) -> bytes:
        lacing = b"".join(b"\xff" * (len(packet) // 255) + bytes([len(packet) % 255]) for packet in packets)
        head = struct.pack("<4sBBqII", b"OggS", 0, flags, self._granules, self._serial, self._pages)
        body = bytes([len(lacing)]) + lacing + b"".join(packets)
        self._pages += 1
        return head + _checksum(head + bytes(4) + body) + body


def _checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and with no inversion at either end."""
    mirrored = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4, "big").translate(_REVERSED_BITS)
