"""Runs the application on uvicorn."""

import asyncio
import contextlib
import gc
import logging
import socket
import sys

import uvicorn

from voxwire.app import Application
from voxwire.config import Config
from voxwire.errors import SetupError
from voxwire.session.service import Service
from voxwire.transports.http.requests import MAX_BODY_BYTES

_log = logging.getLogger(__name__)

# A message over the limit is still read, so that its refusal can name its utterance. Past this, the socket closes.
# vLLM-Omni's socket takes a recording in one message.
_READABLE_MESSAGES = 4


class Server:
    def __init__(self, config: Config, application: Application) -> None:
        """Takes the port at once, so that a clash shows before the model loads."""
        self._application = application
        self._socket = _listen(config.host, config.port)
        host = f"[{config.host}]" if ":" in config.host else config.host
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                application.asgi,
                ws="websockets-sansio",
                ws_per_message_deflate=False,
                ws_max_size=max(_READABLE_MESSAGES * config.limits.max_message_bytes, MAX_BODY_BYTES),
                lifespan="off",
                log_config=None,
                log_level="warning",
                timeout_graceful_shutdown=2,
            )
        )
        self.ready = asyncio.Event()

    def run(self) -> None:
        # The engine and the event loop share the GIL; the default lets either hold it for 5 ms.
        sys.setswitchinterval(0.0005)
        with asyncio.Runner(loop_factory=self._uvicorn.config.get_loop_factory()) as runner:
            runner.run(self.serve())

    async def serve(self) -> None:
        model = asyncio.create_task(self._application.run(self._announce))
        model.add_done_callback(lambda _: self.stop())
        try:
            await self._uvicorn.serve([self._socket])
        finally:
            model.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await model

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    def _announce(self, service: Service) -> None:
        gc.freeze()  # A full collection over torch's objects stalls every listener for a tenth of a second.
        engine = service.engine
        pace = "true" if engine.realtime else "false (one stream is slower than it plays on this machine)"
        _log.info(
            "ready at %s: %s (%s), realtime: %s",
            self.url,
            engine.capabilities.model,
            engine.capabilities.description,
            pace,
        )
        self.ready.set()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SetupError(
            f"cannot listen on {host} port {port}: {error.strerror}. Try another --host or --port."
        ) from error
