"""Keeps a model's rewritten ONNX graphs on disk, with a record of what was found, so that only its first start is slow.

An entry is a folder, named by a hash of all that its graphs depend on. It appears whole, by a rename, so servers that
start together may share the cache. An entry that fails its checksums is built again.
"""

import contextlib
import hashlib
import logging
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import onnxruntime
from pydantic import BaseModel

_log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_RECORD_FILE, _CHECKSUM_FILE = "prepared.json", "checksum"
_KEPT_UNUSED_S = 30 * 24 * 3600

_RecordT = TypeVar("_RecordT", bound=BaseModel)


class GraphCache(Generic[_RecordT]):
    """One backend's entries. `modules` are those of its package that write the graphs."""

    def __init__(self, cache_dir: Path, backend: str, modules: Sequence[str], record_type: type[_RecordT]) -> None:
        self._folder = cache_dir / f"{backend}-graphs-{_FORMAT_VERSION}"
        self._backend, self._modules, self._record_type = backend, modules, record_type

    def entry(self, sources: Sequence[str], prepare: Callable[[Path], _RecordT]) -> tuple[Path, _RecordT] | None:
        """Return a folder of graphs and its record, or None, with a warning, if the cache cannot be written.

        `sources` identify the model. On a miss, `prepare` writes the graphs into the empty folder that it is given.
        """
        entry = self._folder / hashlib.sha256(repr([*sources, self._environment()]).encode()).hexdigest()[:32]
        try:
            return entry, self._read(entry) or self._build(entry, prepare)
        except OSError as error:
            message = "cannot keep %s's graphs in %s, so every start is slow: %s. Set %s.cache_dir."
            _log.warning(message, self._backend.title(), self._folder.parent, error, self._backend)
            return None

    def _read(self, entry: Path) -> _RecordT | None:
        try:
            if (entry / _CHECKSUM_FILE).read_text() != _checksum(entry):
                return None
            record = self._record_type.model_validate_json((entry / _RECORD_FILE).read_bytes())
        except (OSError, ValueError):
            return None
        with contextlib.suppress(OSError):  # A cache may be read-only.
            entry.touch()
        return record

    def _build(self, entry: Path, prepare: Callable[[Path], _RecordT]) -> _RecordT:
        self._folder.mkdir(parents=True, exist_ok=True)
        if entry.exists() and not self._read(entry):  # Another server may have just put it there.
            _log.warning("%s is damaged, and is being built again", entry)
            shutil.rmtree(entry, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            (draft := Path(scratch) / "draft").mkdir()
            record = prepare(draft)
            (draft / _RECORD_FILE).write_text(record.model_dump_json(), "utf-8")
            (draft / _CHECKSUM_FILE).write_text(_checksum(draft))
            try:
                draft.rename(entry)
            except OSError:
                if not (theirs := self._read(entry)):
                    raise
                record = theirs
        _remove_unused(self._folder)
        return record

    def _environment(self) -> list[str]:
        """The graphs depend on the code that writes them, on ONNX Runtime's version, and on the CPU's instructions."""
        package = Path(__file__).with_name(self._backend)
        code = b"".join((package / f"{module}.py").read_bytes() for module in self._modules)
        instructions = np.show_config(mode="dicts")["SIMD Extensions"]
        return [hashlib.sha256(code).hexdigest(), onnxruntime.__version__, str(instructions)]


def _remove_unused(folder: Path) -> None:
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):
            if entry.stat().st_mtime < time.time() - _KEPT_UNUSED_S:
                shutil.rmtree(entry)


def _checksum(entry: Path) -> str:
    """A CRC is enough to notice damage, and costs each start less than a hash would."""
    checksum = 0
    for path in sorted(set(entry.iterdir()) - {entry / _CHECKSUM_FILE}):
        checksum = zlib.crc32(path.name.encode(), checksum)
        with path.open("rb") as file:
            while piece := file.read(1 << 18):
                checksum = zlib.crc32(piece, checksum)
    return f"{checksum:08x}"
