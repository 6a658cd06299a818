"""Moves bytes on plain TCP connections, paces a client that floods, and gives up on one that stops reading.

A socket is read only when the dialect asks for more, so TCP itself holds a fast sender back.
"""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Awaitable, Callable
from typing import NoReturn

from voxwire.base.throttle import Allowance, Throttle
from voxwire.config import LimitsConfig

_log = logging.getLogger(__name__)

_READ_BYTES = 65536
_LINGER_S = 2.0
_ACCEPT_RETRY_S = 0.1


class HungUp(Exception):
    """The connection is over: the client has left, or has read nothing for too long."""


class TcpConnection:
    """One client's socket. One task may read it while any number send."""

    def __init__(self, socket_: socket.socket, address: str, allowance: Allowance, send_timeout_s: float) -> None:
        self.address = address
        self._socket, self._allowance, self._send_timeout_s = socket_, allowance, send_timeout_s
        self._loop = asyncio.get_running_loop()
        self._unread = bytearray()
        self._sending = asyncio.Lock()
        self._is_midway = False  # A send was given up, so whatever followed would be read as its remainder.

    async def peek(self) -> bytes:
        """Return the next byte, and leave it to be read."""
        if not self._unread:
            await self._fill()
        return bytes(self._unread[:1])

    async def read_line(self, max_bytes: int) -> bytes | None:
        """Return the next line with its newline, or None as soon as it proves longer than `max_bytes`."""
        searched = 0
        while (end := self._unread.find(b"\n", searched, max_bytes)) < 0:
            if (searched := len(self._unread)) >= max_bytes:
                return None
            await self._fill()
        return await self.read(end + 1)

    async def read(self, size_bytes: int) -> bytes:
        while len(self._unread) < size_bytes:
            await self._fill()
        content = bytes(self._unread[:size_bytes])
        del self._unread[:size_bytes]
        return content

    async def send(self, content: bytes) -> None:
        async with self._sending:
            if self._is_midway:
                raise HungUp
            self._is_midway, sent = True, 0
            try:
                with contextlib.suppress(BlockingIOError):
                    sent = self._socket.send(content)
                if sent < len(content):  # A timer for each send would cost nearly as much as the send.
                    async with asyncio.timeout(self._send_timeout_s):
                        await self._loop.sock_sendall(self._socket, content[sent:])
            except OSError as error:
                raise HungUp from error
            self._is_midway = False

    async def linger(self) -> NoReturn:
        """End the output, and drop input until the client hangs up.

        Closing a socket that has unread input resets it, which can destroy the error that was just sent.
        """
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        while True:
            self._unread.clear()
            await self._fill()

    async def _fill(self) -> None:
        await self._allowance.wait()
        await asyncio.sleep(0)  # A read that finds bytes waiting would not give other sessions a turn.
        try:
            content = await self._loop.sock_recv(self._socket, _READ_BYTES)
        except OSError as error:
            raise HungUp from error
        if not content:
            raise HungUp
        with self._allowance.spending():
            self._unread += content


# Serves one connection. It calls its second argument once the client has sent a whole message.
Handler = Callable[[TcpConnection, Callable[[], None]], Awaitable[None]]


class TcpServer:
    """Accepts connections, and drops those that send no message in time or stay on after their handler has ended."""

    def __init__(self, handle: Handler, throttle: Throttle, limits: LimitsConfig, send_timeout_s: float) -> None:
        self._handle, self._throttle, self._limits, self._send_timeout_s = handle, throttle, limits, send_timeout_s
        self._unused: dict[asyncio.Timeout, None] = {}  # in order; past `max_connections`, the oldest is dropped

    async def serve(self, listener: socket.socket) -> None:
        """Run until cancelled, and then close the listener and every connection."""
        listener.setblocking(False)
        with listener:
            async with asyncio.TaskGroup() as connections:
                while True:
                    try:
                        socket_, (address, *_) = await asyncio.get_running_loop().sock_accept(listener)
                    except OSError:  # The process is out of files, or the client has already left.
                        await asyncio.sleep(_ACCEPT_RETRY_S)
                    else:
                        connections.create_task(self._serve_one(socket_, address))
                        await asyncio.sleep(0)

    async def _serve_one(self, socket_: socket.socket, address: str) -> None:
        connection = TcpConnection(socket_, address, Allowance(self._throttle), self._send_timeout_s)
        deadline = asyncio.timeout(None)
        try:
            with socket_, contextlib.suppress(HungUp, TimeoutError):
                async with deadline:
                    self._set_deadline(deadline, self._limits.header_timeout_s)
                    await self._handle(connection, lambda: self._set_deadline(deadline, None))
                    self._set_deadline(deadline, _LINGER_S)
                    await connection.linger()
        except Exception:  # A fault on one connection must not close the others.
            _log.exception("a TCP connection failed")
        finally:
            self._unused.pop(deadline, None)

    def _set_deadline(self, deadline: asyncio.Timeout, after_s: float | None) -> None:
        self._unused.pop(deadline, None)
        if deadline.expired():
            return
        deadline.reschedule(None if after_s is None else asyncio.get_running_loop().time() + after_s)
        if after_s is not None:
            self._unused[deadline] = None
        if len(self._unused) > self._limits.max_connections:
            del self._unused[oldest := next(iter(self._unused))]
            if not oldest.expired():
                oldest.reschedule(0)
