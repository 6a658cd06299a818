"""Runs ONNX graphs. Nothing here imports `onnx`, which is slow to load and is needed only to cut a voice's graph."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from voxwire.audio.pcm import Samples
from voxwire.base.onnx_sessions import cpu_session

BLOCKED_DOMAIN = "com.microsoft.nchwc"  # ONNX Runtime's own operators, for channels that are stored in blocks

Feed = dict[str, NDArray[Any]]


class Network:
    """One ONNX graph, ready to run. Several threads may call it at once."""

    def __init__(self, model: Path | bytes, threads: int, optimized_path: Path | None = None) -> None:
        """The graph runs as it is, unless `optimized_path` says where to save an optimised copy."""
        self._session = cpu_session(model, threads, optimizes=optimized_path is not None, saved_path=optimized_path)
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]

    def __call__(self, feed: Mapping[str, NDArray[Any]]) -> list[Samples]:
        outputs: list[Samples] = self._session.run(self._outputs, {name: feed[name] for name in self._inputs})
        return outputs
