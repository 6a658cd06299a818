import pytest
import torch

from voxwire.backends.voxcpm2 import linear

pytestmark = pytest.mark.computing


def is_gone(weight, bias):
    raise AttributeError("no such operator")


def forgets_the_bias(weight, bias):
    return lambda x: x @ weight.T


@pytest.mark.parametrize("changed", [is_gone, forgets_the_bias])
def test_a_private_kernel_that_torch_has_changed_gives_way_to_the_plain_one(monkeypatch, caplog, changed):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(linear, "_halved", changed)
    monkeypatch.setattr(linear, "_reordered", changed)
    product = linear.linear(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), torch.tensor([10.0, 20.0]))
    assert product(torch.tensor([[1.0, 1.0]])).tolist() == [[13.0, 27.0]]
    assert "a slower one runs" in caplog.text


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_this_torchs_kernels_pass_their_check(caplog, dtype):
    linear._works.cache_clear()
    for weight in (torch.ones(2, 2), torch.full((2, 2), 1 / 3)):  # Only the first fits float16.
        linear.linear(weight.to(dtype))
    assert caplog.text == ""
