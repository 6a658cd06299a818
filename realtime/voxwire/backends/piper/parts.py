"""Cuts a Piper graph into its text encoder, and a chain of convolutional stages that can each run on a window."""

import math
from dataclasses import dataclass
from itertools import pairwise

import onnx
from onnx import TensorProto, helper

from voxwire.backends.piper.graph import Graph, UnknownStructureError


@dataclass(frozen=True)
class GraphStage:
    model: onnx.ModelProto  # signal, and for the flow a mask → signal
    context: int  # how many positions of input, to each side, its output depends on
    rate: int  # positions of output for each of input


@dataclass(frozen=True)
class Parts:
    encoder: onnx.ModelProto  # phoneme ids → mean, log deviation and frames of each phoneme
    stages: list[GraphStage]  # prior → audio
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
    """Context is repeated work. Cut finely, each stage repeats only its own, and the dearest ones need the least."""
    if len(noise_inputs) != 2:
        raise UnknownStructureError(f"it has {len(noise_inputs)} random tensors, not 2")
    graph = Graph(model)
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

    flow = Graph(graph.extract({prior.output[0]: "signal", mask: "mask"}, [latents]))
    # Each coupling of the flow ends by joining its two halves of the channels.
    couplings = [
        node.output[0] for node in flow.every("Concat") if any(a.name == "axis" and a.i == 1 for a in node.attribute)
    ]
    upsamplings = [node.input[0] for node in graph.every("ConvTranspose")]
    cuts = [prior.output[0], *couplings[:-1], latents, *upsamplings[1:], model.graph.output[0].name]
    stages = [_stage(graph.extract({start: "signal", mask: "mask"}, [end])) for start, end in pairwise(cuts)]
    return Parts(graph.extract({}, [mean, log_deviation, frames]), stages, *noise_inputs)


def _stage(model: onnx.ModelProto) -> GraphStage:
    seen = {"signal": (0.0, 1)}
    for node in model.graph.node:
        inputs = [seen[name] for name in node.input if name in seen]
        if not inputs or node.op_type == "Shape":
            continue
        context, rate = max(inputs)
        ints = {attribute.name: list(attribute.ints) for attribute in node.attribute}
        if node.op_type == "ConvTranspose":
            rate *= ints["strides"][0]
            context += ints["pads"][0] / rate  # Its taps spill this far past their own position.
        elif node.op_type == "Conv":
            context += max(ints.get("pads", [0])) / rate
        seen.update(dict.fromkeys(node.output, (context, rate)))
    context, rate = seen[model.graph.output[0].name]
    return GraphStage(model, math.ceil(context), rate)
