"""VoxCPM2's users write a description of the voice in brackets, before the text."""

import re

from voxwire.base.errors import RequestError

MAX_DESCRIPTION_CHARS = 500
NEUTRAL_DESCRIPTION = "a clear, calm adult voice, recorded in a quiet studio"

_BRACKETS = str.maketrans("()（）", "    ")
_LEADING_BRACKETS = re.compile(r"[(（]+([^()（）]*)(?:[)）]+(\s*(?=\w))?)?\s*")
_DESCRIBED = re.compile(rf"\s*[(（]([^()（）]{{1,{MAX_DESCRIPTION_CHARS}}})[)）]\s*(?=\S)")
_UNDECIDED = re.compile(rf"\s*(?:[(（][^()（）]{{0,{MAX_DESCRIPTION_CHARS}}}(?:[)）]\s*)?)?")


def leading_description(text: str) -> tuple[str | None, int]:
    """And where the words to speak begin. Brackets with nothing after them are spoken."""
    match = _DESCRIBED.match(text)
    return (match[1].strip(), match.end()) if match else (None, 0)


def may_yet_describe(text: str) -> bool:
    return bool(_UNDECIDED.fullmatch(text))


def with_description(text: str, description: str | None, is_continuation: bool) -> str:
    text = without_leading_brackets(text)
    # A bracket inside the description would end it early, and the rest would be spoken.
    if not (description := " ".join((description or "").translate(_BRACKETS).split())):
        return text
    if is_continuation:
        raise RequestError("invalid_request", "instructions cannot be used with a voice that has a transcript")
    return f"({description}){text}"


def without_leading_brackets(text: str) -> str:
    """The model would take them for a description of the voice, and not speak what is in them."""
    while match := _LEADING_BRACKETS.match(text):
        text = match[1] + ("" if match[2] is None else ", ") + text[match.end() :]
        text = text.strip(", ")
    return text
