"""Counts the kernels that torch and Triton would launch, and the bytes that those move, on the meta device.

Each operation that is not a view is one kernel, and moves its inputs and its outputs once. A Triton kernel, a norm,
attention and a convolution each count as one. No cache is assumed, and no time is measured.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest import mock

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CACHED_POSITIONS = 128  # that attention is taken to read for a stream: a voice, a sentence and half of its patches

_ONE_KERNEL = {"rms_norm", "scaled_dot_product_attention", "conv2d"}
_NO_KERNEL = {"empty", "empty_like", "new_empty", "empty_strided", "_unsafe_view", "lift_fresh"}
_FILLS = {"zeros", "new_zeros", "zeros_like", "zero_", "fill_"}
_COPIES = {"copy_", "clone", "_to_copy"}
_GATHERS = {"index", "index_select"}


class Kernel(NamedTuple):
    name: str
    shapes: tuple[tuple[int, ...], ...]  # of its tensors
    moved_bytes: int

    @property
    def computes(self) -> bool:
        """A library may compile or plan such a kernel for each new shape. It never does for a copy or a fill."""
        return self.name not in _COPIES | _FILLS


@dataclass(frozen=True)
class Launch:
    """A call of a Triton kernel."""

    function: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    options: dict[str, Any]


@contextmanager
def intercepting_launches(note: Callable[[Launch], object]) -> Iterator[None]:
    """Triton's kernels are noted, and neither compiled nor run."""
    from triton.runtime.jit import KernelInterface

    def launcher(function: Any, grid: tuple[int, ...]) -> Callable[..., object]:
        return lambda *arguments, **options: note(Launch(function, grid, arguments, options))

    with mock.patch.object(KernelInterface, "__getitem__", launcher):
        yield


@contextmanager
def counting() -> Iterator[list[Kernel]]:
    """Yields the list to which each kernel is added."""
    kernels = list[Kernel]()
    with intercepting_launches(lambda launch: kernels.append(_of_launch(launch))), _Counting(kernels):
        yield kernels


class _Counting(TorchDispatchMode):
    def __init__(self, kernels: list[Kernel]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._kernels = kernels

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        if name not in _ONE_KERNEL and operation._can_decompose():
            with self:  # An operation such as `reshape` or `linear` may hide a copy, or be several kernels.
                return operation.decompose(*args, **kwargs)
        result = operation(*args, **kwargs)
        inputs, outputs = ([x for x in tree_leaves(each) if isinstance(x, Tensor)] for each in ((args, kwargs), result))
        if not operation.is_view and name not in _NO_KERNEL and any(x.is_meta for x in outputs):
            shapes = tuple(tuple(x.shape) for x in inputs + outputs)
            self._kernels.append(Kernel(name, shapes, _moved_bytes(name, inputs, outputs)))
        return result


def _moved_bytes(name: str, inputs: list[Tensor], outputs: list[Tensor]) -> int:
    """A weight that is broadcast over a batch counts once for each row of the batch."""
    written = sum(x.nbytes for x in outputs)
    if name in _FILLS:
        return written
    if name == "copy_" or name in _GATHERS:  # A gather reads only what it takes.
        return 2 * written
    if name == "index_put_":
        return 2 * inputs[-1].nbytes
    if name == "index_fill_":
        return inputs[0].nbytes // len(inputs[0]) * len(inputs[1])
    return written + sum(x.nbytes for x in inputs)


def _of_launch(launch: Launch) -> Kernel:
    named = zip(launch.function.arg_names, launch.arguments, strict=True)
    tensors = {name: x for name, x in named if isinstance(x, Tensor)}
    sizes = {name: x.nbytes for name, x in tensors.items()}
    if "keys" in tensors:  # Of the whole cache, a kernel touches only its streams' positions.
        (streams, time), keys = tensors["positions"].shape, tensors["keys"]
        positions = max(time, CACHED_POSITIONS) if "out" in tensors else time
        sizes["keys"] = sizes["values"] = keys.nbytes // (keys.shape[0] * keys.shape[2]) * streams * positions
    return Kernel(launch.function.__name__, tuple(tuple(x.shape) for x in tensors.values()), sum(sizes.values()))
