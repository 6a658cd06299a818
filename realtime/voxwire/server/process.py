"""Runs the application on uvicorn."""

import asyncio
import contextlib
import faulthandler
import logging
import signal
import ssl
import sys
from collections.abc import Callable, Generator
from typing import Any, NoReturn

import uvicorn

from voxwire.base.errors import SetupError
from voxwire.base.memory import settle_collector
from voxwire.config import Config
from voxwire.dialects.openai.requests import MAX_BODY_BYTES
from voxwire.runtime.runtime import stuck_after_s
from voxwire.server.app import Application
from voxwire.server.connections import paced_websockets, sweep
from voxwire.server.exposure import check_exposure, listen, listen_for_wyoming, tcp_url_of, tls_files, url_of
from voxwire.session.service import Service

_log = logging.getLogger(__name__)

# A message over the limit is still read, so that its refusal can name its utterance. Past this, the socket closes.
# vLLM-Omni's socket takes a recording in one message.
_READABLE_MESSAGES = 4
_FROZEN_MARGIN_S = 30.0
_MAX_OPEN_FILES = 65536
_OWN_FILES = 64  # for the model, the voices and the event loop


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Leave signals alone, because uvicorn's handlers would cut every socket at once."""
        yield


class Server:
    """Listens on a port, runs the application there, and drains it when told to stop."""

    def __init__(self, config: Config, application: Application) -> None:
        """Take the port at once, so that a clash shows before the model loads."""
        self._config, self._application = config, application
        check_exposure(config)
        tls: dict[str, Any] = tls_files(config.tls)
        self._socket = listen(config.host, config.port)
        self.url = url_of(config, self._socket.getsockname()[1])
        try:
            self._wyoming_socket = listen_for_wyoming(config)
        except SetupError:
            self._socket.close()
            raise
        self.wyoming_url = tcp_url_of(self._wyoming_socket) if self._wyoming_socket else None
        self._uvicorn = _Uvicorn(
            uvicorn.Config(
                application.asgi,
                http="h11",
                ws=paced_websockets(application.throttle),
                ws_per_message_deflate=False,
                ws_max_size=max(_READABLE_MESSAGES * config.limits.max_message_bytes, MAX_BODY_BYTES),
                lifespan="off",
                log_config=None,
                log_level="warning",
                server_header=False,
                timeout_graceful_shutdown=2,
                ssl_context_factory=_without_tickets if tls else None,
                **tls,
            )
        )
        self.ready = asyncio.Event()
        self._stopping: asyncio.Task[None] | None = None

    def run(self) -> None:
        """Run as the whole process, with its signals and limits."""
        # The engine and the event loop share the GIL; the default lets either hold it for 5 ms.
        sys.setswitchinterval(0.0005)
        _allow_many_sockets(self._config.limits.max_connections)
        with asyncio.Runner(loop_factory=self._uvicorn.config.get_loop_factory()) as runner:
            loop = runner.get_loop()
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda number, _: loop.call_soon_threadsafe(self._on_signal, number))
            pulse = loop.create_task(self._prove_alive())
            try:
                runner.run(self.serve())
            finally:
                pulse.cancel()
                faulthandler.cancel_dump_traceback_later()

    async def serve(self) -> None:
        limits, send_timeout_s = self._config.limits, self._application.send_timeout_s
        model = asyncio.create_task(self._application.run(self._announce))
        model.add_done_callback(lambda _: setattr(self._uvicorn, "should_exit", True))
        connections = self._uvicorn.server_state.connections
        sweeper = asyncio.create_task(
            sweep(connections, limits.header_timeout_s, send_timeout_s, limits.max_connections)
        )
        wyoming = asyncio.create_task(self._serve_wyoming())
        try:
            await self._uvicorn.serve([self._socket])
        finally:
            sweeper.cancel()
            wyoming.cancel()
            model.cancel()
            await asyncio.wait([wyoming])
            with contextlib.suppress(asyncio.CancelledError):
                await model

    def stop(self, drain_s: float = 0.0) -> None:
        """Stop the server. Utterances under way get `drain_s` to finish, and then fail."""

        async def drain() -> None:
            await self._application.drain(drain_s)
            self._uvicorn.should_exit = True

        if self._stopping:
            self._stopping.cancel()
        self._stopping = asyncio.create_task(drain())

    async def _serve_wyoming(self) -> None:
        if self._wyoming_socket:
            await self._application.wyoming.serve(self._wyoming_socket)

    def _on_signal(self, number: int) -> None:
        drain_s = self._config.limits.drain_timeout_s if number == signal.SIGTERM and not self._stopping else 0.0
        _log.info("stopping: utterances under way have %g s to finish", drain_s)
        self.stop(drain_s)

    async def _prove_alive(self) -> NoReturn:
        """Keep postponing a timer that ends the process. Unlike the watchdog, it works while the GIL is held."""
        await self.ready.wait()
        assert self._application.service
        limit_s = stuck_after_s(self._application.service.engine, self._config.engine.stuck_timeout_s)
        while True:
            faulthandler.dump_traceback_later(limit_s + _FROZEN_MARGIN_S, exit=True)
            await asyncio.sleep(_FROZEN_MARGIN_S / 3)

    def _announce(self, service: Service) -> None:
        settle_collector()
        engine = service.engine
        pace = "true" if engine.realtime else "false (one stream is slower than it plays on this machine)"
        model = engine.capabilities
        if self.wyoming_url:
            _log.info("Wyoming listens at %s", self.wyoming_url)
        _log.info("ready at %s: %s (%s), realtime: %s", self.url, model.model, model.description, pace)
        self.ready.set()


def _without_tickets(_: uvicorn.Config, usual_context: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    """Send no TLS 1.3 tickets. The threaded `websockets` client can hang if one comes while it sends its request."""
    context = usual_context()
    context.num_tickets = 0
    return context


def _allow_many_sockets(max_connections: int) -> None:
    """Raise the limit on open files, whose usual 1,024 would be reached before `limits.max_connections`."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        needed = max_connections + _OWN_FILES
        wanted = max(needed, _MAX_OPEN_FILES)
        wanted = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY and limit < needed:
            _log.warning(
                "the limit on open files is %d, and limits.max_connections = %d needs %d, so connections will be "
                "dropped before that: raise it with ulimit -n, or lower the setting",
                *(limit, max_connections, needed),
            )
