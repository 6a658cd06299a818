"""Users' text files. An encoding is never guessed: a wrong guess would be spoken."""

import codecs
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from voxwire.base.errors import SetupError

_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


def read_text(file: Path, encoding: str | None = None, advice: str = "") -> str:
    """`-` is standard input."""
    try:
        content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {file}: {error.strerror}") from error
    return "".join(decoded([content], str(file), encoding, advice))


def decoded(pieces: Iterable[bytes], source: str, encoding: str | None = None, advice: str = "") -> Iterator[str]:
    """By default UTF-8, or UTF-16 if it begins with that mark."""
    decoder, line = None, 1
    try:
        for piece in pieces:
            encoding = encoding or ("utf-16" if piece.startswith(_UTF16_MARKS) else "utf-8")
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            if (text := decoder.decode(piece)).count("\0") > 1 + len(text) // 10:  # binary, or unmarked UTF-16
                raise UnicodeDecodeError(encoding, piece, piece.find(0), 0, "")
            line += text.count("\n")
            yield text.replace("\ufeff", "")  # Joined files have a mark in the middle.
        yield decoder.decode(b"", final=True) if decoder else ""
    except UnicodeError as error:
        line += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise SetupError(
            f"{source} is not {str(encoding).upper()} text (line {line}): save it as UTF-8 text{advice}"
        ) from error
    except LookupError as error:
        raise SetupError(f"there is no encoding {encoding!r}") from error
