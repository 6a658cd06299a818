"""Whole numbers in words, by Unicode's CLDR rules."""

from functools import cache

from unicode_rbnf import RbnfEngine

MAX_DIGITS = 15  # a longer run is read digit by digit


def spelled(number: int, language: str, style: str = "cardinal") -> str:
    text: str = _engine(language).format_number(number, ruleset_names=[f"spellout-{style}"]).text
    return text.replace("-", " ")


@cache
def _engine(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)
