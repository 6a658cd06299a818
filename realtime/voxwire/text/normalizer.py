"""Turns a segment as it is written into the words that are said."""

from collections.abc import Mapping

import regex

from voxwire.text import chinese, english, markup
from voxwire.text.draft import Draft, rule
from voxwire.text.language import Language, detect
from voxwire.text.segments import Reading

_RULES = {"en": english.RULES, "zh": chinese.RULES, "other": []}
# Most sentences have only letters and plain punctuation, and need no rule of any language.
_NEEDS_RULES = regex.compile(
    r"[^\p{L}\p{M} ,;:!?'\"()—.，。！？、-]|\.(?!$)|\p{Lu}{2}|\b(?:vs|etc|St|Dr|[JS]r|[VX]|(?<=War )I)\b"
)
_LETTER = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"  # scripts without spaces have no words to keep
_EDGE = rf"(?!(?<={_LETTER}){_LETTER})"
_ENTRY = rf"(?V1){_EDGE}(?:\L<exact>|(?i:\L<any_case>)){_EDGE}"


class Lexicon:
    """An entry matches whole words. One with a capital matches only as it is written; any other, in any case."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._entries = {" ".join(written.split()): said for written, said in entries.items()}
        any_case = [written for written in self._entries if written == written.lower()]
        pattern = regex.compile(_ENTRY, exact=list(self._entries) or ["\0"], any_case=any_case or ["\0"])
        self.rules = [rule(r"(?<=\S)(?:\s{2,}|\n)(?=\S)", " "), (pattern, self._said)] if entries else []

    def _said(self, match: regex.Match[str]) -> str:
        return self._entries.get(match[0]) or self._entries.get(match[0].lower(), match[0])


def read(
    text: str, before: str, language: Language | None, lexicon: Lexicon, normalizes: bool, continues: bool
) -> Reading:
    """If it `continues` a sentence, rules see the end of what came `before`: "km" may follow a number."""
    context = before[-60:] if continues else ""
    draft = Draft(context + text)
    if not markup.PLAIN.fullmatch(draft.text):
        draft.apply(markup.ENCODING)
        draft.apply(markup.MARKUP if normalizes else ())
    draft.apply(lexicon.rules)
    if normalizes and _NEEDS_RULES.search(draft.text):
        draft.apply(_RULES[language or detect(draft.text, before[: len(before) - len(context)])])
    draft.drop_before(len(context))
    draft.apply(markup.TIDYING if normalizes else markup.SPACING)
    return Reading(draft.text, tuple([origin - len(context) for origin in draft.origins] if context else draft.origins))
