"""Finds nodes in an ONNX graph by its structure, since names differ by voice."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from voxwire.backends.piper.networks import Network

END = 1 << 40  # as a slice's end


class UnknownStructureError(Exception):
    """The graph is not laid out as VITS is."""


class Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._nodes: list[onnx.NodeProto] = list(model.graph.node)
        self._writers = {name: index for index, node in enumerate(self._nodes) for name in node.output}
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}

    def has(self, tensor: str) -> bool:
        return tensor in self._weights or tensor in self._writers

    def first(self, op_type: str) -> onnx.NodeProto:
        return self._one([node for node in self._nodes if node.op_type == op_type], op_type)

    def reader(self, tensor: str, op_type: str) -> onnx.NodeProto:
        return self._one([node for node in self._nodes if node.op_type == op_type and tensor in node.input], op_type)

    def upstream(self, tensor: str, op_type: str) -> onnx.NodeProto:
        """The nearest such node, following first inputs."""
        while tensor in self._writers:
            node = self._nodes[self._writers[tensor]]
            if node.op_type == op_type:
                return node
            tensor = next(iter(node.input), "")
        return self._one([], op_type)

    def is_constant(self, tensor: str) -> bool:
        node = self._nodes[self._writers[tensor]] if tensor in self._writers else None
        return tensor in self._weights or (node is not None and node.op_type == "Constant")

    def constant(self, tensor: str) -> NDArray[Any]:
        """Return the value of a tensor that depends on no input, computing it if the export left that undone."""
        if tensor in self._weights:
            return numpy_helper.to_array(self._weights[tensor])
        if self.is_constant(tensor):
            return numpy_helper.to_array(attributes_of(self._nodes[self._writers[tensor]])["value"])
        part = self.extract({}, [tensor])
        if part.graph.input:
            raise UnknownStructureError(f"{tensor} is not a constant")
        return Network(part.SerializeToString(), threads=1)({})[0]

    def extract(self, inputs: dict[str, str], outputs: list[str]) -> onnx.ModelProto:
        """The nodes between `inputs`, which get new names and are [1, channels, time], and `outputs`."""
        needed, pending = set[str](), list(outputs)
        while pending:
            tensor = pending.pop()
            if tensor not in needed and tensor not in inputs:
                needed.add(tensor)
                if tensor in self._writers:
                    pending += self._nodes[self._writers[tensor]].input
        whole = self._model.graph
        nodes = [node for node in self._nodes if needed.intersection(node.output) - {""}]
        used = dict.fromkeys(inputs[name] for node in nodes for name in node.input if name in inputs)
        graph = helper.make_graph(
            nodes,
            "part",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, "time"]) for name in used]
            + [value for value in whole.input if value.name in needed],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [tensor for tensor in whole.initializer if tensor.name in needed],
        )
        for node in graph.node:
            node.input[:] = [inputs.get(name, name) for name in node.input]
        return helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version)

    @staticmethod
    def _one(nodes: list[onnx.NodeProto], op_type: str) -> onnx.NodeProto:
        if not nodes:
            raise UnknownStructureError(f"no {op_type} node stands where VITS has one")
        return nodes[0]


class NewNodes:
    """Writes a list of new nodes. Each call adds one node, and returns the name of its output."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []

    def __call__(self, op_type: str, *inputs: str | int | list[int] | NDArray[Any], **attributes: Any) -> str:
        names = [
            value if isinstance(value, str) else self("Constant", value=numpy_helper.from_array(np.asarray(value)))
            for value in inputs
        ]
        output = f"{self._prefix}/{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def split(self, source: str, parts: int, axis: int) -> list[str]:
        """Add a node that cuts a tensor into equal parts, and return their names. It needs opset 18."""
        output = self("Split", source, axis=axis, num_outputs=parts)
        self.nodes[-1].output.extend(f"{output}.{part}" for part in range(1, parts))
        return list(self.nodes[-1].output)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
