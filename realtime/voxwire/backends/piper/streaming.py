"""Rewrites a convolutional graph so that it takes its input in pieces, and need not compute its context again.

Each convolution keeps the last few positions of its input as state, and so lags behind its input by its right padding.
Where two branches meet, the one that is ahead keeps its surplus as state too. The last piece gets the right padding,
which makes every branch catch up. The pieces of output, joined, equal the output of the original graph.

The last stages of a vocoder have thousands of positions in a piece, and copying them to join each state would cost more
than the few positions of context do. Such a stage keeps one state, at its input, and its pieces overlap by that much.

Signals are laid out as [channels / block, time × block], which is what ONNX Runtime's blocked two-dimensional
convolution reads and writes. A block of 1 is the ordinary layout, and uses only standard operators.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from voxwire.backends.piper.graph import END, Graph, NewNodes, UnknownStructureError, attributes_of
from voxwire.backends.piper.networks import BLOCKED_DOMAIN
from voxwire.backends.piper.render import DecoderLayout

_OVERLAP_FROM_RATE = 64  # positions in a frame
_ACTIVATIONS = "LeakyRelu", "Relu", "Tanh", "Sigmoid", "Neg", "Exp"
_ON_FILLS: dict[str, Callable[[float], float]] = {"Neg": lambda value: -value, "Exp": math.exp}
_NEUTRAL = {"Add": 0.0, "Sub": 0.0, "Mul": 1.0, "Div": 1.0}

Weights = NDArray[np.float32]


@dataclass(frozen=True)
class _Signal:
    """A tensor that runs along time. Until the last piece, it is `lag` positions short of `rate` × the frames given."""

    name: str
    channels: int
    block: int
    rate: int = 1
    lag: int = 0
    overlap: int = 0  # positions at each end that are only context, except at the ends of the sentence
    convolution: onnx.NodeProto | None = None  # the blocked one that writes it, if that can still take on a sum


@dataclass(frozen=True)
class _Fill:
    """A tensor that holds one value everywhere, such as the mask of a sentence with no padding."""

    value: float


def streamed(model: onnx.ModelProto, channels: int, block: int) -> tuple[onnx.ModelProto, DecoderLayout]:
    """`model` maps `signal`, of that many channels, to one output.

    The result takes `signal`, `is_first`, `is_last` and its states. It gives its output, then the next states.
    """
    return _Rewriter(model, channels, block).rewrite()


class _Rewriter:
    """Goes through the original nodes in order, and writes the streaming form of each."""

    def __init__(self, model: onnx.ModelProto, channels: int, block: int) -> None:
        self._model, self._graph, self._block = model, Graph(model), block
        self._new = NewNodes("streamed")
        self._readers = Counter(name for node in model.graph.node for name in node.input)
        self._values: dict[str, _Signal | _Fill] = {"signal": _Signal("signal", channels, block), "mask": _Fill(1.0)}
        self._timeless: list[str] = []  # the original tensors that are still needed, such as the speaker's embedding
        self._states: dict[str, tuple[int, int]] = {}  # the shape of each at the start, when it holds zeros
        self._next_states: list[str] = []
        self._products = 0
        self._padded: dict[tuple[str, int, int, int], str] = {}

    def rewrite(self) -> tuple[onnx.ModelProto, DecoderLayout]:
        for node in self._model.graph.node:
            if any(name in self._values for name in node.input):
                self._values.update(zip(node.output, self._rewritten(node), strict=True))
        output = self._without_overlap(self._signal(self._model.graph.output[0].name))
        kept = self._graph.extract({}, self._timeless).graph
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("signal", *self._states)]
        inputs += [helper.make_tensor_value_info(name, TensorProto.INT64, [1]) for name in ("is_first", "is_last")]
        outputs = [helper.make_empty_tensor_value_info(name) for name in (output.name, *self._next_states)]
        graph = helper.make_graph(
            [*kept.node, *self._new.nodes], "streamed", [*inputs, *kept.input], outputs, kept.initializer
        )
        opsets = [*self._model.opset_import, *[helper.make_opsetid(BLOCKED_DOMAIN, 1)] * (self._block > 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=self._model.ir_version)
        needed = Graph(model).extract({}, [value.name for value in outputs])
        lag_frames = math.ceil(output.lag / output.rate)
        return needed, DecoderLayout(self._block, output.rate, lag_frames, self._products, self._states)

    def _rewritten(self, node: onnx.NodeProto) -> list[_Signal | _Fill]:
        """Return what stands for each of the node's outputs."""
        source = self._values.get(node.input[0])
        match node.op_type, source:
            case "Shape", _:
                return [_Fill(math.nan)]  # Only `ConstantOfShape` may read it.
            case "ConstantOfShape", _:
                value = attributes_of(node).get("value")
                return [_Fill(onnx.numpy_helper.to_array(value).item() if value else 0.0)]
            case op_type, _Fill(value) if op_type in _ON_FILLS:
                return [_Fill(_ON_FILLS[op_type](value))]
            case op_type, _Signal() as signal if op_type in _ACTIVATIONS:
                return [_like(signal, self._new(op_type, signal.name, **attributes_of(node)))]
            case op_type, _ if op_type in _NEUTRAL:
                return [self._arithmetic(node)]
            case "Conv", _Signal() as signal:
                return [self._convolution(node, signal)]
            case "ConvTranspose", _Signal() as signal:
                return [self._with_overlap(node, self._upsampling(node, self._without_overlap(signal)))]
            case "Slice", _Signal() as signal:
                return [self._slice(node, signal)]
            case "Split", _Signal() as signal if attributes_of(node).get("axis") == 1:
                edges = np.cumsum([0, *self._graph.constant(node.input[1])]).tolist()
                return [self._channels(signal, range(*edges[i : i + 2])) for i in range(len(node.output))]
            case "Concat", _ if attributes_of(node)["axis"] == 1:
                parts = self._aligned([self._signal(name) for name in node.input])
                name = self._new("Concat", *(part.name for part in parts), axis=0)
                return [_like(parts[0], name, sum(part.channels for part in parts))]
            case "Unsqueeze", _Signal(channels=1) as signal:
                return [signal]
        raise UnknownStructureError(f"its {node.op_type} node cannot run in pieces")

    def _signal(self, name: str) -> _Signal:
        if not isinstance(value := self._values.get(name), _Signal):
            raise UnknownStructureError(f"{name} does not run along time")
        return value

    def _arithmetic(self, node: onnx.NodeProto) -> _Signal:
        names = list(node.input)
        if node.op_type in ("Add", "Mul") and not isinstance(self._values.get(names[0]), _Signal):
            names.reverse()
        signal, other = self._signal(names[0]), self._values.get(names[1])
        if other == _Fill(_NEUTRAL[node.op_type]):
            return _like(signal, signal.name)
        if other is None:
            return self._with_timeless(node.op_type, signal, names[1])
        signal, other = self._aligned([signal, self._signal(names[1])])
        if node.op_type == "Add" and signal.convolution and self._readers[names[0]] == 1:
            signal.convolution.input.append(self._new("Reshape", other.name, [1, other.channels, 1, -1]))
            return _like(signal, signal.name)
        return _like(signal, self._new(node.op_type, signal.name, other.name))

    def _with_timeless(self, op_type: str, signal: _Signal, operand: str) -> _Signal:
        """The operand is a constant number, or has a value for each channel."""
        self._timeless.append(operand)
        if self._graph.is_constant(operand) and self._graph.constant(operand).ndim == 0:
            return _like(signal, self._new(op_type, signal.name, operand))
        rows, new = signal.channels // signal.block, self._new
        blocks = new("Reshape", signal.name, [rows, -1, signal.block])
        result = new(op_type, blocks, new("Reshape", operand, [rows, 1, signal.block]))
        return _like(signal, new("Reshape", result, [rows, -1]))

    def _slice(self, node: onnx.NodeProto, signal: _Signal) -> _Signal:
        (start, end, axis, *steps) = (self._graph.constant(name).item() for name in node.input[1:])
        if axis == 1:
            return self._channels(signal, range(signal.channels)[slice(start, end, *steps)])
        if start or end < END or steps not in ([], [1]):
            raise UnknownStructureError("it takes a slice of time")
        return _like(signal, signal.name)

    def _channels(self, signal: _Signal, chosen: range) -> _Signal:
        block, new = signal.block, self._new
        if chosen == range(signal.channels)[::-1]:
            blocks = new("Reshape", signal.name, [signal.channels // block, -1, block])
            flipped = new("Slice", blocks, [-1, -1], [-END, -END], [0, 2], [-1, -1])
            return _like(signal, new("Reshape", flipped, [signal.channels // block, -1]))
        if chosen.step != 1 or chosen.start % block or chosen.stop % block:
            raise UnknownStructureError(f"it takes channels that are not whole blocks of {block}")
        return _like(
            signal, new("Slice", signal.name, [chosen.start // block], [chosen.stop // block], [0]), len(chosen)
        )

    def _convolution(self, node: onnx.NodeProto, signal: _Signal) -> _Signal:
        given, (kernel, bias) = attributes_of(node), self._weights(node, outputs_axis=0)
        (dilation,), (before, after) = given.get("dilations", [1]), given.get("pads", [0, 0])
        if given.get("strides", [1]) != [1] or before + after != dilation * (kernel.shape[2] - 1):
            raise UnknownStructureError("a convolution changes the length of its signal")
        return self._convolved(signal, kernel, bias, dilation, before, after)

    def _upsampling(self, node: onnx.NodeProto, signal: _Signal) -> _Signal:
        """Write a transposed convolution as an ordinary one for each phase of its output, and interleave the phases."""
        given, (kernel, bias), new = attributes_of(node), self._weights(node, outputs_axis=1), self._new
        (stride,), (trim, _) = given["strides"], given["pads"]
        (inputs, outputs, width), block = kernel.shape, self._block
        if width % stride or width - 2 * trim != stride or outputs % block:
            raise UnknownStructureError("a transposed convolution is not shaped as HiFi-GAN's are")
        taps, rows = width // stride, outputs // block
        # [inputs, rows, block, taps, phases] → [rows, phases, block, inputs, taps]
        kernel = kernel.reshape(inputs, rows, block, taps, stride)[:, :, :, ::-1].transpose(1, 4, 2, 0, 3)
        bias = bias.reshape(rows, 1, block).repeat(stride, 1).ravel()
        phases = self._convolved(signal, kernel.reshape(-1, inputs, taps), bias, 1, taps - 1, taps - 1)
        interleaved = new("Transpose", new("Reshape", phases.name, [rows, stride, -1, block]), perm=[0, 2, 1, 3])
        start, end = new("Gather", [0, trim * block], "is_first"), self._switch(END, -trim * block)
        name = new("Slice", new("Reshape", interleaved, [rows, -1]), start, end, [1])
        return _Signal(name, outputs, block, signal.rate * stride, signal.lag * stride + trim)

    def _weights(self, node: onnx.NodeProto, outputs_axis: int) -> tuple[Weights, Weights]:
        kernel = self._graph.constant(node.input[1])
        if kernel.ndim != 3 or attributes_of(node).get("group", 1) != 1:
            raise UnknownStructureError("a convolution is grouped, or is not one-dimensional")
        has_bias = len(node.input) > 2 and node.input[2]
        return kernel, self._graph.constant(node.input[2]) if has_bias else np.zeros(kernel.shape[outputs_axis], "f")

    def _convolved(
        self, signal: _Signal, kernel: Weights, bias: Weights, dilation: int, before: int, after: int
    ) -> _Signal:
        new, block, (outputs, inputs, taps) = self._new, self._block, kernel.shape
        self._products += kernel.size * signal.rate
        span, made = dilation * (taps - 1), _like(signal, "", outputs)
        if signal.overlap:
            source, pads = signal.name, [before, after]
        else:
            source, pads = self._with_history(signal, before, after, span), [0, 0]
            made = replace(made, lag=signal.lag + after)
        if block == 1:
            result = new("Conv", new("Reshape", source, [1, inputs, -1]), kernel, bias, dilations=[dilation], pads=pads)
            return replace(made, name=new("Reshape", result, [outputs, -1]))
        if signal.block != block or (outputs % block and (outputs, dilation) != (1, 1)):
            raise UnknownStructureError(f"a convolution's channels are not whole blocks of {block}")
        if outputs > 1:
            result = self._blocked(source, kernel, bias, dilations=[1, dilation], pads=[0, pads[0], 0, pads[1]])
            convolution = new.nodes[-1]
            return replace(made, name=new("Reshape", result, [outputs // block, -1]), convolution=convolution)
        # One channel would waste the rest of its block, so the block holds consecutive positions instead.
        shifted = np.concatenate([np.pad(kernel, [(0, 0), (0, 0), (at, block - 1 - at)]) for at in range(block)])
        result = self._blocked(
            source, shifted, bias.repeat(block), strides=[1, block], pads=[0, pads[0], 0, pads[1] + block - 1]
        )
        length = new("Add", new("Div", new("Gather", new("Shape", source), [1]), [block]), [sum(pads) - span])
        return replace(made, name=new("Slice", new("Reshape", result, [1, -1]), [0], length, [1]), block=1)

    def _blocked(self, source: str, kernel: Weights, bias: Weights, **attributes: list[int]) -> str:
        block, (outputs, inputs, taps) = self._block, kernel.shape
        # The blocked kernel reads [output rows, input rows, taps, input block, output block].
        kernel = kernel.reshape(-1, block, inputs // block, block, taps).transpose(0, 2, 4, 3, 1)
        image = self._new("Reshape", source, [1, inputs, 1, -1])
        return self._new(
            "Conv", image, kernel.reshape(outputs, inputs, 1, taps), bias, domain=BLOCKED_DOMAIN, **attributes
        )

    def _with_overlap(self, upsampling: onnx.NodeProto, signal: _Signal) -> _Signal:
        """If the rate is high, join on the context of the whole stage that follows the upsampling."""
        reaches = {upsampling.output[0]: 0}
        for node in self._model.graph.node:
            if node.op_type != "ConvTranspose" and (known := [reaches[name] for name in node.input if name in reaches]):
                reaches |= dict.fromkeys(node.output, max(known) + max(attributes_of(node).get("pads", [0])))
        if signal.rate < _OVERLAP_FROM_RATE or not (reach := max(reaches.values())):
            return signal
        return replace(signal, name=self._joined(signal, 0, 2 * reach), overlap=reach)

    def _without_overlap(self, signal: _Signal) -> _Signal:
        if not signal.overlap:
            return signal
        values = signal.overlap * signal.block
        start, end = self._new("Gather", [values, 0], "is_first"), self._switch(-values, END)
        trimmed = _like(signal, self._new("Slice", signal.name, start, end, [1]))
        return replace(trimmed, lag=signal.lag + signal.overlap, overlap=0)

    def _with_history(self, signal: _Signal, before: int, after: int, span: int) -> str:
        """Return the piece with the `span` positions that came before it. Zeros pad the first piece and the last."""
        if not span:
            return signal.name
        if (key := (signal.name, before, after, span)) not in self._padded:
            zeros = np.zeros((signal.channels // signal.block, after * signal.block), np.float32)
            padding = self._new("Slice", zeros, [0], self._switch(0, END), [1])
            self._padded[key] = self._joined(signal, before, span, padding)
        return self._padded[key]

    def _aligned(self, signals: list[_Signal]) -> list[_Signal]:
        """Hold each signal back to the lag of the latest."""
        if len({(signal.rate, signal.block) for signal in signals}) > 1:
            raise UnknownStructureError("it combines signals of different rates or layouts")
        lag = max(signal.lag for signal in signals)
        return [self._held_back(signal, lag - signal.lag) if signal.lag < lag else signal for signal in signals]

    def _held_back(self, signal: _Signal, positions: int) -> _Signal:
        values = positions * signal.block
        if padded := self._padded.get((signal.name, positions, positions, 2 * positions)):
            # A convolution keeps this history already.
            name = self._new("Slice", padded, [values], [-values], [1])
        else:
            name = self._new("Slice", self._joined(signal, 0, positions), [0], self._switch(-values, END), [1])
        return replace(_like(signal, name), lag=signal.lag + positions)

    def _joined(self, signal: _Signal, first_positions: int, kept_positions: int, *after: str) -> str:
        """Return a new state joined to the piece. The end of the result becomes the next state."""
        state = f"state{len(self._states)}"
        self._states[state] = signal.channels // signal.block, first_positions * signal.block
        joined = self._new("Concat", state, signal.name, *after, axis=1)
        self._next_states.append(self._new("Slice", joined, [-kept_positions * signal.block], [END], [1]))
        return joined

    def _switch(self, usually: int, for_last: int) -> str:
        return self._new("Gather", [usually, for_last], "is_last")


def _like(signal: _Signal, name: str, channels: int | None = None) -> _Signal:
    return replace(signal, name=name, channels=channels or signal.channels, convolution=None)
