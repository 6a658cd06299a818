import math

import pytest
from pytest import approx

from voxwire.cli import main
from voxwire.tools.bench import callers
from voxwire.tools.bench.callers import Outcome, TimedRequest
from voxwire.tools.bench.figures import PATCH_S
from voxwire.tools.simulation import report
from voxwire.tools.simulation.device import PUBLISHED, StepCosts
from voxwire.tools.simulation.fcfs import FirstComeFirstServed

pytestmark = pytest.mark.computing

CAPACITY = 125


def outcome(*arrivals_s):
    return Outcome([TimedRequest("", 0.0, print, list(times_s)) for times_s in arrivals_s], 0.0, 60.0)


@pytest.mark.parametrize(("streams", "short_ms", "long_ms", "rtf"), PUBLISHED)
def test_the_costs_give_back_the_published_table(streams, short_ms, long_ms, rtf):
    costs = StepCosts.fitted()
    firsts_ms = [1000 * (costs.prefill_s(streams, streams * n) + costs.patch_s(streams)) for n in (4, 110)]
    assert [*firsts_ms, costs.patch_s(streams) / PATCH_S] == approx([short_ms, long_ms, rtf], rel=0.15)


def test_a_stutter_is_priced_as_the_prebuffer_that_hides_it():
    smooth, late = [0.1, 0.3, 0.46], [0.1, 0.2, 0.77]
    assert (outcome(smooth).stuttered, outcome(smooth).smooth_p95_s) == (0, approx(0.1))
    assert (outcome(smooth, late).stuttered, outcome(late).smooth_p95_s) == (1, approx(0.4))
    assert (outcome(smooth, []).refusals, outcome(smooth, []).p95_s) == (1, math.inf)


def test_it_holds_listeners_that_make_the_other_policy_stutter():
    assert callers.listeners(report.voxwire(), CAPACITY).holds
    assert callers.listeners(FirstComeFirstServed(), 50).holds
    assert not callers.listeners(FirstComeFirstServed(), 80).holds


def test_at_twice_the_load_nobody_stutters_and_the_device_stays_full():
    flooded = callers.poisson(report.voxwire(), 2 * CAPACITY, 60)
    assert (flooded.stuttered, flooded.refusals > 0) == (0, True)
    assert flooded.served > 0.9 * CAPACITY


def test_at_four_fifths_of_the_load_first_packets_take_half_the_other_policys_time():
    ours, theirs = (callers.poisson(s, 0.8 * CAPACITY, 60) for s in (report.voxwire(), FirstComeFirstServed()))
    assert ours.stuttered == 0
    assert ours.p95_s < theirs.smooth_p95_s / 2


def test_a_burst_that_fits_starts_at_once():
    ours, theirs = (callers.burst(server, 100) for server in (report.voxwire(), FirstComeFirstServed()))
    assert (ours.stuttered, ours.p95_s) == (0, approx(theirs.p95_s))


def test_the_command_labels_its_figures(monkeypatch, capsys):
    for name, value in {"_LISTENERS": [10], "_BURSTS": [10], "_SEEDS": [0], "_POISSON_S": 25}.items():
        monkeypatch.setattr(report, name, value)
    monkeypatch.setattr(report, "search_capacity", lambda holds, guess: 10 * holds(10))
    assert main(["bench", "--simulate"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("simulated ")
    assert "Simulated capacity: 10 listeners" in printed
    assert "One decision among 500 streams, in real time" in printed
