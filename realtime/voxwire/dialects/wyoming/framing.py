"""Reads and writes Wyoming's events: a line of JSON, then more JSON and a payload, whose lengths that line gives."""

import json
from typing import NamedTuple

from voxwire.base.bounded_json import JsonObject, json_object
from voxwire.base.errors import RequestError, quoted
from voxwire.base.throttle import Allowance
from voxwire.transports.tcp import TcpConnection


class WyomingEvent(NamedTuple):
    type: str
    data: JsonObject


async def read_event(connection: TcpConnection, max_bytes: int, allowance: Allowance) -> WyomingEvent:
    """Return the next event, without its payload. After a refusal, nobody can tell where the next one begins."""
    # An HTTP request, which any web page can send here, ends at its first byte and so never reaches its body.
    if await connection.peek() != b"{":
        raise RequestError("invalid_request", "this port speaks Wyoming, not HTTP or TLS: send a line of JSON")
    if (line := await connection.read_line(max_bytes)) is None:
        raise RequestError("too_large", f"the event's first line is over the limit of {max_bytes} bytes")
    with allowance.spending():
        header = json_object(line, "the event's first line")
    type_, data = header.get("type"), {} if header.get("data") is None else header["data"]
    if not (isinstance(type_, str) and isinstance(data, dict)):
        raise RequestError("invalid_request", "an event needs a type that is a string, and data that is an object")
    data_bytes, payload_bytes = _length(header, "data_length"), _length(header, "payload_length")
    if (size := len(line) + data_bytes + payload_bytes) > max_bytes:
        raise RequestError("too_large", f"the event has {size} bytes, and the limit is {max_bytes}")
    if data_bytes:
        more = await connection.read(data_bytes)
        with allowance.spending():
            data |= json_object(more, "the event's data")
    await connection.read(payload_bytes)
    return WyomingEvent(type_, {name: value for name, value in data.items() if value is not None})


def encode_event(type_: str, data: JsonObject | None = None, payload: bytes = b"") -> bytes:
    """The data follows the first line, because the `wyoming` package reads lines of only 64 KiB."""
    content = json.dumps(data).encode() if data else b""
    lengths = {name: len(part) for name, part in (("data_length", content), ("payload_length", payload)) if part}
    return b"".join((json.dumps({"type": type_, **lengths}).encode(), b"\n", content, payload))


def _length(header: JsonObject, name: str) -> int:
    if (length := header.get(name)) is None:
        return 0
    if type(length) is not int or not 0 <= length < 2**63:
        raise RequestError("invalid_request", f"{name} must be a number of bytes, got {quoted(length)}")
    return length
