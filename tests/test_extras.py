import json
import shlex
import subprocess
import sys

import pytest

from tests import ROOT
from voxwire.base import extras
from voxwire.base.errors import SetupError
from voxwire.config import Config
from voxwire.tools.verify.run import verify


def command_in(message):
    return shlex.split(message.partition("run: ")[2])


def without(module, statement):
    code = f"import sys; sys.modules[{module!r}] = None; {statement}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def test_the_command_works_from_any_folder_and_keeps_a_clone_editable(tmp_path):
    with pytest.raises(SetupError, match="no_such_module is not installed") as raised:
        extras.require_extra("plot", "json", "no_such_module")
    rehearsal = ["--dry-run", "--no-deps", "--no-build-isolation", "--no-index", "--quiet", "--report", "-"]
    report = subprocess.check_output([*command_in(str(raised.value)), *rehearsal], cwd=tmp_path, env={"PATH": ""})
    (installed,) = json.loads(report)["install"]
    assert installed["download_info"] == {"url": ROOT.as_uri(), "dir_info": {"editable": True}}
    assert installed["requested_extras"] == ["plot"]


def test_away_from_a_clone_the_command_adds_to_what_is_installed(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "_CLONE", tmp_path)
    command = [*command_in(extras.how_to_install("plot")), "--dry-run", "--no-index"]
    assert "already satisfied: matplotlib" in subprocess.check_output(command, cwd=tmp_path, text=True)


@pytest.mark.parametrize("plugin", ["pipecat", "livekit"])
def test_a_plugin_names_its_extra(plugin):
    last_line = without(plugin, f"import voxwire.integrations.{plugin}").stderr.splitlines()[-1]
    assert last_line.startswith("ModuleNotFoundError")
    assert command_in(last_line)[-1] == f"{ROOT}[{plugin}]"


def test_verify_names_the_missing_package_before_it_looks_for_a_checkpoint(monkeypatch):
    monkeypatch.setitem(sys.modules, "voxcpm", None)
    with pytest.raises(SetupError, match=r"voxcpm is not installed.*\[voxcpm\]' && .* --no-deps voxcpm=="):
        verify(Config(checkpoint="no/such/folder", device="cpu"), 1, 1, print)
