"""Check the GPU's path and benchmark the engine, from a clone in which voxwire need not be installed.

python scripts/check_gpu.py [--help]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "realtime"))

from voxwire.bench.gpu_check import main

sys.exit(main())
