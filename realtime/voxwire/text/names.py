"""What a voice may be called."""

import unicodedata

_MAX_NAME_CHARS = 64
# Clients write names into pages unescaped, and put them in URL paths.
_UNSAFE = {"<>": "an angle bracket", "&": "an ampersand", "\"'`": "a quote", "/\\": "a slash"}
_JOINERS = "\u200c\u200d"  # Some scripts spell with these.


def is_safe_name(name: str) -> bool:
    return name_fault(name) is None


def name_fault(name: str) -> str | None:
    """Return the rule that the name breaks, worded to follow "a voice's name", or None if it breaks none."""
    if not 0 < len(name) <= _MAX_NAME_CHARS:
        return f"must have 1 to {_MAX_NAME_CHARS} characters, not {len(name)}"
    if not name.strip("."):
        return "cannot be only dots"
    unsafe = next(filter(None, map(_described_if_unsafe, name)), None)
    return unsafe and f"cannot have {unsafe}"


def _described_if_unsafe(character: str) -> str | None:
    category, code = unicodedata.category(character), f"U+{ord(character):04X}"
    if character.isprintable() or category == "Zs" or character in _JOINERS:
        return next((words for characters, words in _UNSAFE.items() if character in characters), None)
    if category == "Cc":
        return f"the control character {code}"
    if unicode_name := unicodedata.name(character, ""):
        return f"the invisible character {code} ({unicode_name.lower()})"
    return f"the unknown character {code}"
