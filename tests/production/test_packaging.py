import re
import subprocess
import sys

import httpx
import pytest

from tests import ROOT
from voxwire.tools.bench.process import running_server

pytestmark = pytest.mark.computing


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", "--quiet", *arguments, "--no-deps", "--no-build-isolation"], check=True
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_serves_speech_and_the_page_away_from_the_checkout(tmp_path, monkeypatch, source):
    """Its dependencies are this environment's."""
    monkeypatch.chdir(tmp_path)
    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
    in_the_manual = re.search(r"'(voxwire\S* @ git\+.+?)'", (ROOT / "docs/how-to/deployment.md").read_text())[1]
    from_git = in_the_manual.replace("/path/to/clone", ROOT.as_uri().removeprefix("file://"))
    pip("install", next(tmp_path.glob("*.whl"), from_git), "--target", site := tmp_path / "site")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    assert (site / "voxwire/COMMIT").read_text() == commit
    (site / "voxwire/COMMIT").write_text("installed")  # So the checkout cannot be answering in its place.
    with (
        running_server(["--model", "piper"], {"PYTHONPATH": str(site)}) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http,
    ):
        assert http.get("/v1/info").json()["commit"] == "installed"
        assert len(http.post("/v1/audio/speech", json={"input": "It costs $12."}).raise_for_status().content) > 96_000
        assert "<title>voxwire</title>" in http.get("/").text
        for file in (ROOT / "web").rglob("*.js"):
            assert http.get(f"/{file.relative_to(ROOT / 'web')}").is_success
