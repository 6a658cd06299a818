"""Lets a dialect word every refusal under its paths, even those that come before its routes are reached."""

from collections.abc import Callable
from typing import NamedTuple

from starlette.types import Scope

from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError


class ErrorForm(NamedTuple):
    """How one API tells of errors. The server puts it in the scope of each request to that API, as `error_form`."""

    shape: str  # of an HTTP error, for the OpenAPI description
    response: Callable[[RequestError, int, Scope], tuple[int, JsonObject]]  # given the usual status, its own and a body
    event: Callable[[RequestError, Scope], JsonObject]  # the last message of a socket
    close_code: Callable[[RequestError], int]
    refuses_handshake: Callable[[Scope], bool]  # If so, a socket that is not admitted gets an HTTP error.
