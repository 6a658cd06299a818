"""Cuts a Piper graph into encoder, flow and vocoder. Cuts are found by structure, since names differ by voice."""

import math
from dataclasses import dataclass

import onnx
from onnx import TensorProto, helper


class UnknownStructureError(Exception):
    """The graph is not laid out as VITS is."""


@dataclass(frozen=True)
class Part:
    model: onnx.ModelProto
    context_frames: int = 0  # how far to each side its output depends on its input


@dataclass(frozen=True)
class Parts:
    encoder: Part  # phoneme ids → mean, log deviation and frames of each phoneme
    flow: Part  # prior, mask → latents
    vocoder: Part  # latents → audio
    samples_per_frame: int
    duration_noise: str  # names of inputs
    prior_noise: str


def make_noise_an_input(model: onnx.ModelProto) -> list[str]:
    """Each random tensor is read from a flat input, repeated if that is too short. Returns the inputs' names."""
    graph, nodes, names = model.graph, [], list[str]()
    for node in graph.node:
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        noise = f"noise{len(names)}"
        names.append(noise)
        graph.input.append(helper.make_tensor_value_info(noise, TensorProto.FLOAT, [None]))
        nodes += [
            helper.make_node("Constant", [], [f"{noise}/0"], value=helper.make_tensor("", TensorProto.INT64, [], [0])),
            helper.make_node("Constant", [], [f"{noise}/1"], value=helper.make_tensor("", TensorProto.INT64, [], [1])),
            helper.make_node("Shape", [node.input[0]], [f"{noise}/shape"]),
            helper.make_node("Size", [node.input[0]], [f"{noise}/wanted"]),
            helper.make_node("Size", [noise], [f"{noise}/given"]),
            helper.make_node("Range", [f"{noise}/0", f"{noise}/wanted", f"{noise}/1"], [f"{noise}/range"]),
            helper.make_node("Mod", [f"{noise}/range", f"{noise}/given"], [f"{noise}/indices"]),
            helper.make_node("Gather", [noise, f"{noise}/indices"], [f"{noise}/flat"]),
            helper.make_node("Reshape", [f"{noise}/flat", f"{noise}/shape"], [node.output[0]], name=noise),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    return names


def split(model: onnx.ModelProto, noise_inputs: list[str]) -> Parts:
    if len(noise_inputs) != 2:
        raise UnknownStructureError(f"it has {len(noise_inputs)} random tensors, not 2")
    graph = _Graph(model)
    # prior = spread(mean) + noise × exp(spread(log deviation)) × scale, where spread repeats each phoneme.
    noise = next(node for node in model.graph.node if node.name == noise_inputs[1])
    scaled_noise = graph.reader(noise.output[0], "Mul")
    prior = graph.reader(graph.reader(scaled_noise.output[0], "Mul").output[0], "Add")
    mean, log_deviation = (
        graph.upstream(graph.upstream(spread, "MatMul").input[1], "Transpose").input[0]
        for spread in (prior.input[0], scaled_noise.input[1])
    )
    frames = graph.first("Ceil").output[0]
    latents = graph.upstream(graph.first("ConvTranspose").input[0], "Conv").input[0]
    mask = graph.upstream(latents, "Mul").input[1]

    flow = graph.extract({prior.output[0]: "prior", mask: "mask"}, [latents])
    vocoder = graph.extract({latents: "latents"}, [model.graph.output[0].name])
    vocoder_context, samples_per_frame = _reach(vocoder, "latents")
    return Parts(
        Part(graph.extract({}, [mean, log_deviation, frames])),
        Part(flow, _reach(flow, "prior")[0]),
        Part(vocoder, vocoder_context),
        samples_per_frame,
        *noise_inputs,
    )


def _reach(model: onnx.ModelProto, source: str) -> tuple[int, int]:
    """Frames of input to each side that the output depends on, and output positions for each frame."""
    seen = {source: (0.0, 1)}
    for node in model.graph.node:
        inputs = [seen[name] for name in node.input if name in seen]
        if not inputs or node.op_type == "Shape":
            continue
        frames, rate = max(inputs)
        ints = {attribute.name: list(attribute.ints) for attribute in node.attribute}
        if node.op_type == "ConvTranspose":
            rate *= ints["strides"][0]
            frames += ints["pads"][0] / rate  # Its taps spill this far past their own frame.
        elif node.op_type == "Conv":
            frames += max(ints.get("pads", [0])) / rate
        seen.update(dict.fromkeys(node.output, (frames, rate)))
    frames, rate = seen[model.graph.output[0].name]
    return math.ceil(frames), rate


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._nodes: list[onnx.NodeProto] = list(model.graph.node)
        self._writers = {name: index for index, node in enumerate(self._nodes) for name in node.output}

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

    def extract(self, inputs: dict[str, str], outputs: list[str]) -> onnx.ModelProto:
        """The nodes between `inputs`, which get new names, and `outputs`. All are [1, channels, time]."""
        needed, pending = set[str](), list(outputs)
        while pending:
            tensor = pending.pop()
            if tensor not in needed and tensor not in inputs:
                needed.add(tensor)
                if tensor in self._writers:
                    pending += self._nodes[self._writers[tensor]].input
        whole = self._model.graph
        graph = helper.make_graph(
            [node for node in self._nodes if needed.intersection(node.output) - {""}],
            "part",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, "time"]) for name in inputs.values()]
            + [value for value in whole.input if value.name in needed],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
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
