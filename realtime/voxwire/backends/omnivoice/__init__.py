"""OmniVoice, through its own package, which is an extra."""

from typing import TYPE_CHECKING, Any

from voxwire.backends.base import Backend
from voxwire.base.extras import require_extra

if TYPE_CHECKING:
    from voxwire.config import Config


def load(config: "Config") -> Backend[Any, Any]:
    require_extra("omnivoice", "omnivoice", "torchaudio", "transformers")
    from voxwire.backends.omnivoice.loading import load_omnivoice

    return load_omnivoice(config)
