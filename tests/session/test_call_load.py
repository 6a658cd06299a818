import pytest
from pytest import approx

from voxwire.base.errors import RequestError
from voxwire.server.call_load import CallLoad


def measured(calls, loop_share, microphones=0):
    load = CallLoad(lambda: calls, 0.8, lambda: microphones)
    return load, [load.record(loop_share) for _ in range(50)][-1]


@pytest.mark.parametrize(("calls", "loop_share", "share"), [(0, 0.9, 0), (20, 0.5, 0.5), (2, 0.9, 0.12)])
def test_calls_are_charged_what_the_loop_spends_but_not_its_other_work(calls, loop_share, share):
    assert measured(calls, loop_share)[1] == approx(share, abs=0.001)


def test_a_microphone_adds_its_detection_and_its_time_on_the_loop_is_not_counted_twice():
    assert measured(10, 0.35, microphones=10)[1] == approx(0.35 + 10 * 0.013, abs=0.001)


def test_a_call_is_refused_when_the_loop_has_no_time_for_it():
    measured(39, 0.75)[0].check_room()
    with pytest.raises(RequestError, match="39 calls take all the CPU"):
        measured(39, 0.79)[0].check_room()
