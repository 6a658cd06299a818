import json

import pytest
import torch
from safetensors.torch import save_file

from voxwire.backends.catalog import load_backend
from voxwire.backends.voxcpm2.reference import import_reference, load_reference
from voxwire.base.errors import SetupError
from voxwire.config import Config
from voxwire.tools.verify.cases import cases
from voxwire.tools.verify.compare import compare
from voxwire.tools.verify.trace import trace_reference

pytestmark = pytest.mark.computing(is_long=True)


@pytest.fixture(scope="module")
def tuned(tiny_checkpoint):
    """A LoRA on all that can have one: its tensors, its settings, and a trace of the package's model with it."""
    config = import_reference().LoRAConfig(enable_lm=True, enable_dit=True, enable_proj=True, r=4, alpha=12)
    reference = load_reference(tiny_checkpoint, lora_config=config, max_length=1024)
    generator = torch.Generator().manual_seed(0)
    for name, parameter in reference.named_parameters():
        if "lora_" in name:
            parameter.data.normal_(std=0.05, generator=generator)
    return reference.get_lora_state_dict(), config, trace_reference(reference, cases(16000)[-1], max_patches=6)


@pytest.fixture
def folder(tuned, tmp_path):
    save_file(tuned[0], tmp_path / "lora_weights.safetensors")
    (tmp_path / "lora_config.json").write_text(json.dumps({"base_model": "any", "lora_config": tuned[1].model_dump()}))
    return tmp_path


def test_a_merged_lora_equals_the_packages(load, tuned, folder):
    backend, plain = load(lora_path=str(folder)), load()
    assert min(compare(backend, tuned[2]).stages_db.values()) > 90
    assert not compare(plain, tuned[2]).passed
    assert backend.capabilities.weights != plain.capabilities.weights  # or they would share anchors


def test_a_pickled_one_with_no_settings_takes_the_alpha_given(load, tuned, tmp_path, caplog):
    compiled = {name.replace(".estimator.", ".estimator._orig_mod."): tensor for name, tensor in tuned[0].items()}
    torch.save({"state_dict": compiled}, file := tmp_path / "tuned.ckpt")
    assert compare(load(lora_path=str(file), lora_alpha=12.0, lora_r=4), tuned[2]).passed
    assert not compare(load(lora_path=str(file)), tuned[2]).passed
    assert "alpha is taken to be 16" in caplog.text


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"stop_proj.lora_A": torch.ones(4, 3), "stop_proj.lora_B": torch.ones(3, 4)}, "another model: stop_proj is"),
        ({"stop_proj.lora_A": torch.ones(4, 3)}, "only one of lora_A and lora_B"),
        ({"elsewhere.lora_A": torch.ones(4, 3)}, "no place for elsewhere"),
        ({"stop_proj.weight": torch.ones(4, 3)}, "not a LoRA"),
    ],
)
def test_nothing_in_it_is_skipped(load, tuned, folder, tensors, cause):
    save_file(tuned[0] | tensors, folder / "lora_weights.safetensors")
    with pytest.raises(SetupError, match=cause):
        load(lora_path=str(folder))


def test_wrong_settings_are_named(load, folder):
    with pytest.raises(SetupError, match="has rank 4, not 32"):
        load(lora_path=str(folder), lora_r=32)
    with pytest.raises(SetupError, match="there is no LoRA at"):
        load(lora_path=str(folder / "missing"))
    with pytest.raises(SetupError, match="needs --model voxcpm2"):
        load_backend(Config.model_validate({"model": "piper", "voxcpm2": {"lora_path": str(folder)}}))
    (folder / "lora_config.json").write_text("{}")
    with pytest.raises(SetupError, match="cannot read alpha"):
        load(lora_path=str(folder))
