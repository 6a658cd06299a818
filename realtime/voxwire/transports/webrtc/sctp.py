"""Limits the CPU time and the memory that a peer's data channels can take.

aiortc announces a largest message and a receive window, and enforces neither. This module reaches into its SCTP
transport, and pyproject.toml pins the versions that it is known to fit.
"""

from collections.abc import Callable
from typing import Any

from aiortc import RTCPeerConnection
from aiortc.rtcsctptransport import LOCAL_MAX_MESSAGE_SIZE, DataChunk, tsn_plus_one
from aiortc.utils import uint32_gt

from voxwire.base.errors import RequestError
from voxwire.base.throttle import Allowance

_MAX_FRAGMENTS = 1024  # of one message; a browser cuts the largest into about 230
_MAX_EARLY_CHUNKS = 1024  # that wait for a lost one; later ones are dropped, and the peer sends them again
_MAX_STREAMS = 256  # open, or not yet closed by the peer


def guard_data_channels(peer: RTCPeerConnection, allowance: Allowance, refuse: Callable[[RequestError], None]) -> None:
    """Read the channels only as fast as the allowance lets. Late acknowledgements then slow the sender.

    A peer that goes past a limit is reported to `refuse`, and nothing more that it sends is kept.
    """
    sctp: Any = peer.sctp
    if sctp is None:
        return
    handle, receive = sctp._handle_data, sctp._receive_data_chunk
    is_refused = False

    async def paced(packet: bytes) -> None:
        if is_refused:
            return
        await allowance.wait()
        with allowance.spending():  # The handler awaits only sends of UDP, which never suspend.
            await handle(packet)
            if max(len(sctp._inbound_streams), len(sctp._data_channels)) > _MAX_STREAMS:
                stop(f"the peer has opened more than {_MAX_STREAMS} data channels")

    async def bounded(chunk: DataChunk) -> None:
        if chunk.tsn != tsn_plus_one(sctp._last_received_tsn):
            if len(sctp._sack_misordered) >= _MAX_EARLY_CHUNKS:
                sctp._sack_needed = True
                return
        elif problem := _size_problem(sctp, chunk):
            stop(problem)
        if not is_refused:
            await receive(chunk)

    def stop(problem: str) -> None:
        nonlocal is_refused
        is_refused = True
        refuse(RequestError("too_large", problem))

    sctp._handle_data, sctp._receive_data_chunk = paced, bounded


def _size_problem(sctp: Any, chunk: DataChunk) -> str | None:
    """Measure the message that `chunk`, the next in order, continues. Messages are never interleaved."""
    waiting = (held for stream in sctp._inbound_streams.values() for held in stream.reassembly)
    sizes = [len(held.user_data) for held in waiting if uint32_gt(chunk.tsn, held.tsn)] + [len(chunk.user_data)]
    if sum(sizes) > LOCAL_MAX_MESSAGE_SIZE:
        return (
            f"a message on a data channel is over the limit of {LOCAL_MAX_MESSAGE_SIZE} bytes: "
            "send long text in appends, or on the call's WebSocket"
        )
    if len(sizes) > _MAX_FRAGMENTS:
        return f"a message on a data channel is in more than {_MAX_FRAGMENTS} fragments"
    return None
