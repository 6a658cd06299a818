"""What a CUDA graph does, on a CPU: operations are recorded once, and replayed on the very same tensors.

No Python runs again, so a value that was read on the host, or a tensor that was replaced, stays as it was recorded.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from voxwire.backends.voxcpm2.link import Link

_NEEDS_THE_HOST = ("item", "_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal", "lift_fresh")


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        has_mask = operation.overloadpacket.__name__.startswith("index") and any(
            isinstance(x, torch.Tensor) and x.dtype == torch.bool for x in tree_leaves(args[1])
        )
        if has_mask or operation.overloadpacket.__name__ in _NEEDS_THE_HOST:
            raise RuntimeError(f"{operation} is not permitted while capturing")
        result = operation(*args, **kwargs or {})
        self.operations.append((operation, args, kwargs or {}, tree_leaves(result)))
        return result

    def replay(self):
        for operation, args, kwargs, results in self.operations:
            for recorded, fresh in zip(results, tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(fresh, torch.Tensor) and fresh.data_ptr() != recorded.data_ptr():
                    recorded.copy_(fresh)


def capture(run):
    with Tape() as tape:
        run()
    return tape.replay


class LateLink(Link):
    """Its copy is made at the last moment, after whatever was started behind it."""

    overlaps = True

    def fetch(self, tensor):
        return lambda: tensor.clone().numpy()
