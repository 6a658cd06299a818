"""Stored anchors: one WAV file each, named by a hash of all that it was made from."""

import contextlib
import hashlib
import json
import logging
import wave

from voxwire.audio.pcm import from_s16le, to_s16le
from voxwire.audio.wav import read_wav, wav_bytes
from voxwire.backends.base import Recording
from voxwire.config import DEFAULT_KEY
from voxwire.voices.files import Files, root_of

_log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_HEADER_BYTES = 44


class AnchorStore:
    """`key` is the one that a description belongs to, or None for the default voice, which all share."""

    def __init__(self, files: Files, weights: str, max_files: int) -> None:
        self._files, self._weights, self._max_files = files, weights, max_files

    def read(self, key: str | None, description: str, seed: int) -> Recording | None:
        path = self._path(key, description, seed)
        try:
            content = self._files.read(path)
            pcm, sample_rate = read_wav(content)
            if not pcm or content[:_HEADER_BYTES] != wav_bytes(pcm, sample_rate)[:_HEADER_BYTES]:
                raise EOFError("it is cut short")
        except FileNotFoundError:
            return None
        except (OSError, EOFError, wave.Error) as error:
            _log.error("cannot use the anchor %s, so it is made again, and its speaker may change: %r", path, error)
            return None
        if key is not None:
            with contextlib.suppress(OSError):
                self._files.touch(path)  # The least recently read go first.
        return Recording(from_s16le(pcm), sample_rate)

    def keep(self, key: str | None, description: str, seed: int, recording: Recording) -> Recording:
        """Returns the one to use, which is another server's if that was stored meanwhile."""
        if earlier := self.read(key, description, seed):
            return earlier
        path = self._path(key, description, seed)
        folder = path.rpartition("/")[0]
        try:
            self._files.write(path, wav_bytes(to_s16le(recording.samples), recording.sample_rate))
            described = [f"{folder}/{name}" for name in self._files.names(folder) if "-described-" in name]
            if (excess := len(described) - self._max_files) > 0:
                for oldest in sorted(described, key=self._files.modified_at)[:excess]:
                    self._files.delete(oldest)
        except OSError as error:
            _log.error("cannot store an anchor in %s, so its speaker may change at a restart: %s", folder, error)
        return recording

    def _path(self, key: str | None, description: str, seed: int) -> str:
        digest = hashlib.sha256(json.dumps([self._weights, description, seed]).encode()).hexdigest()[:32]
        root = root_of(key or DEFAULT_KEY)
        return f"{root}anchors/v{_FORMAT_VERSION}-{'default' if key is None else 'described'}-{digest}.wav"
