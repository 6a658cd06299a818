import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.conftest import ROOT
from voxwire.backends.voxcpm2 import checkpoint, networks
from voxwire.backends.voxcpm2.architecture import Architecture
from voxwire.backends.voxcpm2.backend import load_voxcpm2
from voxwire.backends.voxcpm2.reference import import_reference
from voxwire.backends.voxcpm2.slots import Slots
from voxwire.backends.voxcpm2.tokenizer import TextTokenizer
from voxwire.backends.voxcpm2.transformer import Place
from voxwire.config import Config
from voxwire.errors import SetupError


def test_the_published_shapes_load_and_no_pass_reads_a_value_on_the_host(monkeypatch):
    """Tensors on the meta device have shapes but no values, so reading one raises, as does mixing in a CPU tensor."""
    meta, config = torch.device("meta"), (ROOT / "scripts" / "voxcpm2_config.json").read_text()
    shapes = json.loads(Path(__file__).with_name("published_tensors.json").read_text())
    reference = import_reference()
    vae = reference.AudioVAEV2(reference.VoxCPMConfig.model_validate_json(config).audio_vae_config).state_dict()
    model = {name: torch.empty(shape, device=meta) for name, shape in shapes.items()}
    for name, tensors, dtype in (("model_weights", model, torch.bfloat16), ("vae_weights", vae, torch.float32)):
        weights = checkpoint.Weights(Path(name), tensors, tensors.pop, meta, dtype)
        monkeypatch.setattr(networks, name, lambda *_, weights=weights: weights)
    loaded = networks.Networks(Path(), Architecture.model_validate_json(config), meta, torch.bfloat16)
    assert not model

    def empty(*shape, dtype=torch.long):
        return torch.empty(shape, dtype=dtype, device=meta)

    slots = Slots(loaded, count=4, positions=128)
    audio, is_audio = empty(3, 8, 2048, dtype=torch.bfloat16), empty(3, 8, dtype=torch.bool)
    slots.prefill(empty(3, 8), audio, is_audio, empty(3), Place(empty(3), empty(3, 8), 64))
    slots.advance(Place(empty(3), empty(3, 1), 64))
    noise, guidance = empty(3, 4, 64, dtype=torch.float32), empty(3, dtype=torch.float32)
    assert slots.speak(empty(3), noise, guidance, loaded.dit.schedule(3)).shape == (3, 7680 + 1)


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
def test_tensors_are_loaded_strictly(tiny_checkpoint, tmp_path, change, message):
    folder = shutil.copytree(tiny_checkpoint, tmp_path / "copy")
    tensors = load_file(tiny_checkpoint / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(SetupError, match=message):
        load_voxcpm2(Config(checkpoint=str(folder), device="cpu"))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors", "audiovae.pth"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:99])], ids=["gone", "cut"]
)
def test_a_damaged_file_is_named(tiny_checkpoint, tmp_path, name, damage):
    folder = shutil.copytree(tiny_checkpoint, tmp_path / "copy")
    damage(folder / name)
    with pytest.raises(SetupError, match=name):
        load_voxcpm2(Config(checkpoint=str(folder), device="cpu"))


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


def test_special_tokens_in_a_users_text_stay_text(tiny_checkpoint, tmp_path):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(tiny_checkpoint / "tokenizer.json"))
    tokenizer.add_special_tokens(["<unused101>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert 101 in tokenizer.encode("a <unused101>").ids
    assert 101 not in TextTokenizer(tmp_path).encode("a <unused101>")
