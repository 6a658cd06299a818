"""A short `voxwire soak --overload`. tests/engine holds the same to the letter, on a virtual clock."""

import re

from tests.doubles import FakeBackend
from tests.serving import eventually, is_idle, serving
from voxwire.tools.bench.plan import BenchPlan
from voxwire.tools.soak import run


async def test_three_times_the_capacity_is_partly_served_and_partly_refused():
    async with serving(FakeBackend(unit_s=0.05, max_batch=1), engine={"queue_timeout_s": 0.5}) as url:
        plan = BenchPlan(url, ("websocket",), ("1 2 3 4 5 6 7 8 9 10 11 12",), hold_s=4, ramp_s=0.5, retry_s=0.1)
        served, _, refused = await run._flood(plan, capacity=2, queue_timeout_s=10, progress=lambda _: None)
        await eventually(lambda: is_idle(url))
    assert 0.5 < float(served.figure.split()[0]) < 4
    assert refused.holds
    assert re.match(r"[1-9]\d* refused", refused.figure)
