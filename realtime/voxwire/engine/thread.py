"""The thread that loads the model, warms it up and runs the engine."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from voxwire.backends.base import Backend
from voxwire.engine.core import Engine
from voxwire.engine.warm_up import warm_up
from voxwire.settings import EngineConfig


class EngineThread:
    """The model loads here too, since thread pools and the phonemiser belong to the thread that made them."""

    def __init__(self, load: Callable[[], Backend[Any, Any]], config: EngineConfig, keys: int) -> None:
        self.warm: Future[Engine] = Future()
        self.stopped: Future[None] = Future()  # fails if the model did not load, or the engine died
        for future in (self.warm, self.stopped):
            future.set_running_or_notify_cancel()  # A waiter that gives up must not cancel them.
        # A daemon, so that Ctrl-C need not wait for a download.
        threading.Thread(target=self._run, args=(load, config, keys), name="voxwire-engine", daemon=True).start()

    def _run(self, load: Callable[[], Backend[Any, Any]], config: EngineConfig, keys: int) -> None:
        try:
            backend = load()
            engine = Engine(backend, warm_up(backend, time.monotonic), config, time.monotonic, keys)
            self.warm.set_result(engine)
            engine.run()
        except Exception as error:
            self.stopped.set_exception(error)
        else:
            self.stopped.set_result(None)
