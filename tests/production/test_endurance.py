"""Short runs of the operations page's commands. What depends on the machine's speed is left to the long ones."""

import re
import subprocess
import sys

import pytest

from tests import ROOT
from tests.backends.mock_servers import VllmOmni, mock_server

pytestmark = pytest.mark.computing(is_long=True)


def run(*command):
    return subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, text=True, cwd=ROOT)


def test_the_soak():
    with mock_server(VllmOmni) as upstream:
        report = run("-m", "voxwire", "soak", "--upstream-url", f"{upstream.url}/v1", "--seconds", "2").stdout
    verdicts = {name: verdict for verdict, name in re.findall(r"^(ok|FAILED) +([^:]+):", report, re.M)}
    assert len(verdicts) == 6, report
    for name in ("every speak answered once", "no internal error", "every slot, session and call freed"):
        assert verdicts[name] == "ok", report


def test_kills_during_uploads():
    with mock_server(VllmOmni) as upstream:  # With no model to load, it starts soonest.
        result = run("-m", "voxwire.tools.measure.kill_uploads", "--kills", "2", "--upstream-url", f"{upstream.url}/v1")
    assert result.returncode == 0
    assert re.match(r"2 kills, [1-9]\d* uploads acknowledged, 0 lost", result.stdout)
