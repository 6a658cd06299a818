import subprocess
import sys

import pytest

pytestmark = pytest.mark.computing(is_long=True)


def test_piper_does_not_start_onnx_runtimes_telemetry(tmp_path):
    """That telemetry begins by writing a device's identifier under HOME."""
    command = [sys.executable, "-c", "import voxwire.backends.piper.backend"]
    subprocess.run(command, env={"HOME": str(tmp_path), "PYTHONPATH": ":".join(sys.path)}, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))
