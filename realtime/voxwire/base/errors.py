"""The kinds of failure that are explained to people, not dumped as tracebacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Code = Literal[
    "invalid_request",
    "unknown_voice",
    "unsupported",
    "too_large",
    "unauthorized",
    "rate_limited",
    "overloaded",
    "timeout",
    "internal",
]
Reason = Literal["complete", "cancelled", "length_limit", "error"]  # why an utterance ended


class RequestError(Exception):
    """Ends one message or utterance. The client sees the code and the message."""

    def __init__(self, code: Code, message: str, param: str | None = None, retry_after_s: int | None = None) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message
        self.param = param  # the field at fault, where one is
        self.retry_after_s = retry_after_s or (1 if code in ("overloaded", "rate_limited") else None)

    def copy(self) -> "RequestError":
        """Return the same error without its traceback, which keeps alive whatever its frames refer to."""
        return RequestError(self.code, self.message, self.param, self.retry_after_s)


class SetupError(Exception):
    """Ends a command. The operator sees the message."""


class EngineLost(SetupError):
    """The model can no longer speak, so the process must end, whatever its threads are doing."""


@contextmanager
def attempting(action: str) -> Iterator[None]:
    """Turn a refusal by the operating system into a `SetupError` that says "cannot", the action, and why."""
    try:
        yield
    except OSError as error:
        raise SetupError(f"cannot {action}: {error.strerror}") from error


def quoted(value: object, max_chars: int = 60) -> str:
    """A user's value as it may stand in a message or a log: escaped, on one line, and short."""
    text = repr(value[:max_chars] if isinstance(value, str) else value)
    return text if len(text) <= max_chars else text[:max_chars] + "…"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
