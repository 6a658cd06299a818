"""Where the model runs, and in what precision."""

import torch

from voxwire.backends.voxcpm2.linear import faster_cpu_dtype
from voxwire.errors import SetupError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise SetupError("the device mps is not available to this torch")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SetupError(f"the device {name} is not available: torch sees {torch.cuda.device_count()} CUDA GPUs")
    return device


def choose_dtype(name: str, device: torch.device, checkpoint_dtype: str) -> torch.dtype:
    if name != "auto":
        return torch.float32 if name == "float32" else torch.bfloat16
    # The model's authors found that half precision garbles its speech on mps.
    if checkpoint_dtype == "float32" or device.type == "mps":
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float32
    return faster_cpu_dtype()
