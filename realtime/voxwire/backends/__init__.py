"""Private. The models, each behind the seam in `base`."""

import os

# ONNX Runtime, which runs Piper, reports its use to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
