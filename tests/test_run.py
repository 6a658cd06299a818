"""tests/run.py decides whether CI passes, so it must not lose a failure."""

import subprocess
import sys

import pytest

from tests import ROOT

pytestmark = pytest.mark.computing


@pytest.mark.parametrize(
    ("rest", "cause"),
    [("import no_such_module", "No module named 'no_such_module'"), ("def test_no(): assert 1 == 2", "assert 1 == 2")],
)
def test_a_file_that_fails_after_a_test_that_passes_fails_the_run(tmp_path, rest, cause):
    (file := tmp_path / "test_one.py").write_text(f"def test_yes(): assert 1 == 1\n{rest}\n")
    command = [
        sys.executable,
        "-m",
        "tests.run",
        file,
        "--config-file",
        ROOT / "pyproject.toml",
        "-p",
        "no:cacheprovider",
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode > 0, cause in result.stdout) == (True, True), result.stdout + result.stderr
