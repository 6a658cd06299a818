"""VoxCPM2's users write a description of the voice in brackets, before the text."""

import re

MAX_DESCRIPTION_CHARS = 500
_DESCRIBED = re.compile(rf"\s*[(（]([^()（）]{{1,{MAX_DESCRIPTION_CHARS}}})[)）]\s*(?=\S)")
_UNDECIDED = re.compile(rf"\s*(?:[(（][^()（）]{{0,{MAX_DESCRIPTION_CHARS}}}(?:[)）]\s*)?)?")


def leading_description(text: str) -> tuple[str | None, int]:
    """And where the words to speak begin. Brackets with nothing after them are spoken."""
    match = _DESCRIBED.match(text)
    return (match[1].strip(), match.end()) if match else (None, 0)


def may_yet_describe(text: str) -> bool:
    return bool(_UNDECIDED.fullmatch(text))
