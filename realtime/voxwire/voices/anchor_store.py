"""Anchors on disk: one WAV file each, named by a hash of all that it was made from."""

import contextlib
import hashlib
import json
import logging
import wave
from pathlib import Path

from voxwire.audio.pcm import from_s16le, to_s16le
from voxwire.audio.wav import read_wav, wav_bytes
from voxwire.backends.base import Recording
from voxwire.voices.files import write_atomically

_log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_HEADER_BYTES = 44


class AnchorStore:
    def __init__(self, data_dir: Path, weights: str, max_files: int) -> None:
        self._folder, self._weights, self._max_files = data_dir / "anchors", weights, max_files

    def read(self, description: str, seed: int, is_default: bool) -> Recording | None:
        path = self._path(description, seed, is_default)
        try:
            content = path.read_bytes()
            pcm, sample_rate = read_wav(content)
            if not pcm or content[:_HEADER_BYTES] != wav_bytes(pcm, sample_rate)[:_HEADER_BYTES]:
                raise EOFError("it is cut short")
        except FileNotFoundError:
            return None
        except (OSError, EOFError, wave.Error) as error:
            _log.error("cannot use the anchor %s, so it is made again, and its speaker may change: %r", path, error)
            return None
        with contextlib.suppress(OSError):
            path.touch()  # The least recently read go first.
        return Recording(from_s16le(pcm), sample_rate)

    def write(self, description: str, seed: int, is_default: bool, recording: Recording) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            content = wav_bytes(to_s16le(recording.samples), recording.sample_rate)
            write_atomically(self._path(description, seed, is_default), content)
            described = sorted(self._folder.glob("*-described-*.wav"), key=lambda file: -file.stat().st_mtime)
            for file in described[self._max_files :]:
                file.unlink()
        except OSError as error:
            _log.error("cannot store an anchor in %s, so its speaker may change at a restart: %s", self._folder, error)

    def _path(self, description: str, seed: int, is_default: bool) -> Path:
        key = hashlib.sha256(json.dumps([self._weights, description, seed]).encode()).hexdigest()[:32]
        return self._folder / f"v{_FORMAT_VERSION}-{'default' if is_default else 'described'}-{key}.wav"
