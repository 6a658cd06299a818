"""Turns a language's name into a tag, and says which scripts a voice can read. Both come from Unicode's CLDR."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import regex

LATIN = "Latn"
_SCRIPTS_OF_SYSTEM = {"Hans": ["Hani"], "Hant": ["Hani"], "Jpan": ["Hani", "Hira", "Kana"], "Kore": ["Hang", "Hani"]}
_SYNONYMS = {"nb": "no", "mandarin": "zh", "farsi": "fa", "bengali": "bn"}  # that CLDR lacks
_REGION = regex.compile(r"[a-z]{2}|\d{3}")
# A Greek letter that stands alone is a symbol, as in "5 Ω", which every voice can name.
_LETTER = r"(?!(?<!\p{Greek})\p{Greek}(?!\p{Greek}))[\p{L}--\p{Common}]"
_TELLING_SCRIPTS = (
    "Hira Kana Hang Hani Latn Cyrl Grek Arab Hebr Deva Beng Gujr Guru Knda Mlym Sinh Taml Telu Thai Geor Armn"
)


@dataclass(frozen=True)
class VoiceLanguage:
    """What one voice speaks. Make it with `of`."""

    tag: str  # such as en-US, or de
    scripts: frozenset[str]  # ISO 15924 codes, such as Latn

    @classmethod
    def of(cls, name: str, also_reads: Iterable[str] = ()) -> "VoiceLanguage":
        """`name` is a code such as en_US or cmn. The voice reads that language's scripts, and those of `also_reads`."""
        tag = language_tag(name) or name
        likely = _cldr("likely_subtags")
        script = (likely.get(tag.replace("-", "_")) or likely.get(primary(tag)) or f"_{LATIN}").split("_")[1]
        return cls(tag, frozenset([*_SCRIPTS_OF_SYSTEM.get(script, [script]), *also_reads]))

    def reads_some_of(self, text: str) -> bool:
        return bool(_letters(self.scripts, "&&").search(text))

    def stumbles_on(self, text: str) -> bool:
        """Whether the text has a letter of a script that the voice cannot read."""
        return bool(_letters(self.scripts, "--").search(text))


def language_tag(name: str | None) -> str | None:
    """Return a tag such as en-US, given a code or a language's English name. Returns None for `auto` or nothing."""
    language, *rest = (name or "").strip().lower().replace("_", "-").split("-")
    if language in ("", "auto"):
        return None
    if len(language) > 3:
        language = _codes_by_name().get(language, language)
    language = _cldr("language_aliases").get(language, language).partition("_")[0]
    regions = [part.upper() for part in rest[:2] if _REGION.fullmatch(part)]
    return "-".join([_SYNONYMS.get(language, language), *regions[:1]])


def primary(tag: str) -> str:
    """Return the tag without its region."""
    return tag.partition("-")[0]


def likeliest_language(text: str) -> str | None:
    """Return the language that most often uses the text's script, which is only a guess for a shared script."""
    script = min(scripts_of(text), key=_TELLING_SCRIPTS.index, default=None)
    return script and _cldr("likely_subtags").get(f"und_{script}", "en").partition("_")[0]


def scripts_of(text: str) -> frozenset[str]:
    return frozenset(code for code in _TELLING_SCRIPTS.split() if _letters(frozenset([code]), "&&").search(text))


@cache
def _letters(scripts: frozenset[str], operator: str) -> regex.Pattern[str]:
    """Match a letter that is in the scripts (`&&`), or one that is not (`--`)."""
    members = "".join(rf"\p{{Script={script}}}" for script in sorted(scripts))
    return regex.compile(rf"(?V1)(?=[\p{{L}}{operator}[{members}]]){_LETTER}")


def _cldr(table: str) -> dict[str, str]:
    from babel.core import get_global

    return get_global(table)  # type: ignore[arg-type, return-value]


@cache
def _codes_by_name() -> dict[str, str]:
    from babel import Locale

    return {name.lower(): code for code, name in Locale("en").languages.items()}
