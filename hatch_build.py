"""Puts the commit in the wheel, for /v1/info. SOURCE_COMMIT stands in where there is no .git, as in Docker."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommitHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = tempfile.TemporaryDirectory()
        if version != "editable" and (commit := os.environ.get("SOURCE_COMMIT") or self._checked_out()):
            (file := Path(self._folder.name, "COMMIT")).write_text(commit)
            build_data["force_include"][str(file)] = "voxwire/COMMIT"

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()

    def _checked_out(self):
        if not shutil.which("git"):
            return None
        command = ["git", f"--git-dir={Path(self.root, '.git')}", "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
