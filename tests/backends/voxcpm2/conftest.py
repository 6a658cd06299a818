import pytest

from voxwire.backends.voxcpm2.loading import load_voxcpm2
from voxwire.base.model_settings import EngineConfig, VoxCPM2Config


@pytest.fixture
def load(tiny_checkpoint):
    def load(slots=4, checkpoint=tiny_checkpoint, **settings):
        return load_voxcpm2(str(checkpoint), "cpu", EngineConfig(slots=slots), VoxCPM2Config(**settings))

    return load
