import re

import pytest
import torch

from voxwire.backends.voxcpm2.networks import Networks
from voxwire.cli import main

pytestmark = pytest.mark.computing(is_long=True)


@pytest.mark.parametrize("is_broken", [False, True])
def test_the_served_precision_is_compared_too(tiny_checkpoint, capsys, monkeypatch, is_broken):
    embed = Networks.embed_patches

    def wrong_in_bfloat16(networks, patches):
        return embed(networks, patches) * (0.8 if networks.dtype == torch.bfloat16 else 1)

    if is_broken:
        monkeypatch.setattr(Networks, "embed_patches", wrong_in_bfloat16)
    monkeypatch.setenv("VOXWIRE_VOXCPM2_DTYPE", "bfloat16")
    assert main(["verify", "--checkpoint", str(tiny_checkpoint), "--device", "cpu", "--max-patches", "2"]) == is_broken
    verdicts = re.findall("^(float32|bfloat16|PASSED|FAILED)", capsys.readouterr().out, re.MULTILINE)
    assert verdicts == ["float32", "PASSED", "bfloat16", "FAILED" if is_broken else "PASSED"]
