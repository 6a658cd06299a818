"""The SSML elements that change how their own text is said: `sub`, `say-as`, `spell` and `phoneme`.

Cartesia's inline phonemes are here too, since they stand for a `phoneme` with no text.
"""

from functools import partial

import regex

from voxwire.text.figures.say_as import say_as
from voxwire.text.language import Language
from voxwire.text.scanning import tags
from voxwire.text.scanning.arriving import Arriving
from voxwire.text.scanning.prose import Inset
from voxwire.text.segments import HIDDEN

_MAX_CONTENT_CHARS = 500  # an element that is not closed by then is passed over, and its text is spoken as usual
_NEEDED_ATTRIBUTE = {"sub": "alias", "say-as": "interpret-as", "phoneme": "ph"}
_SPELLED = ("characters", "spell-out", "verbatim", "letters")
_LETTER_A = regex.compile(r"\bA(?= )")
_INLINE_PHONEMES = regex.compile(r"<<([\p{L}\p{M}.]{1,8}(?:\|[\p{L}\p{M}.]{1,8})+)>>")


def element_at(source: Arriving, tag: tags.Tag, start: int) -> tuple[Inset, int] | None:
    """Return the element that `tag` opens, if it is one of these, and how many characters it has to read."""
    if tag.closes or not (tag.name == "spell" or _NEEDED_ATTRIBUTE.get(tag.name) in tag.attributes):
        return None
    content, closer, inside = "", "", start + len(tag.written)
    if not tag.is_empty:
        if not (match := source.search(regex.compile(tag.closer), inside, _MAX_CONTENT_CHARS)):
            return None
        content, closer = tags.with_tags_as(HIDDEN, source.text[inside : match.start()]), match[0]
    text = tags.unescaped(content.replace(HIDDEN, "")).strip()
    # An element with no text has only its tag for a mark to point to.
    shown = HIDDEN * len(tag.written) + content + HIDDEN * len(closer) if text else tag.written + content + closer
    if tag.name == "sub":
        alias = tag.attributes["alias"][:_MAX_CONTENT_CHARS]
        return Inset(shown, lambda _: alias), len(alias)
    if tag.name == "phoneme":
        is_ipa = tag.attributes.get("alphabet", "ipa").lower() == "ipa"
        ipa = tag.attributes["ph"].strip()[:_MAX_CONTENT_CHARS] if is_ipa else ""
        return Inset(shown, lambda _: text or ipa, ipa or None), max(len(text), len(ipa))
    kind = tag.attributes.get("interpret-as", "characters").strip().lower()
    return Inset(shown, partial(_said_as, text, kind, tag.attributes.get("format"))), len(text)


def inline_phonemes_at(source: Arriving, start: int) -> tuple[Inset, int] | None:
    """Return a word that is written as `<<h|ˈ|a|ɪ>>`, and how many characters it has to read."""
    if not (match := source.match(_INLINE_PHONEMES, start, _MAX_CONTENT_CHARS)):
        return None
    ipa = match[1].replace("|", "")
    return Inset(match[0], lambda _: ipa, ipa), len(ipa)


def _said_as(text: str, kind: str, format_: str | None, language: Language) -> str:
    if kind in ("expletive", "bleep"):
        return "beep"
    if kind in _SPELLED:
        said = say_as(text, "characters", language, format_)
        # Without the comma, espeak takes the letter A for the English article.
        return _LETTER_A.sub("A,", said) if language.startswith("en") else said
    return say_as(text, kind, language, format_)
