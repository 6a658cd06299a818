"""Chooses the model that a configuration asks for, and loads it."""

import logging
import os
from pathlib import Path
from typing import Any

from voxwire.backends.base import Backend
from voxwire.base.errors import SetupError
from voxwire.base.extras import require_extra
from voxwire.config import Config

_log = logging.getLogger(__name__)

_MAX_PIPER_THREADS = 16  # beyond this, Python between the networks is the limit


def choose_model(config: Config) -> tuple[str, str]:
    """The model's name, and why."""
    if config.model != "auto":
        return config.model, "as configured"
    if config.upstream.url:
        return "upstream", "it has a URL"
    if config.voxcpm2.lora_path:
        return "voxcpm2", "it has a LoRA"
    if config.checkpoint is not None:
        folder = Path(config.checkpoint).expanduser()
        is_voxcpm2 = (folder / "config.json").exists() if folder.exists() else "/" in config.checkpoint
        is_voxcpm2 = is_voxcpm2 and not config.checkpoint.endswith(".onnx")
        return "voxcpm2" if is_voxcpm2 else "piper", "going by the checkpoint"
    if config.device.startswith("cuda"):
        return "voxcpm2", f"the device is {config.device}"
    if config.device != "auto":
        return "piper", f"the device is {config.device}, not a CUDA GPU"
    from voxwire.backends.nvidia import gpu_obstacle, has_cuda

    if obstacle := gpu_obstacle():
        _log.warning("the GPU cannot be used: %s", obstacle)
        return "piper", "the GPU cannot be used"
    return ("voxcpm2", "a CUDA GPU was found") if has_cuda() else ("piper", "no CUDA GPU was found")


def load_backend(config: Config) -> Backend[Any, Any]:
    model, reason = choose_model(config)
    if config.voxcpm2.lora_path and model != "voxcpm2":
        raise SetupError(f"a LoRA needs --model voxcpm2, and the model is {model}")
    if config.upstream.url and model != "upstream":
        raise SetupError(f"an upstream URL needs --model upstream, and the model is {model}")
    _log.info("loading %s: %s", model, reason)
    if model == "upstream":
        from voxwire.backends.upstream.loading import load_upstream

        return load_upstream(config)
    if model == "llama-cpp-omni":
        from voxwire.backends.llama.loading import load_llama

        return load_llama(config)
    if model == "omnivoice":
        require_extra("omnivoice", "omnivoice", "torchaudio", "transformers")
        from voxwire.backends.omnivoice.loading import load_omnivoice

        return load_omnivoice(config)
    if model == "voxcpm2":
        from voxwire.backends.voxcpm2.loading import load_voxcpm2

        return load_voxcpm2(config.checkpoint, config.device, config.engine, config.voxcpm2)
    if config.model == "piper" and config.device not in ("auto", "cpu"):
        raise SetupError(f"Piper runs on the CPU, not on {config.device}: leave --device out, or use --model voxcpm2")
    require_extra("piper", "piper", "onnx", "onnxruntime")
    from voxwire.backends.piper.backend import PiperBackend
    from voxwire.backends.piper.files import find_voice

    threads = config.engine.threads or min(usable_cores(), _MAX_PIPER_THREADS)
    return PiperBackend(find_voice(config.checkpoint), threads, config.engine.slots)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
