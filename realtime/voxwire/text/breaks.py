"""SSML's `<break time="500ms"/>`."""

import re

from voxwire.base.errors import RequestError, quoted

_MAX_BREAK_S = 10.0
_STRENGTHS_S = {"none": 0.0, "x-weak": 0.1, "weak": 0.2, "medium": 0.4, "strong": 0.7, "x-strong": 1.2}
_ATTRIBUTE = re.compile(r"""(time|strength)\s*=\s*(["']?)([\w.-]+)\2""")
_TIME = re.compile(r"(\d+\.?\d*|\.\d+)(ms|s)", re.ASCII)

BREAK = re.compile(r"<break(?:[\s/][^<>]{0,32})?>", re.IGNORECASE)


def break_s(tag: str) -> float:
    inside = tag.lower().partition(">")[0].removeprefix("<break").rstrip("/").strip()
    name, _, value = match.groups() if (match := _ATTRIBUTE.fullmatch(inside or "strength=medium")) else ("", "", "")
    if name == "strength" and value in _STRENGTHS_S:
        return _STRENGTHS_S[value]
    if name == "time" and (time := _TIME.fullmatch(value)):
        seconds = float(time[1]) / (1000 if time[2] == "ms" else 1)
        if seconds <= _MAX_BREAK_S:
            return seconds
    rule = f'a time of up to {_MAX_BREAK_S:g} s, as in <break time="500ms"/>'
    raise RequestError("invalid_request", f"a break must have {rule}; got {quoted(tag)}")
