"""Which language a text is in, so that its figures are read in that language, or else left alone."""

from collections import defaultdict
from functools import cache
from typing import Any

import regex

from voxwire.text.common_words import ENGLISH_WORDS, FUNCTION_WORDS
from voxwire.text.language_tags import language_tag, primary

# An ISO 639 code such as `de`, with its region if that changes how figures are read, as in `en-GB`.
Language = str
UNKNOWN: Language = "other"

_REGIONS = {
    "en-GB": "en-gb en-uk en-ie en-au en-nz en-in en-za en-sg",  # The day comes before the month.
    "es-MX": "es-mx",
    "es-419": "es-419 es-us es-pr es-do es-gt es-hn es-ni es-pa es-pe es-sv",  # Decimals have a point.
    "pt-PT": "pt-pt",
    "de-CH": "de-ch",
}
_BY_REGION = {tag: language for language, tags in _REGIONS.items() for tag in tags.split()}

# The languages that share a script. Those with no rules are here so that they are not taken for their neighbours.
_SCRIPTS = {
    "Latin": "en de es fr it pt nl da fi id ms no pl sv tr vi ca cs et hr hu lt lv ro sk sl sw tl".split(),
    "Cyrillic": "ru uk be bg mk sr kk".split(),
    "Devanagari": "hi mr ne".split(),
    "Hangul": ["ko"],
    "Hebrew": ["he"],
    "Thai": ["th"],
    "Han": ["zh"],
}
_WORD = regex.compile(
    "|".join(rf"(?P<{script}>\p{{{script}}}[\p{{{script}}}\p{{M}}]*(?:'\p{{Latin}}+)?)" for script in _SCRIPTS)
    + r"|(?P<Kana>[\p{Hiragana}\p{Katakana}]+)|(?P<Other>[^\P{L}\p{Common}])"
)
# Tags, addresses, and the units and endings of numbers.
_NOT_WORDS = regex.compile(
    r"<[^<>]*>|(?<![!-~])[!-~]*?(?:[@/]|[a-z]\.[a-z]{2})[!-~]*"
    r"|(?<=\d ?)(?:[kcmµ]?[mgl]|[kMGT][BW]|°?[CF]|[ap]m|mph)\b|(?<=\d)[a-z]+"
)
_SCRIPT_OF = {language: script for script, shared in _SCRIPTS.items() for language in shared} | {"ja": "Kana"}
_UNSPACED = ("Han", "Kana", "Thai")
_WORD_LISTS = FUNCTION_WORDS | {"en": ENGLISH_WORDS}

# These are in log likelihood. They were chosen on the translations of Django's messages.
_HEAD_START = {"en": 3.0, "ru": 3.0, "hi": 3.0} | dict.fromkeys("de es fr it pt nl".split(), 2.0)
_COMMON_WORD, _SURE, _VERY_SURE = 4.0, 4.0, 20.0


def named(name: str | None) -> Language | None:
    """From a code such as `en-US`, or a name in English. None for `auto`."""
    tag = language_tag(name)
    return tag and _BY_REGION.get(tag.lower(), primary(tag))


def detect(text: str, before: str, earlier: Language = UNKNOWN) -> Language:
    """Return the language of a text, or `UNKNOWN` rather than a doubtful guess.

    A short text is settled by the text `before` it, and failing that by the language of the session's `earlier` text.
    """
    script, words = _main_script(text)
    earlier_script, earlier_words = _main_script(before)
    earlier_script = earlier_script or _SCRIPT_OF.get(earlier, "")
    is_borrowed_word = script == "Latin" and len(words) == 1 and earlier_script not in ("Latin", "")
    if not words or is_borrowed_word:
        return detect(before, "", earlier) if earlier_words else earlier
    if script in ("Han", "Kana"):
        return "ja" if "Kana" in (script, earlier_script) or any(map(_is_only_japanese, words)) else "zh"
    candidates = _SCRIPTS.get(script, [UNKNOWN])
    if len(candidates) == 1:
        return candidates[0]
    own = _scores(words, candidates)
    best, lead = _leader(own)
    if lead < _VERY_SURE and earlier_script == script:
        together, together_lead = _leader(_scores(earlier_words + words, candidates)) if earlier_words else (best, 0.0)
        likely = together if together_lead >= _SURE else earlier
        if likely in own and own[best] - own[likely] < 2 * _SURE:
            return likely
    return best if lead >= _SURE else UNKNOWN


def load_identifier() -> None:
    """A server that may have to guess calls this as it starts, because loading takes most of a second."""
    _identifier()
    _is_only_japanese("円")


def _main_script(text: str) -> tuple[str, list[str]]:
    """Return the script that the text is mostly in, and its words in that script."""
    found = [(match.lastgroup or "", match[0]) for match in _WORD.finditer(_NOT_WORDS.sub(" ", text))]
    weights: defaultdict[str, float] = defaultdict(float)
    for script, word in found:
        count = len(word) if script in _UNSPACED else 1
        # Other scripts borrow Latin words far more often than the reverse.
        weights["Han" if script == "Kana" else script] += count if script == "Latin" else 2.5 * count
    main = max(weights, key=weights.__getitem__, default="")
    if main == "Han" and any(script == "Kana" for script, _ in found):
        main = "Kana"
    words = [word for script, word in found if script == main]
    if main == "Latin":  # Initials and the letters of a formula belong to no language.
        is_shouted = sum(word.isupper() for word in words) > 2
        words = [word for word in words if word not in ("x", "z") and (is_shouted or not word.isupper() or word == "I")]
    return main if words else "", [word.lower() for word in words]


def _is_only_japanese(word: str) -> bool:
    """Whether it has a character, such as 円, that Japanese has and neither kind of Chinese does."""
    lacking = (character for character in word if not character.encode("gb2312", "ignore"))
    return any(each.encode("shift_jis", "ignore") and not each.encode("big5", "ignore") for each in lacking)


def _scores(words: list[str], candidates: list[Language]) -> dict[Language, float]:
    likelihoods = dict(_identifier().rank(f" {' '.join(words)} "))
    best, distinct = max(likelihoods[language] for language in candidates), set(words)
    return {
        language: likelihoods[language]
        - best
        + _HEAD_START.get(language, 0.0)
        + _COMMON_WORD * len(distinct & _WORD_LISTS.get(language, frozenset()))
        for language in candidates
    }


def _leader(scores: dict[Language, float]) -> tuple[Language, float]:
    first, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    return first, scores[first] - scores[second]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages([language for shared in _SCRIPTS.values() if shared[1:] for language in shared])
    return identifier
