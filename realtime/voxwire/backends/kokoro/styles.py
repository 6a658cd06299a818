"""Kokoro's voices, each a table of style vectors, and the mixes of them that callers name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.base.errors import RequestError, SetupError, attempting, quoted

_STYLE_SIZE, _MAX_PHONEMES = 256, 510
_LANGUAGES = {
    "a": "en-US",
    "b": "en-GB",
    "e": "es",
    "f": "fr",
    "h": "hi",
    "i": "it",
    "j": "ja",
    "p": "pt-BR",
    "z": "zh",
}
_TERM = re.compile(r"(?P<sign>[-+])(?P<name>[^-+()]+)(?:\((?P<weight>[^()]*)\))?")
_EXAMPLE = "af_bella(2)+af_sky(1)"


@dataclass(frozen=True)
class Blend:
    """One voice, or several with their weights."""

    language: str  # the tag of its first voice
    parts: tuple[tuple[Samples, float], ...]

    def style(self, phonemes: int) -> Samples:
        """Return the [1, 256] style for a clause of that many phonemes."""
        style: Samples = np.sum([table[phonemes - 1] * weight for table, weight in self.parts], axis=0)
        return style[None]


class StyleTables:
    """Every voice's table, read once, so that no request touches a file."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._tables = {file.stem.casefold(): _read_table(file) for file in files}
        self.languages = {name: _language_of(name) for name in self._tables}

    def blend(self, text: str) -> Blend | None:
        """Read a voice's name, or a mix as Kokoro-FastAPI writes it. Returns None for a name that is neither.

        Each weight is divided by the sum of them all, and a voice after `-` is subtracted.
        """
        if (name := text.casefold()) in self._tables:
            return Blend(self.languages[name], ((self._tables[name], 1.0),))
        written = "+" + name.replace(" ", "")
        terms = list(_TERM.finditer(written))
        unknown = [term["name"] for term in terms if term["name"] not in self._tables]
        if len(unknown) == len(terms) or (unknown and not re.search("[+(]", name)):
            return None  # It may be a stored voice.
        if "".join(term[0] for term in terms) != written:
            raise RequestError("invalid_request", f"{quoted(text)} is not a mix of voices such as {_EXAMPLE}", "voice")
        if unknown:
            message = f"there is no voice {quoted(unknown[0])} to mix; GET /v1/audio/voices lists them"
            raise RequestError("unknown_voice", message, "voice")
        weights = np.array([_weight(term["weight"]) for term in terms])
        weights /= weights.max()  # Their sum could overflow.
        parts = (
            (self._tables[term["name"]], float(-share if term["sign"] == "-" else share))
            for term, share in zip(terms, weights / weights.sum(), strict=True)
        )
        return Blend(self.languages[terms[0]["name"]], tuple(parts))


def _weight(written: str | None) -> float:
    try:
        weight = 1.0 if written is None else float(written)
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        message = f"a voice's weight should be a number above zero, as in {_EXAMPLE}, not {quoted(written)}"
        raise RequestError("invalid_request", message, "voice")
    return weight


def _language_of(name: str) -> str:
    """A voice that is not named as the published ones are speaks American English."""
    return _LANGUAGES.get(name[0], "en-US") if name[1:3] in ("f_", "m_") else "en-US"


def _read_table(file: Path) -> Samples:
    with attempting(f"read {file}"):
        values = np.fromfile(file, "<f4")
    if values.size < _MAX_PHONEMES * _STYLE_SIZE or values.size % _STYLE_SIZE or not np.isfinite(values).all():
        raise SetupError(
            f"{file} is not a Kokoro voice, which is {_MAX_PHONEMES} rows of {_STYLE_SIZE} float32 numbers"
        )
    return values.reshape(-1, _STYLE_SIZE)
