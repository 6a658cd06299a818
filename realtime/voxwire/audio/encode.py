"""Writes audio in the response and file formats, each of which is a codec in a container."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Literal, NamedTuple

import av

from voxwire.audio.codecs import CODECS, CodecName, converted, whole_frames
from voxwire.audio.filters import frame_of
from voxwire.audio.pcm import BYTES_PER_SAMPLE, frame_samples
from voxwire.audio.streams import MP3_DELAY_SAMPLES
from voxwire.audio.wav import GENERATED_LABEL, GENERATED_TAG, wav_header
from voxwire.base.whole_files import replacing

Format = Literal["wav", "pcm", "flac", "mp3", "opus", "aac", "mulaw", "alaw"]
Write = Callable[[bytes], None]  # takes s16le


class Container(NamedTuple):
    """How one format wraps its codec's packets."""

    media_type: str
    codec: CodecName
    muxer: str | None = None  # FFmpeg's name for it. WAV and raw samples are written here.
    muxer_options: dict[str, str] | None = None


CONTAINERS: dict[Format, Container] = {
    "wav": Container("audio/wav", "s16le"),
    "pcm": Container("audio/pcm", "s16le"),
    "flac": Container("audio/flac", "flac", "flac"),
    "mp3": Container("audio/mpeg", "mp3", "mp3"),
    "opus": Container("audio/ogg", "opus", "ogg", {"page_duration": "20000"}),  # µs; the default holds a second back
    "aac": Container("audio/aac", "aac", "adts", {"write_id3v2": "1"}),
    "mulaw": Container("audio/PCMU", "mulaw"),
    "alaw": Container("audio/PCMA", "alaw"),
}
MEDIA_TYPES = {format_: container.media_type for format_, container in CONTAINERS.items()}
SUFFIXES: dict[str, Format] = {f".{name}": name for name in MEDIA_TYPES}
SUFFIXES |= {".ogg": "opus", ".raw": "pcm", ".ulaw": "mulaw"}
_AAC_DELAY_SAMPLES = 1024
_BITS_PER_SAMPLE = 2  # 96 kbit/s at 48 kHz, which is generous for speech
_MAX_WAV_BYTES = 2**32 - 256


def rate_for(format_: Format, sample_rate: int) -> int:
    """Return the sample rate, or the codec's highest if the codec lacks that one."""
    rates = CODECS[CONTAINERS[format_].codec].sample_rates
    return sample_rate if not rates or sample_rate in rates else max(rates)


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
    """Writes audio in one format, as it comes. If the file can seek, the header ends up with the true length."""

    def __init__(self, format_: Format, sample_rate: int, file: IO[bytes] | Pipe) -> None:
        self._format, self._sample_rate, self._file = format_, sample_rate, file
        self._pcm_bytes = 0
        self._container = None
        _, codec, muxer, muxer_options = CONTAINERS[format_]
        self._codec = codec
        # Ogg's header tells a decoder what to skip. So does MP3's, but it is written last, and only if the file seeks.
        delays = {"aac": _AAC_DELAY_SAMPLES, "mp3": 0 if file.seekable() else MP3_DELAY_SAMPLES}
        self.delay_ms = round(1000 * delays.get(codec, 0) / sample_rate)  # that a decoder plays before the first sample
        if encoder := CODECS[codec].encoder:
            options = {"flush_packets": "1", **(muxer_options or {})}
            self._container = av.open(file, "w", format=muxer, container_options=options)
            self._container.metadata["comment"] = GENERATED_LABEL
            stream = self._container.add_stream(encoder, sample_rate, layout="mono")
            assert isinstance(stream, av.AudioStream)
            stream.bit_rate = _BITS_PER_SAMPLE * sample_rate
            if format_ == "flac":
                stream.options = {"frame_size": str(frame_samples(sample_rate))}
            self._stream = stream
        elif format_ == "wav":
            file.write(wav_header(sample_rate, None))

    def write(self, pcm: bytes) -> None:
        if self._container is None:
            # Clients of raw PCM cut it into frames, and some fail on a short last frame.
            is_padded = self._format == "pcm"
            self._file.write(whole_frames(pcm, self._sample_rate) if is_padded else converted(pcm, self._codec))
        else:
            frame = frame_of(pcm, self._sample_rate, self._pcm_bytes // BYTES_PER_SAMPLE)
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


def format_of(path: Path) -> Format:
    """Return the format that a file's name asks for, or raise ValueError."""
    if path.suffix and path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"cannot write {path.suffix} files: name it one of {', '.join(SUFFIXES)}")
    return SUFFIXES.get(path.suffix.lower(), "wav")


def check_rate(format_: Format, sample_rate: int) -> None:
    if rate_for(format_, sample_rate) != sample_rate:
        raise ValueError(f"{format_} has no sample rate of {sample_rate} Hz: use 48000 or 24000")


@contextlib.contextmanager
def audio_file(path: Path, format_: Format, sample_rate: int) -> Iterator[Write]:
    """Write a file that gets its name only once it is whole. If the block fails, an older file is left as it was."""
    check_rate(format_, sample_rate)
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot replace {path}: it is not a plain file")
    with replacing(path.resolve()) as file, contextlib.closing(Encoder(format_, sample_rate, file)) as encoder:
        yield encoder.write
