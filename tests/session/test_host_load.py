import asyncio

import pytest
from pytest import approx

from voxwire.session import host_load
from voxwire.session.host_load import HostLoad

LONG_TEXT = "10 " * 40


@pytest.mark.parametrize(
    ("options", "admitted"),
    [
        ({}, 19),
        ({"sample_rate": 16000}, 9),
        ({"marks": True}, 7),
        ({"face": {"format": "vrm", "fps": 25}}, 6),
        ({"face": {"format": "arkit", "fps": 120}}, 5),
        ({"format": "opus"}, 2),
        ({"speed": 1.1}, 2),
    ],
)
def test_a_slow_host_admits_fewer_of_those_who_cost_it_more(rig, options, admitted):
    rig.engine.note_host_factor(51)
    for _ in range(20):
        rig.connect().send("speak", text=LONG_TEXT, **options)
    rig.run_until(1, lambda: rig.clock.time_s > 0)
    occupancy = rig.engine.occupancy()
    assert (occupancy.streams, occupancy.waiting) == (admitted, 20 - admitted)


def test_those_whom_the_host_has_no_time_for_wait_their_turn(rig):
    rig.engine.note_host_factor(1000)
    first, second = rig.connect(), rig.connect()
    for client in (first, second):
        client.send("speak", text="10 20")
    timings = [client.until("done")["timing"] for client in (first, second)]
    assert [timing["queue_ms"] for timing in timings] == [0, 30]


def test_the_factor_is_learnt_from_the_audio_that_sessions_have_sent(rig, client):
    client.say("10 20 30 40 50", marks=True)
    usual_s = 0.002 * len(client.audio("a")) / 96000
    load = rig.service.host_load
    assert load.record(3 * usual_s, elapsed_s=usual_s)
    assert load.factor == approx(2 + 3 * usual_s, abs=1e-4)


@pytest.mark.parametrize(
    ("listeners", "spent_s", "factor"), [(400, 0.4, 1), (200, 1.0, 5), (100, 1.0, 8), (10, 0.5, 2), (0, 0.1, 2)]
)
def test_the_factor_follows_a_crowd_within_bounds_and_ignores_a_few_listeners(listeners, spent_s, factor):
    load = HostLoad()
    for _ in range(60):
        load.count(0.001, listeners)
        load.record(spent_s, elapsed_s=1.0)
    assert load.factor == approx(factor, abs=0.01)


async def test_the_marks_thread_counts_as_the_hosts_time(monkeypatch):
    monkeypatch.setattr(host_load, "_MEASURE_S", 0)
    load, factors, worker_s = HostLoad(), asyncio.Queue(), iter([0, 50, 50, 50, 50, 50, 50])
    load.count(1, 10)
    following = asyncio.create_task(load.follow(lambda: next(worker_s), factors.put_nowait))
    assert [await factors.get(), await factors.get()] == approx([2, 5], abs=0.1)
    following.cancel()
