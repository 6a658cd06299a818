"""Prepares text for the voices that do not use espeak, whose phonemisers silently drop what they do not know."""

import unicodedata
from collections.abc import Set
from itertools import cycle, islice

import regex

from voxwire.text.figures.numerals import MAX_DIGITS, spelled
from voxwire.text.language_tags import VoiceLanguage, primary

_CONTROLS = "^$_"  # the symbols for a sentence's start, its end and a pad
_VOWELS = "aeiouаеиоуіαεηιο"
_BABBLED_WORDS = 14
_NUMBER = regex.compile(rf"\d{{1,{MAX_DIGITS}}}")
_HEBREW_POINTS = regex.compile(r"(?V1)[\p{Hebrew}&&\p{Mn}]")
_HEBREW_WORD = regex.compile(r"(?V1)[\p{Hebrew}&&[\p{L}\p{Mn}]]{2,}")


def known_letters(text: str, known: Set[str]) -> list[str]:
    """Return the text as a voice that reads letters knows it. Most such voices have only small letters."""
    letters = list[str]()
    for character in text:
        forms = [unicodedata.normalize(form, it) for form in ("NFD", "NFC") for it in (character, character.lower())]
        letters += next((form for form in forms if known >= set(form)), forms[1])
    return [letter for letter in letters if letter not in _CONTROLS]


def with_numbers_in_words(text: str, language: VoiceLanguage) -> str:
    """Return the text with its digits written out, if CLDR has rules for the language."""
    try:
        return _NUMBER.sub(lambda digits: spelled(int(digits[0]), primary(language.tag), "numbering"), text)
    except ValueError:
        return text


def evenly_pointed(hebrew: str) -> str:
    """Remove the vowel points unless every word has them. Given any, piper-tts adds none, and skips the bare words."""
    is_pointed = all(map(_HEBREW_POINTS.search, _HEBREW_WORD.findall(hebrew)))
    return hebrew if is_pointed else _HEBREW_POINTS.sub("", hebrew)


def babble(letters: str, language: VoiceLanguage) -> str:
    """Return a sentence of made-up words, from those of the letters that are in the language's script."""
    # Each is doubled, since a Greek letter alone would count as a symbol.
    own = sorted({letter.lower() for letter in letters if language.reads_some_of(2 * letter)})
    vowels, consonants = [it for it in own if it in _VOWELS], [it for it in own if it not in _VOWELS]
    syllables = map("".join, zip(cycle(consonants or own), cycle(vowels or own)))
    return " ".join("".join(islice(syllables, 2 + index % 2)) for index in range(_BABBLED_WORDS)) + "."
