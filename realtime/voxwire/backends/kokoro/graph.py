"""Reads Kokoro's ONNX export: its weights, and the stretches of its graph that run as they were exported."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.utils import Extractor

from voxwire.audio.pcm import Samples
from voxwire.base.errors import SetupError, first_line
from voxwire.base.onnx_sessions import cpu_session


class Subgraph:
    """A graph that is ready to run. Several threads may call it at once."""

    def __init__(self, model: Path | bytes, threads: int, saved_path: Path | None = None) -> None:
        """`saved_path` gets an optimised copy. A `model` that is a path must be such a copy."""
        self._session = cpu_session(model, threads, optimizes=isinstance(model, bytes), saved_path=saved_path)
        self._inputs = [value.name for value in self._session.get_inputs()]

    def __call__(self, *inputs: NDArray[Any]) -> list[Samples]:
        outputs: list[Samples] = self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))
        return outputs


class PartSource(Protocol):
    """An `Export`, or what was saved of one."""

    def weight(self, node_name: str, position: int) -> Samples: ...

    def dilation(self, node_name: str) -> int: ...

    def subgraph(self, inputs: Sequence[str], outputs: Sequence[str], threads: int) -> Subgraph: ...


class Export:
    """The float32 graph, whose nodes are found by name. Any name that is missing raises a SetupError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._model = onnx.load(path)
        except (OSError, DecodeError) as error:
            raise SetupError(f"{path} is not an ONNX model: {first_line(error)}") from error
        self._nodes = {node.name: node for node in self._model.graph.node}
        self._weights = {tensor.name: tensor for tensor in self._model.graph.initializer}

    def weight(self, node_name: str, position: int) -> Samples:
        """Return the constant that the node takes as its input at that position."""
        tensor = self._weights.get(self._node(node_name).input[position])
        if tensor is None or tensor.data_type != TensorProto.FLOAT:
            raise self._unknown(f"{node_name} has no float32 weights")
        return numpy_helper.to_array(tensor)

    def dilation(self, node_name: str) -> int:
        return int(helper.get_node_attr_value(self._node(node_name), "dilations")[0])

    def subgraph(self, inputs: Sequence[str], outputs: Sequence[str], threads: int) -> Subgraph:
        """Each name is an input of the whole graph, or a node that stands for its float32 output."""
        return Subgraph(self._extracted(inputs, outputs), threads)

    def _extracted(self, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        graph = self._model.graph
        declared = {value.name for value in (*graph.input, *graph.output)}
        tensors = {name: name if name in declared else self._node(name).output[0] for name in (*inputs, *outputs)}
        for tensor in set(tensors.values()) - declared - {value.name for value in graph.value_info}:
            graph.value_info.append(helper.make_tensor_value_info(tensor, TensorProto.FLOAT, None))
        model = Extractor(self._model).extract_model(*([tensors[name] for name in end] for end in (inputs, outputs)))
        return model.SerializeToString()

    def _node(self, name: str) -> onnx.NodeProto:
        if name not in self._nodes:
            raise self._unknown(f"it has no {name}")
        return self._nodes[name]

    def _unknown(self, cause: str) -> SetupError:
        return SetupError(f"{self._path} is not the float32 onnx/model.onnx of Kokoro-82M-v1.0-ONNX: {cause}")
