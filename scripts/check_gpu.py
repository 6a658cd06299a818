"""Check and measure VoxCPM2 on a GPU, from a clone in which voxwire need not be installed. See docs/how-to/gpu.md.

python scripts/check_gpu.py --all --budget 540 --out DIR
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "realtime"))

if __name__ == "__main__":
    started_s = time.monotonic()
    from voxwire.tools.gpu_check.command import main

    sys.exit(main(started_s))
