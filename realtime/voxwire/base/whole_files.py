"""Writes a file so that it gets its name only once it is whole, and a crash never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path, partial_name: str | None = None) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` when the block ends. If the block fails, `path` stays as it was."""
    partial = path.with_name(partial_name or f".{path.name}.part")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
