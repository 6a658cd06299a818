"""Which commit this code is."""

import contextlib
import subprocess
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def commit() -> str | None:
    """A wheel carries it in a file, and a checkout is asked."""
    with contextlib.suppress(OSError):
        return (_PACKAGE / "COMMIT").read_text().strip()
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", f"--git-dir={_PACKAGE.parent.parent / '.git'}", "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=5).stdout.strip()
    return None
