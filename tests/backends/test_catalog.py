import re
import shutil
import subprocess
import sys
from pathlib import Path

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


def test_a_backend_added_as_the_manual_says_speaks(tmp_path):
    root = Path(__file__).parents[2]
    source, line, _ = re.findall(r"(?s)```\w+\n(.*?)```", (root / "docs/how-to/add-a-backend.md").read_text())
    package = shutil.copytree(root / "realtime/voxwire", tmp_path / "voxwire")
    (package / "backends/beep").mkdir()
    (package / "backends/beep/__init__.py").write_text(source)
    models = package / "base/models.py"
    models.write_text(models.read_text().replace("LOADERS = {", "LOADERS = {" + line))
    program = """
import voxwire
with voxwire.load("beep") as model:
    print(*(model.generate(text).duration_s for text in ("One.", "One two three.")))
"""
    said = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    one_s, three_s = map(float, said.stdout.split())
    assert three_s - one_s == pytest.approx(0.4, abs=0.01)
