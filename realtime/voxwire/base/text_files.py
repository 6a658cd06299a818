"""Reads and writes users' text files. It reads UTF-8, or UTF-16 with a byte order mark.

No other encoding is guessed, since a wrong guess would be spoken.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import webencodings

from voxwire.base.errors import SetupError, attempting
from voxwire.base.whole_files import replacing


def write_text(path: Path, text: str) -> None:
    """Write UTF-8. The file appears under its name only when it is whole."""
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def read_text(file: Path, encoding: str | None = None, advice: str = "") -> str:
    """`-` is standard input. `advice` ends the message for a file in another encoding."""
    try:
        with attempting(f"read {file}"):
            content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
        return content.decode(encoding) if encoding else str(webencodings.decode(content, "utf-8", "strict")[0])
    except UnicodeDecodeError as error:
        line = 1 + error.object[: error.start].count(b"\n")
        name = (encoding or error.encoding).upper()
        raise SetupError(f"{file} is not {name} text (line {line}): save it as UTF-8 text{advice}") from error
    except LookupError as error:
        raise SetupError(f"there is no encoding {encoding!r}") from error


def decoded(pieces: Iterable[bytes], source: str) -> Iterator[str]:
    """The text of a stream, piece by piece as it arrives."""
    try:
        yield from webencodings.iter_decode(pieces, "utf-8", "strict")[0]
    except UnicodeDecodeError as error:
        raise SetupError(f"{source} is not {error.encoding.upper()} text: save it as UTF-8 text") from error
