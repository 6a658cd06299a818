"""Which language's rules read a text. Only English and Chinese have any."""

from functools import cache
from typing import Any, Literal

import regex

from voxwire.text.english_words import UNITS

Language = Literal["en", "zh", "other"]

_NAMES: dict[str, Language] = {"en": "en", "english": "en", "zh": "zh", "cmn": "zh", "chinese": "zh", "mandarin": "zh"}
_IN_LATIN_SCRIPT = "en da de es fi fr id it ms nl no pl pt sv sw tl tr vi".split()
# In log likelihood, over English. A few words can look like anything, and English is the likeliest.
_SURE, _VERY_SURE, _ENOUGH_WORDS = 6.0, 25.0, 3
_ENGLISH = frozenset("the and you your with that this are it from or".split())
_KANA, _HAN = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]"), regex.compile(r"\p{Han}")
_LATIN_WORD, _OTHER_LETTER = regex.compile(r"\p{Latin}+"), regex.compile(r"[^\P{L}\p{Latin}\p{Common}]")


def named(name: str | None) -> Language | None:
    """From a code such as `en-US`, or a name in English. None for `auto`."""
    name = (name or "").strip().lower().replace("_", "-").partition("-")[0]
    return None if name in ("", "auto") else _NAMES.get(name, "other")


def detect(text: str, before: str) -> Language:
    """`before` is the text that led up to it, which decides for a short one."""
    words, whole = _LATIN_WORD.findall(text), f"{before} {text}"
    own_script = _OTHER_LETTER.findall(text if len(words) > 1 or _OTHER_LETTER.search(text) else whole)
    if own_script and 2 * len(own_script) >= len(words):
        return "zh" if _HAN.search("".join(own_script)) and not _KANA.search(whole) else "other"
    telling = [word.lower() for word in _LATIN_WORD.findall(whole) if word not in UNITS and not word.isupper()]
    if not telling:
        return "en"
    scores = dict(_identifier().rank(" ".join(telling)))
    is_weak = "".join(telling).isascii() and (len(set(telling)) < _ENOUGH_WORDS or not _ENGLISH.isdisjoint(telling))
    return "en" if max(scores.values()) - scores["en"] < (_VERY_SURE if is_weak else _SURE) else "other"


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages(_IN_LATIN_SCRIPT)
    return identifier
