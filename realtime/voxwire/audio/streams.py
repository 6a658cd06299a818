"""Describes the formats in which a session sends audio, and compresses an utterance into those that need it."""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from voxwire.audio.codecs import CODECS, CodecName, PacketEncoder
from voxwire.audio.ogg import OggOpusWriter
from voxwire.audio.pcm import frame_samples

StreamFormat = Literal["s16le", "f32le", "mulaw", "alaw", "opus", "ogg_opus", "mp3"]

MP3_DELAY_SAMPLES = 1105  # 576 in LAME, and 529 in any decoder
_OPUS_DELAY_S = 0.0065
_OPUS_BIT_RATES = range(6000, 256001)
_MPEG1_RATE = 32000  # From this sample rate up, MP3 has longer frames and higher bit rates.
_MPEG1_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)


def codec_of(format_: StreamFormat) -> CodecName:
    return "opus" if format_ == "ogg_opus" else format_


def is_compressed(format_: StreamFormat) -> bool:
    return CODECS[codec_of(format_)].encoder is not None


def bit_rates(format_: StreamFormat, sample_rate: int) -> Sequence[int]:
    """Return the bit rates that a format has, in bit/s and from the lowest. Only a compressed format has any."""
    if format_ != "mp3":
        return _OPUS_BIT_RATES if codec_of(format_) == "opus" else ()
    kbits = _MPEG1_KBITS if sample_rate >= _MPEG1_RATE else _MPEG2_KBITS if sample_rate > 8000 else _MPEG2_KBITS[:8]
    return [1000 * kbit for kbit in kbits]


def check_format(format_: StreamFormat, sample_rate: int, bit_rate: int | None) -> None:
    """Raise a ValueError that says what the format has, if it lacks this sample rate or this bit rate."""
    if (rates := CODECS[codec_of(format_)].sample_rates) and sample_rate not in rates:
        raise ValueError(f"{format_} has no sample_rate of {sample_rate}: use one of {', '.join(map(str, rates))}")
    if bit_rate is None or bit_rate in (known := bit_rates(format_, sample_rate)):
        return
    if not known:
        raise ValueError(f"{format_} is not compressed, so it takes no bit_rate")
    choice = f"{known[0]} to {known[-1]}" if isinstance(known, range) else f"one of {', '.join(map(str, known))}"
    raise ValueError(f"bit_rate for {format_} at {sample_rate} Hz should be {choice}")


class Compressor:
    """Compresses one utterance as Opus or MP3, and gives out an exact number of packets at a time.

    A decoder plays `delay_samples` of silence before the first sample. To give a packet, the encoder must have been fed
    `ahead_samples` beyond the input that is as long as its packets so far.
    """

    def __init__(self, format_: StreamFormat, sample_rate: int, bit_rate: int | None) -> None:
        options = {"b": str(bit_rate)} if bit_rate else {}
        if format_ == "mp3":
            self.packet_samples = self.ahead_samples = 1152 if sample_rate >= _MPEG1_RATE else 576
            self.delay_samples = MP3_DELAY_SAMPLES
            options.setdefault("b", str(max(it for it in bit_rates(format_, sample_rate) if it <= 3 * sample_rate)))
        else:
            self.packet_samples, self.ahead_samples = frame_samples(sample_rate), 0
            self.delay_samples = round(_OPUS_DELAY_S * sample_rate)
            options["vbr"] = "constrained"  # Left free, it spends a quarter more than its bit rate on speech.
        self.can_join = format_ != "opus"  # Nothing marks the end of a bare Opus packet.
        self._encoder = PacketEncoder(codec_of(format_), sample_rate, options)
        self._ogg = OggOpusWriter(sample_rate) if format_ == "ogg_opus" else None
        self._packets = deque[bytes]()  # made and not yet taken; `take` is fed only what it needs

    def take(self, pcm: bytes, count: int, is_last: bool) -> bytes:
        """Feed the encoder more s16le, and return the next `count` packets."""
        self._packets += self._encoder.packets(pcm)
        packets = [self._packets.popleft() for _ in range(count)]
        return self._ogg.write(packets, is_last) if self._ogg else b"".join(packets)
