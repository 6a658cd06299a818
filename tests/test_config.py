import re

import pytest

from tests import ROOT
from voxwire.base.errors import SetupError
from voxwire.base.validation import field_paths
from voxwire.config import Config
from voxwire.config.loading import load_config


def load(tmp_path, text="", environment=None, encoding="utf-8", **flags):
    file = tmp_path / "voxwire.toml"
    file.write_bytes(text.encode(encoding))
    return load_config(file, environment or {}, flags)


def test_flags_override_variables_which_override_the_file(tmp_path):
    text = 'port = 1\nhost = "file"\nmodel = "piper"\n[engine]\nslots = 2\nmax_lead_s = 4'
    variables = {"VOXWIRE_PORT": "2", "VOXWIRE_HOST": "127", "VOXWIRE_ENGINE_SLOTS": "5", "VOXWIRE_MODEL": ""}
    config = load(tmp_path, text, variables, port=3, host=None)
    assert (config.port, config.host, config.model) == (3, "127", "piper")
    assert (config.engine.slots, config.engine.max_lead_s) == (5, 4)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"text": "prot = 1"}, "voxwire.toml: unknown key 'prot' (did you mean 'port'?)"),
        ({"text": "[engine]\nmax_lead = 1"}, "unknown key 'engine.max_lead' (did you mean 'engine.max_lead_s'?)"),
        ({"text": 'port = "80"'}, "port: should be a valid integer, got '80'"),
        ({"text": "[engine]\nmax_load = nan"}, "engine.max_load: should be a finite number"),
        ({"text": '[engine]\nslots = "2"'}, "engine.slots: should be a valid integer, got '2'"),
        ({"text": "[voxcpm2]\nmemory_share = 80"}, "voxcpm2.memory_share: should be less than or equal to 1"),
        (
            {"text": '[voxcpm2]\npresets = ["fast"]'},
            "should be 'second_order', 'few_steps', 'quick_start' or 'int8', got 'fast'",
        ),
        ({"text": "port =\xa01"}, "(at line 1, column 7), at NO-BREAK SPACE"),
        ({"text": "port ="}, "is not valid TOML"),
        ({"text": "# é", "encoding": "latin-1"}, "save it as UTF-8"),
        ({"environment": {"VOXWIRE_PROT": "1"}}, "unknown variable VOXWIRE_PROT (did you mean 'VOXWIRE_PORT'?)"),
        ({"environment": {"VOXWIRE_PORT": "eighty"}}, "VOXWIRE_PORT: port: should be a valid integer, got 'eighty'"),
        ({"environment": {"VOXWIRE_ENGINE_SLOTS": "true"}}, "engine.slots: should be a valid integer, got"),
        ({"environment": {"VOXWIRE_CORS_ORIGINS": "https://a.example"}}, "cors_origins: should be JSON"),
        (
            {"model": "pipr"},
            "command line: model: should be 'auto', 'voxcpm2', 'piper', 'kokoro', 'omnivoice', "
            "'upstream' or 'llama-cpp-omni'",
        ),
        ({"device": "gpu"}, "device: should be auto, cpu, mps, cuda or cuda:N, got 'gpu'"),
    ],
)
def test_a_mistake_is_named_with_its_source(tmp_path, source, message):
    with pytest.raises(SetupError, match=re.escape(message)):
        load(tmp_path, **source)


@pytest.mark.parametrize(
    "source",
    [
        {"text": "api_key = 31415926"},
        {"text": 'api_key = "3141 5926"'},
        {"text": '[keys]\napp = "31415926"'},
        {"text": '[keys.a]\nsecret = "31415926"\n[keys.b]\nsecret = "31415926"'},
        {"text": '[keys."../a"]\nsecret = "31415926"'},
        {"environment": {"VOXWIRE_KEYS": '{"app": {"secret": "31415926"'}},
    ],
)
def test_a_mistake_in_a_key_does_not_show_it(tmp_path, source):
    with pytest.raises(SetupError, match="key") as refusal:
        load(tmp_path, **source)
    assert "3141" not in str(refusal.value)


def test_a_key_of_digits_is_text(tmp_path):
    assert load(tmp_path, environment={"VOXWIRE_API_KEY": "1e5"}).api_key == "1e5"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    assert load(tmp_path, "port = 7\r\n", encoding=encoding).port == 7


def test_a_kubernetes_service_of_our_name_sets_nothing():
    links = {"VOXWIRE_PORT": "tcp://a:1", "VOXWIRE_SERVICE_HOST": "a", "VOXWIRE_PORT_8091_TCP_PROTO": "tcp"}
    assert load_config(None, links, {}) == Config()


@pytest.mark.parametrize(
    ("name", "model"), [("cpu", "piper"), ("gpu", "voxcpm2"), ("livetalking", "auto"), ("production", "auto")]
)
def test_the_shipped_files_load(name, model):
    assert load_config(ROOT / "configs" / f"{name}.toml", {}, {}).model == model


def test_the_manual_lists_exactly_the_keys_that_exist():
    listed = re.findall(r"^\| `([a-z][\w.]*)` \|", (ROOT / "docs/reference/configuration.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(field_paths(Config))
