import pytest

from voxwire.backends.catalog import choose_model
from voxwire.config import Config

pytestmark = pytest.mark.computing(is_long=True)


@pytest.mark.parametrize(
    ("settings", "has_gpu", "model"),
    [
        ({}, True, "voxcpm2"),
        ({}, False, "piper"),
        ({"device": "cpu"}, True, "piper"),
        ({"device": "cuda:1"}, False, "voxcpm2"),
        ({"model": "voxcpm2"}, False, "voxcpm2"),
        ({"checkpoint": "openbmb/VoxCPM2"}, False, "voxcpm2"),
        ({"checkpoint": "en_US-john-medium"}, True, "piper"),
        ({"checkpoint": "voices/missing.onnx"}, True, "piper"),
    ],
)
def test_auto_goes_by_checkpoint_then_device(monkeypatch, settings, has_gpu, model):
    monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
    assert choose_model(Config(**settings))[0] == model
