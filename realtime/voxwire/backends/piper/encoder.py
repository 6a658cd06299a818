"""Writes VITS's text encoder and duration predictor anew from a voice's weights, in a form that runs faster.

The export has thousands of nodes, most of which mask a batch's padding, or turn a signal round for a layer norm. Here
there is one sentence, and signals are [phonemes, channels] throughout, so each convolution is a product with weights
that ONNX Runtime packs once. The result is checked against the export before it is used.
"""

import math
from functools import partial
from itertools import count, takewhile

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from voxwire.backends.piper.graph import END, Graph, NewNodes, UnknownStructureError
from voxwire.backends.piper.render import DURATION_NOISE
from voxwire.backends.piper.splines import inverse_spline

_OPSET = 20  # the first with a fused GELU
_DURATION_FLOWS = 7, 5, 3  # in the order in which they run. Inference leaves out the first.

Weights = NDArray[np.float32]


def faster(exported: onnx.ModelProto) -> onnx.ModelProto:
    """Return a graph with the same outputs as the encoder that `parts.split` gives."""
    return _Writer(exported).write()


class _Writer:
    """Finds each weight by its name in VITS's source, which the export keeps."""

    def __init__(self, exported: onnx.ModelProto) -> None:
        self._exported, self._graph, self._new = exported, Graph(exported), NewNodes("encoder")
        self._ids = self._new("Reshape", "input", [-1])
        self._length = self._new("Size", self._ids)
        self._timeless: list[str] = []  # the exported tensors that are still needed, which depend only on the speaker

    def write(self) -> onnx.ModelProto:
        new, text = self._new, self._encoded_text()
        prior = new("Unsqueeze", new("Transpose", self._linear(text, "enc_p.proj")), [0])
        outputs = [*new.split(prior, 2, axis=1), self._frames(text)]
        kept = self._graph.extract({}, self._timeless).graph
        inputs = [value for value in self._exported.graph.input if value.name != "input_lengths"]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph([*kept.node, *new.nodes], "encoder", inputs, results, kept.initializer)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=9)

    def _encoded_text(self) -> str:
        new, table = self._new, self._graph.constant(self._graph.reader("input", "Gather").input[0])
        signal = new("Gather", table * np.float32(math.sqrt(table.shape[1])), self._ids)
        for layer in self._layers("enc_p.encoder.attn_layers.{}.emb_rel_k"):
            for part, name, norm in ((self._attention, "attn_layers", 1), (self._feed_forward, "ffn_layers", 2)):
                signal = new("Add", signal, part(signal, f"enc_p.encoder.{name}.{layer}"))
                signal = self._normed(signal, f"enc_p.encoder.norm_layers_{norm}.{layer}")
        return signal

    def _attention(self, signal: str, name: str) -> str:
        """Keys and values have a term for each of a phoneme's nearest few neighbours."""
        new, (near_keys, near_values) = self._new, (self._weight(f"{name}.emb_rel_{it}")[0] for it in "kv")
        kernels = [self._weight(f"{name}.conv_{it}.weight")[:, :, 0].T for it in "qkv"]
        biases = [self._weight(f"{name}.conv_{it}.bias") for it in "qkv"]
        (neighbours, width), channels = near_keys.shape, len(biases[0])
        heads, scale = channels // width, np.float32(1 / math.sqrt(width))
        kernels[0], biases[0] = kernels[0] * scale, biases[0] * scale
        all_three = new("Gemm", signal, np.concatenate(kernels, axis=1), np.concatenate(biases))
        by_head = new("Transpose", new("Reshape", all_three, [-1, 3 * heads, width]), perm=[1, 0, 2])
        queries, keys, values = new.split(by_head, 3, axis=0)  # [heads, phonemes, width]
        columns, is_inside = self._band(heads, neighbours // 2)
        scores = new("MatMul", queries, new("Transpose", keys, perm=[0, 2, 1]))
        near_scores = new("Mul", new("MatMul", queries, near_keys.T), is_inside)
        shares = new("Softmax", new("ScatterElements", scores, columns, near_scores, axis=2, reduction="add"))
        near_shares = new("Mul", new("GatherElements", shares, columns, axis=2), is_inside)
        mixed = new("Add", new("MatMul", shares, values), new("MatMul", near_shares, near_values))
        return self._linear(new("Reshape", new("Transpose", mixed, perm=[1, 0, 2]), [-1, channels]), f"{name}.conv_o")

    def _band(self, heads: int, reach: int) -> tuple[str, str]:
        """Return each phoneme's neighbours, as [heads, phonemes, 2 × reach + 1], and which of them exist."""
        new, length = self._new, self._length
        wanted = new("Add", new("Unsqueeze", new("Range", 0, length, 1), [1]), np.arange(-reach, reach + 1))
        columns = new("Clip", wanted, 0, new("Sub", length, 1))
        return new("Expand", columns, [heads, 1, 1]), new("Cast", new("Equal", columns, wanted), to=TensorProto.FLOAT)

    def _feed_forward(self, signal: str, name: str) -> str:
        """Two convolutions of three taps, which are half of all the work.

        Winograd's method makes an even position and the odd one after it in four products, and not six. The wide signal
        between the two stays in those halves, and only the narrow signals on either side are shifted.
        """
        new, add, subtract = self._new, partial(self._new, "Add"), partial(self._new, "Sub")
        first, summed, alternated, last, bias = self._winograd_weights(f"{name}.conv_1")
        padded = new("Pad", signal, [1, 0, 2, 0])
        before, even, odd, after = (new("Slice", padded, [at], [at - 3 or END], [0], [2]) for at in range(4))
        of_sum, of_change = new("Gemm", add(even, odd), summed, bias), new("MatMul", subtract(odd, even), alternated)
        wide_even = new("Relu", new("Gemm", subtract(before, odd), first, add(of_sum, of_change)))
        wide_odd = new("Relu", new("Gemm", subtract(after, even), last, subtract(of_sum, of_change)))
        is_inside = new("Less", new("Range", 0, self._length, 2), subtract(self._length, 1))
        even, odd = wide_even, new("Mul", wide_odd, new("Unsqueeze", new("Cast", is_inside, to=TensorProto.FLOAT), [1]))

        first, summed, alternated, last, bias = self._winograd_weights(f"{name}.conv_2")
        of_sum, of_change = new("Gemm", add(even, odd), summed, bias), new("MatMul", subtract(odd, even), alternated)
        to_next, to_previous = new("MatMul", odd, first), new("MatMul", even, last)
        even = add(add(of_sum, of_change), subtract(new("Pad", to_next, [1, 0, -1, 0]), to_next))
        odd = add(subtract(of_sum, of_change), subtract(new("Pad", to_previous, [-1, 0, 1, 0]), to_previous))
        interleaved = new("Reshape", new("Concat", even, odd, axis=1), [-1, len(bias)])
        return new("Slice", interleaved, [0], new("Unsqueeze", self._length, [0]))

    def _winograd_weights(self, name: str) -> tuple[Weights, Weights, Weights, Weights, Weights]:
        first, middle, last = self._weight(f"{name}.weight").T
        return first, (first + middle + last) / 2, (first - middle + last) / 2, last, self._weight(f"{name}.bias")

    def _frames(self, text: str) -> str:
        """Two rows of noise take turns to bend each other, and the first becomes the log of each duration."""
        new, signal = self._new, self._linear(text, "dp.pre")
        if self._graph.has("dp.cond.weight"):
            self._timeless.append(speaker := self._graph.reader("dp.cond.weight", "Conv").output[0])
            signal = new("Add", signal, new("Reshape", speaker, [1, -1]))
        condition = self._linear(self._separable_stack(signal, "dp.convs"), "dp.proj")
        noise = new("Mul", new("Reshape", DURATION_NOISE, [-1, 1]), new("Gather", "scales", 2))
        bent, given = new.split(noise, 2, axis=0)
        for name in (f"dp.flows.{flow}" for flow in _DURATION_FLOWS):
            signal = self._separable_stack(new("Add", self._linear(given, f"{name}.pre"), condition), f"{name}.convs")
            parameters, channels, _ = self._weight(f"{name}.proj.weight").shape
            spline = self._linear(signal, f"{name}.proj")
            bent, given = given, inverse_spline(new, bent, spline, (parameters + 1) // 3, channels)
        scaling = self._graph.reader(self._graph.reader("dp.flows.0.m", "Sub").output[0], "Mul")
        logs = new("Mul", new("Sub", given, self._weight("dp.flows.0.m")[0]), self._graph.constant(scaling.input[1])[0])
        return new("Ceil", new("Mul", new("Exp", new("Reshape", logs, [1, 1, -1])), new("Gather", "scales", 1)))

    def _separable_stack(self, signal: str, name: str) -> str:
        new = self._new
        for layer in self._layers(f"{name}.convs_sep.{{}}.weight"):
            inner = self._depthwise(signal, f"{name}.convs_sep.{layer}", layer)
            inner = new("Gelu", self._normed(inner, f"{name}.norms_1.{layer}"))
            inner = self._normed(self._linear(inner, f"{name}.convs_1x1.{layer}"), f"{name}.norms_2.{layer}")
            signal = new("Add", signal, new("Gelu", inner))
        return signal

    def _depthwise(self, signal: str, name: str, layer: int) -> str:
        """As a two-dimensional convolution, for which ONNX Runtime has a blocked kernel that absorbs the transposes."""
        new, kernel, bias = self._new, self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        channels, _, taps = kernel.shape
        dilation = taps**layer
        image = new("Transpose", new("Reshape", signal, [1, 1, -1, channels]), perm=[0, 3, 1, 2])
        pads = [0, dilation * (taps // 2)] * 2
        result = new("Conv", image, kernel[:, :, None], bias, group=channels, dilations=[1, dilation], pads=pads)
        return new("Reshape", new("Transpose", result, perm=[0, 2, 3, 1]), [-1, channels])

    def _linear(self, signal: str, name: str) -> str:
        return self._new("Gemm", signal, self._weight(f"{name}.weight")[:, :, 0].T, self._weight(f"{name}.bias"))

    def _normed(self, signal: str, name: str) -> str:
        return self._new("LayerNormalization", signal, self._weight(f"{name}.gamma"), self._weight(f"{name}.beta"))

    def _layers(self, pattern: str) -> list[int]:
        return list(takewhile(lambda layer: not layer or self._graph.has(pattern.format(layer)), count()))

    def _weight(self, name: str) -> Weights:
        if not self._graph.has(name):
            raise UnknownStructureError(f"it has no weight named {name}")
        return self._graph.constant(name)
