import pytest

from voxwire.backends.voxcpm2.backend import load_voxcpm2
from voxwire.config import Config


@pytest.fixture
def load(tiny_checkpoint):
    def load(slots=4, **settings):
        config = {"checkpoint": str(tiny_checkpoint), "device": "cpu", "engine": {"slots": slots}, "voxcpm2": settings}
        return load_voxcpm2(Config.model_validate(config))

    return load
