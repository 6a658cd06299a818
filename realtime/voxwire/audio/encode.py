"""The six response formats, encoded as the audio comes."""

import io
from typing import IO, Literal

import av

from voxwire.audio.convert import frame_of_s16le
from voxwire.audio.pcm import BYTES_PER_SAMPLE, frame_samples
from voxwire.audio.wav import GENERATED_LABEL, GENERATED_TAG, wav_header

Format = Literal["wav", "pcm", "flac", "mp3", "opus", "aac"]

MEDIA_TYPES: dict[Format, str] = {
    "wav": "audio/wav",
    "pcm": "audio/pcm",
    "flac": "audio/flac",
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
}
_CODECS = {"flac": ("flac", "flac"), "mp3": ("mp3", "libmp3lame"), "opus": ("ogg", "libopus"), "aac": ("adts", "aac")}
_OPUS_RATES = (8000, 16000, 24000, 48000)
_BITS_PER_SAMPLE = 2  # 96 kbit/s at 48 kHz, which is generous for speech
_MAX_WAV_BYTES = 2**32 - 256
_PAGE_US = 20_000  # Ogg would otherwise hold a second back
_MUXER_OPTIONS = {"opus": {"page_duration": str(_PAGE_US)}, "aac": {"write_id3v2": "1"}}


def rate_for(format_: Format, sample_rate: int) -> int:
    """Opus has only some rates."""
    return 48000 if format_ == "opus" and sample_rate not in _OPUS_RATES else sample_rate


class Pipe(io.RawIOBase):
    """A file that cannot seek, and is emptied as it is written."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


class Encoder:
    """Into a file that can seek, the header ends up with the true length."""

    def __init__(self, format_: Format, sample_rate: int, file: IO[bytes] | Pipe) -> None:
        self._format, self._sample_rate, self._file = format_, sample_rate, file
        self._pcm_bytes = 0
        self._container = None
        if format_ in _CODECS:
            muxer, codec = _CODECS[format_]
            options = {"flush_packets": "1"} | _MUXER_OPTIONS.get(format_, {})
            self._container = av.open(file, "w", format=muxer, container_options=options)
            self._container.metadata["comment"] = GENERATED_LABEL
            stream = self._container.add_stream(codec, sample_rate, layout="mono")
            assert isinstance(stream, av.AudioStream)
            stream.bit_rate = _BITS_PER_SAMPLE * sample_rate
            if format_ == "flac":
                stream.options = {"frame_size": str(frame_samples(sample_rate))}
            self._stream = stream
        elif format_ == "wav":
            file.write(wav_header(sample_rate, None))

    def write(self, pcm: bytes) -> None:
        if self._container is None:
            frame_bytes = frame_samples(self._sample_rate) * BYTES_PER_SAMPLE
            # Raw clients cut by whole frames, and some fail on a short one. Only the last can be.
            self._file.write(pcm + bytes(-len(pcm) % frame_bytes if self._format == "pcm" else 0))
        else:
            frame = frame_of_s16le(pcm, self._sample_rate, self._pcm_bytes // BYTES_PER_SAMPLE)
            self._container.mux(self._stream.encode(frame))
        self._pcm_bytes += len(pcm)

    def close(self) -> None:
        if self._container is not None:
            self._container.mux(self._stream.encode(None))  # The last syllable is still in the codec.
            self._container.close()
        elif self._format == "wav" and self._file.seekable() and self._pcm_bytes < _MAX_WAV_BYTES:
            self._file.write(GENERATED_TAG)
            self._file.seek(0)
            self._file.write(wav_header(self._sample_rate, self._pcm_bytes, len(GENERATED_TAG)))
