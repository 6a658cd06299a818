"""Rebuilds a Llama or Qwen2 model for ONNX Runtime, with 8-bit weights.

Each token reads every weight once, so fewer bytes make it faster. No Python runs between the layers either.
"""

import itertools
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from voxwire.base.onnx_sessions import cpu_session

MAX_TOKENS = 4096  # in a prompt and its answer together
_FAMILIES = ("llama", "qwen2")
_MAX_PARAMETERS = 1.8e9  # A graph holds at most 2 GiB.
_BLOCK = 64  # This many weights share a scale. So do as many inputs, which keeps an outlier from spoiling the rest.
_CONTRIB = "com.microsoft"


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = map(str, itertools.count())

    def add(self, op: str, *inputs: str | torch.Tensor, more_outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        """Add a node, and return the name of its first output."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [output := next(self._names), *more_outputs], **attributes))
        return output

    def norm(self, x: str, layer: Any) -> str:
        return self.add("SimplifiedLayerNormalization", x, layer.weight.float(), epsilon=layer.variance_epsilon)

    def linear(self, x: str, *layers: Any) -> str:
        """Apply the layers to one input, and join their outputs."""
        weight = torch.cat([layer.weight for layer in layers]).float()
        blocks = weight.unflatten(1, (-1, _BLOCK))  # [outputs, blocks, block]
        scales = blocks.abs().amax(2, keepdim=True).clamp_min_(1e-12) / 127
        rounded = blocks.div_(scales).add_(128.5).to(torch.uint8)
        shape = {"N": weight.shape[0], "K": weight.shape[1], "bits": 8, "block_size": _BLOCK}
        y = self.add("MatMulNBits", x, rounded, scales[..., 0], domain=_CONTRIB, accuracy_level=4, **shape)
        return y if layers[0].bias is None else self.add("Add", y, torch.cat([each.bias for each in layers]).float())

    def _constant(self, tensor: torch.Tensor) -> str:
        self.constants.append(numpy_helper.from_array(tensor.numpy(), name := next(self._names)))
        return name


class LlamaGraph:
    """Reads tokens into one cache of keys and values, and gives the logits of the next token."""

    @torch.inference_mode()
    def __init__(self, model: Any) -> None:
        config, body = model.config, model.model
        if config.model_type not in _FAMILIES or model.num_parameters() > _MAX_PARAMETERS:
            raise ValueError(
                "only a llama or qwen2 model of up to 1.8B parameters runs here: use --chat-url for others"
            )
        self._embeddings, head_size = body.embed_tokens.weight, body.layers[0].self_attn.head_dim
        shape = (1, config.num_key_value_heads, MAX_TOKENS, head_size)
        self._caches = {f"{kind}{n}": np.zeros(shape, np.float32) for n in range(len(body.layers)) for kind in "kv"}
        self._session = cpu_session(_graph(model, list(self._caches)), torch.get_num_threads())
        self._binding = self._session.io_binding()
        self._binding.bind_output("logits")
        for name, cache in self._caches.items():  # Each is written in place.
            self._binding.bind_input(name, "cpu", 0, np.float32, shape, cache.ctypes.data)
            self._binding.bind_output(f"new_{name}", "cpu", 0, np.float32, shape, cache.ctypes.data)

    @torch.inference_mode()
    def logits_after(self, tokens: list[int], kept: int) -> np.ndarray:
        """The first `kept` of the tokens must be in the cache already."""
        inputs = {
            "embeddings": self._embeddings[tokens[kept:]].float().numpy()[None],
            "last_position": np.array([len(tokens) - 1], np.int32),
            "length": np.array(len(tokens), np.int32),
        }
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        self._session.run_with_iobinding(self._binding)
        return self._binding.get_outputs()[0].numpy().ravel().copy()


def _graph(model: Any, caches: list[str]) -> bytes:
    graph, config, body, x = GraphBuilder(), model.config, model.model, "embeddings"
    angles = body.rotary_emb(torch.zeros(1), torch.arange(MAX_TOKENS)[None])
    cos, sin = (graph.add("Identity", table[0].chunk(2, 1)[0].contiguous()) for table in angles)
    heads = {"num_heads": config.num_attention_heads, "kv_num_heads": config.num_key_value_heads}
    for n, layer in enumerate(body.layers):
        attention, mlp = layer.self_attn, layer.mlp
        qkv = graph.linear(graph.norm(x, layer.input_layernorm), attention.q_proj, attention.k_proj, attention.v_proj)
        inputs, outputs = (
            (qkv, "", "", f"k{n}", f"v{n}", "last_position", "length", cos, sin),
            (f"new_k{n}", f"new_v{n}"),
        )
        attended = graph.add(
            "GroupQueryAttention", *inputs, more_outputs=outputs, domain=_CONTRIB, do_rotary=1, **heads
        )
        x = graph.add("Add", x, graph.linear(attended, attention.o_proj))
        normed = graph.norm(x, layer.post_attention_layernorm)
        gate = graph.add("QuickGelu", graph.linear(normed, mlp.gate_proj), domain=_CONTRIB, alpha=1.0)  # This is SiLU.
        x = graph.add("Add", x, graph.linear(graph.add("Mul", gate, graph.linear(normed, mlp.up_proj)), mlp.down_proj))
    last = graph.add("Gather", x, torch.tensor([-1]), axis=1)
    graph.nodes.append(
        helper.make_node("Identity", [graph.linear(graph.norm(last, body.norm), model.lm_head)], ["logits"])
    )

    def declared(names: list[str], type_: int = TensorProto.FLOAT) -> list[Any]:
        return [helper.make_tensor_value_info(name, type_, None) for name in names]

    inputs = declared(["embeddings", *caches]) + declared(["last_position", "length"], TensorProto.INT32)
    outputs = declared(["logits", *(f"new_{name}" for name in caches)])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_CONTRIB, 1)]
    whole = helper.make_graph(graph.nodes, "llama", inputs, outputs, graph.constants)
    return helper.make_model(whole, opset_imports=opsets, ir_version=10).SerializeToString()
