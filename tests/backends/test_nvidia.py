import shlex
import sys
from types import SimpleNamespace

import pytest

from voxwire.backends import nvidia
from voxwire.backends.catalog import choose_model
from voxwire.backends.voxcpm2.devices import choose_device
from voxwire.base.errors import SetupError
from voxwire.config import Config

pytestmark = pytest.mark.computing(is_long=True)


@pytest.fixture
def machine(monkeypatch):
    """Stands in for NVIDIA's driver library, and for what torch makes of it."""

    def install(driver=13000, status=0, torch_cuda="13.0", chip=None):
        def get_version(pointer):
            pointer._obj.value = driver

        library = SimpleNamespace(cuInit=lambda _: status, cuDriverGetVersion=get_version)
        monkeypatch.setattr(nvidia, "ctypes", SimpleNamespace(**vars(nvidia.ctypes) | {"CDLL": lambda _: library}))
        monkeypatch.setattr("torch.__version__", "2.13.0+any")
        monkeypatch.setattr("torch.version.cuda", torch_cuda)
        monkeypatch.setattr("torch.cuda.is_available", lambda: chip is not None)
        monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
        monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: chip)

    return install


@pytest.mark.parametrize(
    ("facts", "cause", "build"),
    [
        ({"driver": 12040}, "it has CUDA 12.4, and torch 2.13.0+any needs CUDA 13. Install driver 580", "cu126"),
        ({"driver": 11080}, "it has CUDA 11.8", None),
        ({"torch_cuda": None}, "built without CUDA", "cu130"),
        ({"status": 803}, "does not start (CUDA error 803)", None),
        ({"chip": (7, 0)}, "compute capability is 7.0, and torch 2.13.0+any needs 7.5", "cu126"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(machine, caplog, facts, cause, build):
    machine(**facts)
    assert choose_model(Config()) == ("piper", "the GPU cannot be used")
    assert choose_device("auto").type != "cuda"
    with pytest.raises(SetupError) as refusal:
        choose_device("cuda")
    assert [cause in message for message in (*caplog.messages, str(refusal.value))] == [True] * 3
    install = [sys.executable, "-m", "pip", "install", f"torch==2.13.0+{build}"]
    install += ["--index-url", f"https://download.pytorch.org/whl/{build}"]
    assert shlex.split(str(refusal.value).partition("run: ")[2]) == (install if build else [])


def test_a_driver_with_no_gpu_is_no_cause_for_a_warning(machine, caplog):
    machine(driver=12040, status=100)
    assert choose_model(Config()) == ("piper", "no CUDA GPU was found")
    assert not caplog.messages
    with pytest.raises(SetupError, match="torch sees 0 CUDA GPUs"):
        choose_device("cuda")


def test_a_gpu_that_works_is_used(machine, caplog):
    machine(chip=(7, 5))
    assert (choose_model(Config())[0], choose_device("auto").type, caplog.messages) == ("voxcpm2", "cuda", [])
