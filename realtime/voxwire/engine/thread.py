"""The thread that loads the model, warms it up and runs the engine."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from voxwire.backends.base import Backend
from voxwire.base.model_settings import EngineConfig
from voxwire.engine.core import Engine
from voxwire.engine.costs import CostModel
from voxwire.engine.warm_up import warm_up


class EngineThread:
    """The model loads here too, since thread pools and the phonemiser belong to the thread that made them."""

    def __init__(
        self, load: Callable[[], Backend[Any, Any]], config: EngineConfig, keys: int, has_listeners: bool
    ) -> None:
        self._config, self._keys, self._has_listeners = config, keys, has_listeners
        self.warm: Future[Engine] = Future()
        self.stopped: Future[None] = Future()  # fails if the model did not load, or the engine died
        for future in (self.warm, self.stopped):
            future.set_running_or_notify_cancel()  # A waiter that gives up must not cancel them.
        # A daemon, so that Ctrl-C need not wait for a download.
        threading.Thread(target=self._run, args=(load,), name="voxwire-engine", daemon=True).start()

    def _run(self, load: Callable[[], Backend[Any, Any]]) -> None:
        try:
            # The weights are freed as this returns. To be at that when Python exits would abort the process.
            self._serve(load())
        except Exception as error:
            self.stopped.set_exception(error)
        else:
            self.stopped.set_result(None)

    def _serve(self, backend: Backend[Any, Any]) -> None:
        try:
            costs = warm_up(backend, time.monotonic) if self._has_listeners else CostModel()
            engine = Engine(backend, costs, self._config, time.monotonic, self._keys, self._has_listeners)
            self.warm.set_result(engine)
            engine.run()
        finally:
            backend.shut_down()
