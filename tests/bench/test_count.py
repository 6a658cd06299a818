import json
import sys

import pytest
import torch

from voxwire.backends.voxcpm2.passes import EagerPasses
from voxwire.backends.voxcpm2.voice import Clip
from voxwire.cli import main
from voxwire.tools.bench.count_kernels import counting

if sys.platform != "linux":
    pytest.skip("Triton exists only for Linux", allow_module_level=True)

from voxwire.tools.bench import count

pytestmark = pytest.mark.computing


def test_the_targets_for_a_gpu_hold(capsys):
    assert main(["bench", "--count", "--json"]) == 0
    counts = json.loads(capsys.readouterr().out)
    # No patch can take less than its 9 × 12 × 4 matrix products, or move less than its weights.
    assert 432 < counts["first_patch_kernels"] <= 1600
    assert 7.8 < counts["step_gb"] <= 60
    assert counts["new_shapes"] == 0


def test_the_counts_are_a_table_and_json_goes_to_a_file_that_is_named(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(count, "count", lambda: count.Counts(1234, 56.7, 890, 0))
    assert main(["bench", "--count", "--json", str(tmp_path / "counts.json")]) == 0
    assert "56.7 GB" in capsys.readouterr().out
    assert json.loads((tmp_path / "counts.json").read_text())["first_patch_kernels"] == 1234
    for flags, message in ((["--json"], "needs a FILE"), (["--count", "--model", "piper"], "takes only --json")):
        assert main(["bench", *flags]) == 1
        assert message in capsys.readouterr().err


def test_voices_that_are_encoded_outside_the_graphs_show_as_new_shapes(monkeypatch):
    model, encode_piece = count.MetaModel(), Clip.encode_piece
    eager = EagerPasses(model.backend.runtime.slots, model.backend.runtime.link)
    monkeypatch.setattr(count, "_NEW_VOICES", 2)
    monkeypatch.setattr(Clip, "encode_piece", lambda clip, slots, _, patches: encode_piece(clip, slots, eager, patches))
    assert {"_depthwise", "addmm"} <= {name for name, _ in model.new_shapes()}


@torch.inference_mode()
def test_hidden_copies_count_views_do_not_and_a_broadcast_weight_counts_for_each_row():
    x, weight = torch.empty(8, 10, device="meta"), torch.empty(3, 4, device="meta")
    with counting() as kernels:
        x.reshape(80)[:40].float()
        x.T.reshape(80)
        torch.nn.functional.linear(x.unfold(1, 4, 2), weight)
    assert [(kernel.name, kernel.moved_bytes) for kernel in kernels] == [
        ("clone", 4 * 2 * 80),
        ("bmm", 4 * 8 * (4 * 4 + 3 * 4 + 4 * 3)),
    ]


def test_no_matrix_product_reads_its_weight_once_a_stream():
    assert "bmm" not in {kernel.name for kernel in count.MetaModel().steady_step()}
