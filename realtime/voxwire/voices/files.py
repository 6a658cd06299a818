"""Reads and writes the data folder, on a disk or shared storage. Writes are atomic, and failures are `OSError`."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from voxwire.base.errors import SetupError
from voxwire.base.whole_files import replacing
from voxwire.config import DEFAULT_KEY

_PARALLEL_READS = 16
_STRAY_AGE_S = 3600  # a younger file may be part of another process's upload


class Files(Protocol):
    """Paths are relative, with slashes."""

    def read(self, path: str) -> bytes: ...

    def read_many(self, paths: list[str]) -> list[bytes | OSError]: ...

    def write(self, path: str, content: bytes) -> None: ...

    def delete(self, path: str) -> None: ...

    def names(self, folder: str) -> list[str]:
        """In order. A folder that does not exist has none."""

    def modified_at(self, path: str) -> float: ...

    def touch(self, path: str) -> None: ...


def root_of(key: str) -> str:
    return "" if key == DEFAULT_KEY else f"keys/{key}/"


def delete_if_old(files: Files, stray: str) -> None:
    """Delete a file that no record names, once no upload can still be about to name it."""
    with contextlib.suppress(OSError):
        if files.modified_at(stray) < time.time() - _STRAY_AGE_S:
            files.delete(stray)


def open_files(location: str, options: dict[str, Any]) -> Files:
    location = location.removeprefix("file://")
    return _Remote(location, options) if "://" in location else _Local(Path(location).expanduser())


class _Local:
    """Not through fsspec, which never syncs."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, path: str) -> bytes:
        return (self._root / path).read_bytes()

    def read_many(self, paths: list[str]) -> list[bytes | OSError]:
        return [_attempt(self, path) for path in paths]

    def write(self, path: str, content: bytes) -> None:
        target = self._root / path
        _make_folder(target.parent)
        with replacing(target, _partial_name()) as file:
            file.write(content)
        _sync(target.parent)

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self._root / path).unlink()
            _sync((self._root / path).parent)

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(file.name for file in (self._root / folder).iterdir())
        except FileNotFoundError:
            return []

    def modified_at(self, path: str) -> float:
        return (self._root / path).stat().st_mtime

    def touch(self, path: str) -> None:
        os.utime(self._root / path)


class _Remote:
    def __init__(self, url: str, options: dict[str, Any]) -> None:
        import fsspec

        try:
            self._system, root = fsspec.url_to_fs(url, **(options | {"use_listings_cache": False}))
        except Exception as error:
            raise SetupError(f"cannot use {url.partition('://')[0]}:// as data_dir: {error}") from error
        self._root: str = root.rstrip("/")

    def read(self, path: str) -> bytes:
        with _as_os_error():
            return bytes(self._system.cat_file(f"{self._root}/{path}"))

    def read_many(self, paths: list[str]) -> list[bytes | OSError]:
        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            return list(pool.map(lambda path: _attempt(self, path), paths))

    def write(self, path: str, content: bytes) -> None:
        folder = f"{self._root}/{path}".rpartition("/")[0]
        partial = f"{folder}/{_partial_name()}"
        try:
            with _as_os_error():
                self._system.makedirs(folder, exist_ok=True)
                self._system.pipe_file(partial, content)
                self._system.mv(partial, f"{self._root}/{path}")
        except OSError:
            with contextlib.suppress(OSError), _as_os_error():
                self._system.rm_file(partial)
            raise

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError), _as_os_error():
            self._system.rm_file(f"{self._root}/{path}")

    def names(self, folder: str) -> list[str]:
        with contextlib.suppress(FileNotFoundError), _as_os_error():
            return sorted(path.rpartition("/")[2] for path in self._system.ls(f"{self._root}/{folder}", detail=False))
        return []

    def modified_at(self, path: str) -> float:
        with _as_os_error():
            return float(self._system.modified(f"{self._root}/{path}").timestamp())

    def touch(self, path: str) -> None:
        self.write(path, self.read(path))


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    """Each of fsspec's drivers has errors of its own."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {error}") from error


def _attempt(files: Files, path: str) -> bytes | OSError:
    try:
        return files.read(path)
    except OSError as error:
        return error


def _partial_name() -> str:
    return f"{secrets.token_hex(16)}.partial"


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
