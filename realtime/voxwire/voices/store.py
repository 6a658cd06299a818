"""Voices on disk: for each, a JSON record and the WAV file that it names, independent of any model.

A recording is written before the record that names it, and each file is renamed into place. So a kill at any moment
leaves the old voice or the new one, and at most a stray file.
"""

import contextlib
import hashlib
import json
import logging
import re
import time
import unicodedata
from pathlib import Path
from typing import Literal

from pydantic import Field

from voxwire.audio.pcm import from_s16le
from voxwire.audio.wav import read_wav, wav_bytes
from voxwire.backends.base import Recording
from voxwire.errors import RequestError, SetupError, quoted
from voxwire.validation import Strict
from voxwire.voices.files import sync_folder, write_atomically
from voxwire.voices.recordings import Decoded

_log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_STRAY_AGE_S = 3600  # a younger one may be another process's upload
_OURS = re.compile(r"[0-9a-f]{32}\.(partial|[0-9a-f]{16}\.wav)")


class Consent(Strict):
    statement: str
    given_at: int
    upload_sha256: str


class Sample(Strict):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")  # of the WAV file
    transcript: str | None
    upload_bytes: int
    upload_mime_type: str
    denoised: bool
    consent: Consent


class Record(Strict):
    version: Literal[1] = 1
    name: str
    created_at: int
    description: str | None = None
    sample: Sample | None = None  # without one, the description is the voice


def name_key(name: str) -> str:
    """Names that differ only in case, or in how their accents are encoded, are one name."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name.strip()).casefold())


def recording_file(decoded: Decoded) -> tuple[bytes, str]:
    content = wav_bytes(decoded.pcm, decoded.sample_rate)
    return content, hashlib.sha256(content).hexdigest()


class Store:
    """Changes must not overlap: its owner makes one at a time."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "voices"

    def read_all(self) -> list[Record]:
        """A record that cannot be read costs only its own voice, and is left as it is."""
        try:
            files = sorted(self._folder.iterdir())
        except FileNotFoundError:
            return []
        except OSError as error:
            raise SetupError(f"cannot read {self._folder}: {error.strerror}. Try another --data-dir.") from error
        records = []
        for file in (file for file in files if file.suffix == ".json"):
            try:
                fields = json.loads(file.read_bytes())
                if fields["version"] != _FORMAT_VERSION:
                    raise ValueError(f"it has format version {fields['version']}, which needs a newer voxwire")
                records.append(Record.model_validate(fields))
            except (OSError, ValueError, LookupError, TypeError) as error:
                _log.error("skipping the voice in %s: %s", file, str(error).splitlines()[0])
        self._remove_strays(files, records)
        return records

    def write(self, record: Record, recording: bytes | None) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if recording is not None:
            write_atomically(self._recording_path(record), recording)
        write_atomically(self._record_path(record.name), record.model_dump_json(indent=1).encode())

    def delete(self, name: str) -> None:
        self._record_path(name).unlink(missing_ok=True)
        sync_folder(self._folder)

    def discard_recording(self, record: Record) -> None:
        """Once its record has been replaced or deleted. If this fails, the file is a stray."""
        with contextlib.suppress(OSError):
            self._recording_path(record).unlink()

    def read_recording(self, record: Record) -> Recording:
        path = self._recording_path(record)
        try:
            content = path.read_bytes()
            if record.sample is None or hashlib.sha256(content).hexdigest() != record.sample.sha256:
                raise OSError("its checksum differs")
        except OSError as error:
            _log.error("cannot use %s: %s", path, error)
            raise RequestError(
                "internal", f"the recording of {quoted(record.name)} is damaged: upload it again"
            ) from error
        pcm, sample_rate = read_wav(content)
        return Recording(from_s16le(pcm), sample_rate)

    def _record_path(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name_key(name).encode()).hexdigest()[:32]}.json"

    def _recording_path(self, record: Record) -> Path:
        return self._record_path(record.name).with_suffix(
            f".{record.sample.sha256[:16] if record.sample else 'no'}.wav"
        )

    def _remove_strays(self, files: list[Path], records: list[Record]) -> None:
        used = {self._recording_path(record) for record in records}
        unreadable = {file.stem for file in files if file.suffix == ".json"} - {file.name[:32] for file in used}
        for file in files:
            is_stray = _OURS.fullmatch(file.name) and file not in used and file.name[:32] not in unreadable
            with contextlib.suppress(OSError):
                if is_stray and file.stat().st_mtime < time.time() - _STRAY_AGE_S:
                    file.unlink()
