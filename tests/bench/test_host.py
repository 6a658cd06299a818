import re

import numpy as np
import pytest
from pytest import approx

from voxwire.cli import main
from voxwire.tools.bench.host import speech
from voxwire.tools.bench.host.run import measure_host
from voxwire.tools.bench.prompts import PROMPTS

pytestmark = pytest.mark.computing


def test_the_real_server_stands_beside_a_bare_one_that_sends_as_much(monkeypatch, capsys):
    tone = np.sin(np.arange(speech.SAMPLE_RATE // 2, dtype=np.float32) / 10)
    runs = []
    monkeypatch.setattr(speech, "record_with_piper", lambda: dict.fromkeys(PROMPTS, tone))
    monkeypatch.setattr(
        "voxwire.tools.bench.host.run.measure_host", lambda *a: runs.append(measure_host(*a)) or runs[0]
    )
    assert main(["bench", "--host", "--listeners", "40", "--seconds", "0.2", "--fields", '{"face": {}}']) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("simulated ")
    assert re.search(r"voxwire, 40 listeners: [1-9]\d+ µs, or \S+× as much", printed)
    assert re.search(r"voxwire with marks, 40 listeners: [1-9]\d+ µs", printed)
    bare_s, plain_s, marked_s = (sum(m.audio_s for m in series.measurements) for series in runs[0].series())
    assert plain_s > 40 * 3 * 0.5
    assert (bare_s, marked_s) == approx((plain_s, plain_s), rel=0.05)
