"""Private. A batched VoxCPM2 runtime."""

from typing import TYPE_CHECKING, Any

from voxwire.backends.base import Backend

if TYPE_CHECKING:
    from voxwire.config import Config


def load(config: "Config") -> Backend[Any, Any]:
    from voxwire.backends.voxcpm2.loading import load_voxcpm2

    return load_voxcpm2(config.checkpoint, config.device, config.engine, config.voxcpm2)
