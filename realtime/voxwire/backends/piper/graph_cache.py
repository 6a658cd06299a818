"""Keeps each voice's cut graphs on disk, with the result of their check, so that only its first start is slow.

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
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from pydantic import BaseModel

from voxwire.backends.piper.render import DecoderLayout
from voxwire.base.errors import SetupError

_log = logging.getLogger(__name__)

_FOLDER = "piper-graphs-1"  # The number is the version of the format.
_RECORD_FILE, _CHECKSUM_FILE = "prepared.json", "checksum"
_KEPT_UNUSED_S = 30 * 24 * 3600
_WRITING_MODULES = "encoder", "graph", "networks", "parts", "preparation", "render", "splines", "streaming"


class Prepared(BaseModel, frozen=True):
    """What was found when a voice's graph was cut and checked."""

    layout: DecoderLayout | None  # None if the voice must render whole sentences
    peak: float  # of the checked sentence
    warning: str | None  # what runs in place of the fastest form, and why


@contextlib.contextmanager
def cached_graphs(
    cache_dir: Path, sources: Sequence[str], prepare: Callable[[Path], Prepared]
) -> Iterator[tuple[Path, Prepared]]:
    """Yield a folder of graphs, which lasts for the block, and its record.

    `sources` identify the voice. On a miss, `prepare` writes the graphs into the empty folder that it is given.
    """
    key = hashlib.sha256(repr([*sources, _environment()]).encode()).hexdigest()[:32]
    entry = cache_dir / _FOLDER / key
    try:
        prepared = _read(entry) or _build(entry, prepare)
    except OSError as error:
        _log.warning(
            "cannot keep Piper's graphs in %s, so every start is slow: %s. Set piper.cache_dir.", cache_dir, error
        )
    else:
        yield entry, prepared
        return
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="voxwire-")))
            prepared = prepare(folder)
        except OSError as error:
            raise SetupError(
                f"cannot write Piper's graphs to piper.cache_dir or a temporary folder: {error}"
            ) from error
        yield folder, prepared


def _read(entry: Path) -> Prepared | None:
    try:
        if (entry / _CHECKSUM_FILE).read_text() != _checksum(entry):
            return None
        prepared = Prepared.model_validate_json((entry / _RECORD_FILE).read_bytes())
    except (OSError, ValueError):
        return None
    with contextlib.suppress(OSError):  # A cache may be read-only.
        entry.touch()
    return prepared


def _build(entry: Path, prepare: Callable[[Path], Prepared]) -> Prepared:
    entry.parent.mkdir(parents=True, exist_ok=True)
    if entry.exists() and not _read(entry):  # Another server may have just put it there.
        _log.warning("%s is damaged, and is being built again", entry)
        shutil.rmtree(entry, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
        (draft := Path(scratch) / "draft").mkdir()
        prepared = prepare(draft)
        (draft / _RECORD_FILE).write_text(prepared.model_dump_json(), "utf-8")
        (draft / _CHECKSUM_FILE).write_text(_checksum(draft))
        try:
            draft.rename(entry)
        except OSError:
            if not (theirs := _read(entry)):
                raise
            prepared = theirs
    _remove_unused(entry.parent)
    return prepared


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


def _environment() -> list[str]:
    """The graphs depend on the code that writes them, on ONNX Runtime's version, and on the CPU's instructions."""
    code = b"".join(Path(__file__).with_name(f"{module}.py").read_bytes() for module in _WRITING_MODULES)
    instructions = np.show_config(mode="dicts")["SIMD Extensions"]
    return [hashlib.sha256(code).hexdigest(), onnxruntime.__version__, str(instructions)]
