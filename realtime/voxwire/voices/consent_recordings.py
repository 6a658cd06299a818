"""Recordings in which a speaker agrees to be cloned. OpenAI's clients upload one, and name it as a voice's consent.

Each is a WAV file and a JSON record. The record is written last and deleted first, so a kill leaves only a stray file.
"""

import contextlib
import hashlib
import logging
import re
import secrets
import time

from voxwire.audio.wav import wav_bytes
from voxwire.base.errors import RequestError, quoted
from voxwire.voices.files import Files, delete_if_old, root_of
from voxwire.voices.recordings import decode_recording
from voxwire.voices.records import ConsentRecording, parsed
from voxwire.voices.workers import Workers

_log = logging.getLogger(__name__)

_ID = re.compile(r"cons_[0-9a-f]{16}_[0-9a-f]{16}")  # the time in nanoseconds, so that ids sort, and a random part
_OURS = re.compile(rf"[0-9a-f]{{32}}\.partial|{_ID.pattern}\.wav")


class UnknownConsent(RequestError):
    def __init__(self, id_: str) -> None:
        message = f"there is no consent recording {quoted(id_)}: it may have been deleted, or belong to another key"
        super().__init__("invalid_request", message, "consent")


class ConsentRecordings:
    """Each key has its own. Files are changed on the `keeper`'s one thread, so changes never overlap."""

    def __init__(self, files: Files, max_stored: int, keeper: Workers, decoder: Workers) -> None:
        self._files, self._max_stored, self._keeper, self._decoder = files, max_stored, keeper, decoder

    async def add(self, key: str, name: str, language: str, upload: bytes) -> ConsentRecording:
        decoded = await self._decoder.run(key, lambda: decode_recording(upload))
        content, now_ns = wav_bytes(decoded.pcm, decoded.sample_rate), time.time_ns()
        record = ConsentRecording(
            id=f"cons_{now_ns:016x}_{secrets.token_hex(8)}",
            name=name,
            language=language,
            created_at=now_ns // 10**9,
            upload_sha256=hashlib.sha256(upload).hexdigest(),
            recording_sha256=hashlib.sha256(content).hexdigest(),
        )
        await self._keeper.run(key, lambda: self._add(key, record, content))
        return record

    async def get(self, key: str, id_: str) -> ConsentRecording:
        return await self._keeper.run(key, lambda: self._read(key, id_))

    async def check(self, key: str, consent: str) -> None:
        """Refuse a voice's consent that names a recording which is gone. Any other text is a statement, and passes."""
        if _ID.fullmatch(consent):
            await self.get(key, consent)

    async def page(self, key: str, after: str | None, limit: int) -> tuple[list[ConsentRecording], bool]:
        """Return the newest recordings that are older than the id `after`, and whether more follow."""
        return await self._keeper.run(key, lambda: self._page(key, after, limit))

    async def rename(self, key: str, id_: str, name: str) -> ConsentRecording:
        return await self._keeper.run(key, lambda: self._rename(key, id_, name))

    async def delete(self, key: str, id_: str) -> None:
        await self._keeper.run(key, lambda: self._delete(key, id_))

    def remove_strays(self, key: str) -> None:
        used = {f"{id_}.wav" for id_ in self._ids(key)}
        for name in filter(_OURS.fullmatch, self._files.names(_folder(key))):
            if name not in used:
                delete_if_old(self._files, f"{_folder(key)}/{name}")

    def _add(self, key: str, record: ConsentRecording, content: bytes) -> None:
        if (count := len(self._ids(key))) >= self._max_stored:
            raise RequestError("too_large", f"{count} consent recordings are stored, which is the limit: delete one")
        try:
            self._files.write(_path(key, record.id, "wav"), content)
            self._write(key, record)
        except OSError:
            for suffix in ("json", "wav"):
                with contextlib.suppress(OSError):
                    self._files.delete(_path(key, record.id, suffix))
            raise

    def _read(self, key: str, id_: str) -> ConsentRecording:
        try:
            return parsed(ConsentRecording, self._files.read(_path(key, id_, "json")))
        except FileNotFoundError:
            raise UnknownConsent(id_) from None
        except ValueError as error:
            _log.error("cannot use the consent recording in %s: %s", _path(key, id_, "json"), error)
            raise RequestError("internal", f"the record of {id_} is damaged: upload the recording again") from error

    def _page(self, key: str, after: str | None, limit: int) -> tuple[list[ConsentRecording], bool]:
        records: list[ConsentRecording] = []
        for id_ in (id_ for id_ in reversed(self._ids(key)) if not after or id_ < after):
            if len(records) == limit:
                return records, True
            with contextlib.suppress(RequestError):  # A damaged record costs only itself, and the log names it.
                records.append(self._read(key, id_))
        return records, False

    def _rename(self, key: str, id_: str, name: str) -> ConsentRecording:
        record = self._read(key, id_).model_copy(update={"name": name})
        self._write(key, record)
        return record

    def _delete(self, key: str, id_: str) -> None:
        if id_ not in self._ids(key):
            raise UnknownConsent(id_)
        for suffix in ("json", "wav"):
            self._files.delete(_path(key, id_, suffix))

    def _write(self, key: str, record: ConsentRecording) -> None:
        self._files.write(_path(key, record.id, "json"), record.model_dump_json(indent=1).encode())

    def _ids(self, key: str) -> list[str]:
        stems = (name.removesuffix(".json") for name in self._files.names(_folder(key)))
        return list(filter(_ID.fullmatch, stems))


def _folder(key: str) -> str:
    return f"{root_of(key)}consent_recordings"


def _path(key: str, id_: str, suffix: str) -> str:
    if not _ID.fullmatch(id_):  # A caller's text must never become a path.
        raise UnknownConsent(id_)
    return f"{_folder(key)}/{id_}.{suffix}"
