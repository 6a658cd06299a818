import time

from pytest import approx

from voxwire.base.throttle import Allowance, Throttle


def spent_s(allowances, until_s, cost_s=0.0001):
    """The CPU time that callers get who all spend as fast as they may."""
    now_s = total_s = 0.0
    while now_s < until_s:
        allowance = min(allowances, key=lambda each: each.wait_s(now_s))
        now_s += allowance.wait_s(now_s) + cost_s
        allowance.spend(cost_s, now_s)
        total_s += cost_s
    return total_s


def test_a_flood_gets_a_twentieth_of_a_busy_server_beyond_its_savings():
    assert spent_s([Allowance(Throttle(lambda: True))], 10) == approx(0.05 + 0.5, rel=0.05)


def test_more_connections_do_not_get_more_time():
    throttle = Throttle(lambda: True)
    assert spent_s([Allowance(throttle) for _ in range(10)], 20) == approx(10 * 0.05 + 1.0, rel=0.1)


def test_a_flood_gets_half_the_time_while_the_model_is_idle():
    assert spent_s([Allowance(Throttle(lambda: False))], 10) == approx(5, rel=0.05)


def test_ordinary_use_never_waits_even_beside_a_flood():
    throttle = Throttle(lambda: True)
    flood, ordinary = Allowance(throttle), Allowance(throttle)
    for tick in range(1000):
        flood.spend(0.01, tick / 200)
        ordinary.spend(0.0001, tick / 200)
        assert ordinary.wait_s(tick / 200) == 0
    assert flood.wait_s(5.0) > 0


def test_one_long_pause_such_as_a_collection_is_not_held_against_a_caller(monkeypatch):
    allowance = Allowance(Throttle(lambda: True))
    with monkeypatch.context() as patch:
        patch.setattr(time, "thread_time", iter([0.0, 0.5]).__next__)
        with allowance.spending():
            pass
    assert allowance.wait_s(time.monotonic()) == 0
