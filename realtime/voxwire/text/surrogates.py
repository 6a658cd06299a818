"""JavaScript cuts strings by UTF-16 unit, so one character can arrive as two halves."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")


class SurrogateJoiner:
    def __init__(self) -> None:
        self._held = ""

    def push(self, text: str) -> str:
        """Whole characters. A half that has no partner becomes U+FFFD."""
        text, self._held = self._held + text, ""
        if not _SURROGATE.search(text):
            return text
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
