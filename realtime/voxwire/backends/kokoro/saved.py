"""Keeps the parts of Kokoro's export on disk, so that only its first start reads, cuts and optimises the whole."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from voxwire.audio.pcm import Samples
from voxwire.backends.graph_cache import GraphCache
from voxwire.backends.kokoro.graph import Export, Subgraph
from voxwire.backends.kokoro.renderer import Renderer

_WRITING_MODULES = "blocks", "graph", "renderer", "saved"


class _Dilations(BaseModel):
    by_node: dict[str, int] = {}


def load_renderer(graph: Path, checksum: str, threads: int, cache_dir: Path) -> Renderer:
    """Use the saved parts of the export that has this checksum, or else save them while loading it."""
    built: list[Renderer] = []

    def prepare(folder: Path) -> _Dilations:
        export = _SavingExport(graph, folder)
        built.append(Renderer(export, threads))
        return export.dilations

    entry = GraphCache(cache_dir, "kokoro", _WRITING_MODULES, _Dilations).entry([checksum], prepare)
    return built[0] if built else Renderer(_SavedParts(*entry) if entry else Export(graph), threads)


class _SavingExport(Export):
    """Saves each part that it is asked for."""

    def __init__(self, path: Path, folder: Path) -> None:
        super().__init__(path)
        self._folder, self.dilations = folder, _Dilations()

    def weight(self, node_name: str, position: int) -> Samples:
        np.save(self._folder / _file_name(".npy", node_name, position), weight := super().weight(node_name, position))
        return weight

    def dilation(self, node_name: str) -> int:
        return self.dilations.by_node.setdefault(node_name, super().dilation(node_name))

    def subgraph(self, inputs: Sequence[str], outputs: Sequence[str], threads: int) -> Subgraph:
        path, model = self._folder / _file_name(".onnx", inputs, outputs), self._extracted(inputs, outputs)
        path.write_bytes(model)  # ONNX Runtime would report a full disk as a fault of the model.
        return Subgraph(model, threads, saved_path=path)


class _SavedParts:
    def __init__(self, folder: Path, dilations: _Dilations) -> None:
        self._folder, self._dilations = folder, dilations

    def weight(self, node_name: str, position: int) -> Samples:
        weight: Samples = np.load(self._folder / _file_name(".npy", node_name, position))
        return weight

    def dilation(self, node_name: str) -> int:
        return self._dilations.by_node[node_name]

    def subgraph(self, inputs: Sequence[str], outputs: Sequence[str], threads: int) -> Subgraph:
        return Subgraph(self._folder / _file_name(".onnx", inputs, outputs), threads)


def _file_name(suffix: str, *request: object) -> str:
    return hashlib.sha256(repr(request).encode()).hexdigest()[:16] + suffix
