"""Private. Kokoro, an 82M-parameter model with voices in eight languages, on the CPU."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxwire.backends.base import Backend
from voxwire.base.errors import SetupError
from voxwire.base.extras import require_extra
from voxwire.base.threads import usable_cores

if TYPE_CHECKING:
    from voxwire.config import Config

_MAX_THREADS = 8  # a layer of a short clause has no more tiles than this


def load(config: "Config") -> Backend[Any, Any]:
    if config.device not in ("auto", "cpu"):
        raise SetupError(f"Kokoro runs on the CPU, not on {config.device}: leave --device out, or use --model voxcpm2")
    require_extra("kokoro", "piper", "onnx", "onnxruntime")
    from voxwire.backends.kokoro.backend import KokoroBackend
    from voxwire.backends.kokoro.files import find_files

    threads = config.engine.threads or min(usable_cores(), _MAX_THREADS)
    files = find_files(config.checkpoint, config.kokoro.voices_dir)
    return KokoroBackend(files, threads, Path(config.kokoro.cache_dir).expanduser(), config.engine.slots)
