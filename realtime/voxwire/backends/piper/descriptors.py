"""File descriptors kept back for espeak.

It opens its dictionaries for every text, and if it cannot, it silently leaves words out.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

from voxwire.base.errors import RequestError

_COUNT = 4

_held: list[int] = []
_lock = threading.Lock()


@contextlib.contextmanager
def spare_descriptors() -> Iterator[None]:
    """Free them for the block. Raises if any is missing before or after it, since espeak may then have failed."""
    with _lock:
        _take()
        while _held:
            os.close(_held.pop())
        try:
            yield
        finally:
            _take()


def _take() -> None:
    try:
        while len(_held) < _COUNT:
            _held.append(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        raise RequestError("overloaded", f"the server cannot open a file: {error.strerror}") from error
