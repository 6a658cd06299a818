"""Matches a request's language and text to the model's own voices, and says what to do when none fits.

This applies only to models whose voices each speak one language. Any other model takes every language as it comes.
"""

from collections.abc import Sequence

import regex

from voxwire.backends.base import Capabilities, Voice
from voxwire.base.errors import RequestError, quoted
from voxwire.text.language_tags import language_tag, likeliest_language, primary

_TAG = regex.compile(r"<[^<>]{1,200}>")  # Markup is written in Latin letters, and is not spoken.
_LISTED_LANGUAGES = 12


class VoiceChooser:
    """Picks a voice by its language, and words the refusals."""

    def __init__(self, capabilities: Capabilities, voices: Sequence[Voice]) -> None:
        self._advise = capabilities.how_to_add_voice
        self._first_by_tag: dict[str, Voice] = {}
        for voice in voices:
            if voice.language:
                self._first_by_tag.setdefault(voice.language.tag, voice)

    def for_language(self, default: Voice, language: str | None) -> Voice:
        """Return the voice of a request that names none: of its region if possible, and the default if that fits."""
        if not default.language or not (tag := language_tag(language)):
            return default
        voices = {default.language.tag: default}
        voices |= {own: voice for own, voice in self._first_by_tag.items() if own not in voices}
        return voices.get(tag) or next((voices[own] for own in voices if primary(own) == primary(tag)), default)

    def language_refusal(self, language: str | None) -> RequestError | None:
        """Return the error for a language that no loaded voice speaks."""
        if not self._first_by_tag or not (tag := language_tag(language)) or self._speaker_of(tag):
            return None
        tags = list(self._first_by_tag)
        spoken = ", ".join(tags[:_LISTED_LANGUAGES]) + "…" * (len(tags) > _LISTED_LANGUAGES)
        cause = f"no loaded voice speaks the language {quoted(language)}, only {spoken}"
        return RequestError("unsupported", f"{cause}; {self._advise(tag)}", "language")

    def script_refusal(self, voice: Voice, text: str) -> RequestError | None:
        """Return the error for a text that has letters, none of which the voice can read."""
        if not voice.language or not voice.language.stumbles_on(text):
            return None
        text = _TAG.sub(" ", text)
        if voice.language.reads_some_of(text) or not voice.language.stumbles_on(text):
            return None
        guess = likeliest_language(text) or "und"
        readers = (it for it in self._first_by_tag.values() if it.language and not it.language.stumbles_on(text))
        reader = self._speaker_of(guess) or next(readers, None)
        remedy = f"ask for the voice {reader.name}" if reader else self._advise(guess)
        cause = f"the voice {quoted(voice.name)} speaks {voice.language.tag}, and cannot read the script of this text"
        return RequestError("unsupported", f"{cause}; {remedy}", "input")

    def _speaker_of(self, tag: str) -> Voice | None:
        return next((voice for own, voice in self._first_by_tag.items() if primary(own) == primary(tag)), None)


class ScriptCheck:
    """Refuses one utterance if its voice is about to stumble, and can read none of the text that has come so far."""

    def __init__(self, chooser: VoiceChooser, voice: Voice) -> None:
        self._chooser, self._voice, self._has_passed = chooser, voice, False

    def __call__(self, next_spoken: str, text_so_far: str) -> None:
        language = self._voice.language
        if self._has_passed or not language or not language.stumbles_on(next_spoken):
            return
        if refusal := self._chooser.script_refusal(self._voice, text_so_far):
            raise refusal
        self._has_passed = True


def speaks(voice: Voice, language: str | None) -> bool:
    """Return false only if the voice has a language of its own, and `language` names another."""
    if not voice.language or not (tag := language_tag(language)):
        return True
    return primary(tag) == primary(voice.language.tag)


def reading_language(voice: Voice | None, language: str | None) -> str | None:
    """Return the tag whose rules read figures for the voice, if it has a language. A request may choose the region."""
    if not (voice and voice.language):
        return None
    tag = language_tag(language) or ""
    return tag if "-" in tag and speaks(voice, tag) else voice.language.tag
