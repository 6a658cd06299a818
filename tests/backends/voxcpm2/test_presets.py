import numpy as np
import pytest
import torch

from tests.backends.driving import patches_of
from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options, Voice
from voxwire.backends.voxcpm2 import loading
from voxwire.backends.voxcpm2.dit import LocDiT
from voxwire.backends.voxcpm2.kernels import Flow, Kernels
from voxwire.backends.voxcpm2.linear import int8_linear, linear
from voxwire.backends.voxcpm2.solver import Solver
from voxwire.base.errors import SetupError
from voxwire.base.model_settings import EngineConfig, VoxCPM2Config
from voxwire.text.segments import Segment

pytestmark = pytest.mark.computing(is_long=True)


@pytest.mark.parametrize(
    ("presets", "segment", "expected"),
    [
        ([], 0, [9, 9]),
        (["second_order"], 0, [7, 7]),
        (["second_order", "few_steps"], 0, [5, 5]),
        (["few_steps"], 0, [5, 5]),
        (["quick_start"], 0, [3, 9]),
        (["quick_start"], 1, [9, 9]),
        (["few_steps", "quick_start"], 0, [3, 5]),
    ],
)
def test_evaluations_for_the_first_two_patches(load, monkeypatch, presets, segment, expected):
    backend, counts, velocity = load(presets=presets), [], LocDiT.velocity
    monkeypatch.setattr(LocDiT, "velocity", lambda *inputs: counts.append(counts.pop() + 1) or velocity(*inputs))
    stream = backend.open(Segment("Sure", index=segment), backend.prepare_voice(Voice()), Options(0))
    for _ in range(3):
        counts.append(0)
        backend.step([stream])
    assert counts == [0, *expected]


def test_the_cheaper_solver_is_of_second_order_and_covers_the_same_time():
    class Growth:
        """dx/dt = x, whose solution is known."""

        dtype = torch.float32

        def time_tokens(self, times):
            return times[:, None]

        def velocity(self, _, patch, __):
            return torch.stack([patch, patch], 1)

    def error(presets, steps):
        solver, patch = Solver(Growth(), Kernels(), presets), torch.ones(1, 1, 1)
        first_row, evaluations = solver.schedule(steps)
        flow = Flow(patch, torch.zeros(1, 1, 1), torch.tensor([first_row]), torch.ones(1))
        for _ in range(evaluations):
            solver.step(flow, None)
        start = 1 - 1 / steps
        return abs(float(patch) - np.exp(-(np.cos(np.pi / 2 * start) - 1 + 2 * start)))

    assert error(["second_order"], 10) < error(["few_steps"], 10) < error([], 10) < 0.05
    assert error([], 20) / error([], 40) == pytest.approx(2, abs=0.2)
    assert error(["few_steps"], 20) / error(["few_steps"], 40) > 3.5


@pytest.mark.parametrize("preset", ["second_order", "few_steps", "quick_start", "int8"])
def test_a_preset_is_named_and_comes_close_without_being_exact(load, preset):
    backend = load(presets=[preset])
    exact, cheaper = (patches_of(each, "Sure")[1].samples for each in (load(), backend))
    assert preset in backend.capabilities.description
    assert 30 < agreement_db(exact, cheaper) < 120


@pytest.mark.parametrize("preset", ["second_order", "few_steps", "quick_start"])
def test_times_rounded_to_bfloat16_stay_apart_in_every_schedule(load, preset):
    """Two equal times would make the second-order solver divide by zero."""
    assert load(presets=[preset], dtype="bfloat16").networks.solver._strides.isfinite().all()


def test_an_int8_row_does_not_depend_on_its_batch():
    weight, x = torch.randn(64, 256), torch.randn(3, 256) * torch.tensor([[1.0], [1000.0], [0.0]])
    product = int8_linear(weight)
    assert torch.equal(product(x)[:1], product(x[:1]))
    assert agreement_db((x @ weight.T)[0].numpy(), product(x)[0].numpy()) > 30


def test_int8_is_refused_where_it_cannot_run(monkeypatch):
    monkeypatch.setattr(loading, "has_fbgemm", lambda: False)
    with pytest.raises(SetupError, match="int8 needs an x86 CPU"):
        loading.load_voxcpm2(None, "cpu", EngineConfig(), VoxCPM2Config(presets=["int8"]))


@pytest.mark.parametrize("scale", [1e-7, 0.02, 1e6])
@pytest.mark.parametrize("saved_as", [torch.bfloat16, torch.float32])
def test_without_a_preset_no_weight_is_rounded(scale, saved_as):
    weight, bias, x = (
        (scale * torch.randn(96, 128)).to(saved_as).float(),
        scale * torch.randn(96),
        torch.randn(2, 5, 128),
    )
    assert agreement_db((x @ weight.T + bias).numpy(), linear(weight, bias)(x).numpy()) > 120
