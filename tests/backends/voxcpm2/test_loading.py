import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, normalizers

from voxwire.backends.voxcpm2 import checkpoint
from voxwire.backends.voxcpm2.architecture import read_architecture
from voxwire.backends.voxcpm2.link import Link
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.passes import Name, ReplayedPasses
from voxwire.backends.voxcpm2.reference import import_reference
from voxwire.backends.voxcpm2.slots import Slots
from voxwire.backends.voxcpm2.tokenizer import TextTokenizer
from voxwire.base.errors import SetupError
from voxwire.tools.bench.random_model import config_json

pytestmark = pytest.mark.computing(is_long=True)


def test_the_published_shapes_load_and_no_pass_reads_a_value_on_the_host(tmp_path):
    """Tensors on the meta device have shapes but no values, so reading one raises, as does mixing in a CPU tensor."""
    meta, config = torch.device("meta"), json.dumps(config_json("full"))
    shapes = json.loads(Path(__file__).with_name("published_tensors.json").read_text())
    reference = import_reference()
    vae = reference.AudioVAEV2(reference.VoxCPMConfig.model_validate_json(config).audio_vae_config).state_dict()
    model = {name: torch.empty(shape, device=meta) for name, shape in shapes.items()}
    (tmp_path / "config.json").write_text(config)
    weights = [
        checkpoint.Weights(Path(), tensors, tensors.pop, meta, dtype)
        for tensors, dtype in ((model, torch.bfloat16), (vae, torch.float32))
    ]
    slots = Slots(Networks(read_architecture(tmp_path), *weights, presets=[]), count=1, positions=128)
    assert not model
    passes = ReplayedPasses(slots, Link(meta), 16, capture=lambda run: run() or run)
    assert {bucket.name for bucket in passes.recorded} == set(get_args(Name))
    assert slots.made.shape[1] == 7680 + 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("stop_proj.bias"), "lacks the tensor stop_proj.bias"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "such as extra"),
        (
            lambda tensors: tensors.update({"stop_proj.bias": torch.ones(1)}),
            r"has shape \[1\]; config.json implies \[96\]",
        ),
    ],
)
def test_tensors_are_loaded_strictly(load, tiny_checkpoint, tmp_path, change, message):
    folder = shutil.copytree(tiny_checkpoint, tmp_path / "copy")
    tensors = load_file(tiny_checkpoint / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(SetupError, match=message):
        load(checkpoint=folder)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors", "audiovae.pth"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:99])], ids=["gone", "cut"]
)
def test_a_damaged_file_is_named(load, tiny_checkpoint, tmp_path, name, damage):
    folder = shutil.copytree(tiny_checkpoint, tmp_path / "copy")
    damage(folder / name)
    with pytest.raises(SetupError, match=name):
        load(checkpoint=folder)


def test_the_published_checkpoint_is_taken_from_the_hubs_cache_at_its_pinned_revision(
    tiny_checkpoint, tmp_path, monkeypatch
):
    snapshot = tmp_path / "models--openbmb--VoxCPM2" / "snapshots" / "32279effe8c19989596f05d353d1447f51d9e915"
    shutil.copytree(tiny_checkpoint, snapshot)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert checkpoint.find_checkpoint(None) == snapshot
    with pytest.raises(SetupError, match=r"cannot download config\.json from someone/else"):
        checkpoint.find_checkpoint("someone/else")


@pytest.mark.parametrize("marks_spaces_in", ["pre-tokenizer", "normaliser"])
def test_either_form_of_tokenizer_file_gives_the_packages_tokens(tiny_checkpoint, tmp_path, marks_spaces_in):
    tokenizer = Tokenizer.from_file(str(tiny_checkpoint / "tokenizer.json"))
    if marks_spaces_in == "normaliser":
        tokenizer.pre_tokenizer = None
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    shutil.copy(tiny_checkpoint / "tokenizer_config.json", tmp_path)
    reference = import_reference()
    expected = reference.mask_multichar_chinese_tokens(reference.LlamaTokenizerFast.from_pretrained(tmp_path))
    for text in ("Sure, I can", " Sure", "  a  b ", "你好世界", " 今天天气 x", "(calm)Ünïcödé\nb", "▁a", " ", ""):
        assert TextTokenizer(tmp_path).encode(text) == expected(text), text


def test_special_tokens_in_a_users_text_stay_text(tiny_checkpoint, tmp_path):
    tokenizer = Tokenizer.from_file(str(tiny_checkpoint / "tokenizer.json"))
    tokenizer.add_special_tokens(["<unused101>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert 101 in tokenizer.encode("a <unused101>").ids
    assert 101 not in TextTokenizer(tmp_path).encode("a <unused101>")
