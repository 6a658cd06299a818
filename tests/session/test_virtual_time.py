"""A session and the real engine on a clock that the test moves, so that every time is exact."""

import asyncio
from dataclasses import dataclass

import pytest

from tests.doubles import FakeBackend
from voxwire.access.accounts import Account, Caller
from voxwire.base.throttle import Throttle
from voxwire.config import Config, KeyLimits
from voxwire.engine.core import Engine
from voxwire.engine.warm_up import warm_up
from voxwire.monitoring.metrics import Metrics
from voxwire.session.commands import Append, Cancel, Speak
from voxwire.session.events import Cancelled, Done, Started
from voxwire.session.service import Service
from voxwire.session.session import Session
from voxwire.voices.files import open_files
from voxwire.voices.library import Library

CONFIG = Config.model_validate(
    {"text": {"normalize": False, "sentence_pause_ms": 0}, "engine": {"trim_silence": False}}
)
STEP_S = 0.01


@dataclass
class VirtualTimer:
    due_s: float
    action: object

    def cancel(self):
        self.action = None


class VirtualClock:
    def __init__(self):
        self.time_s, self.timers = 0.0, []

    def now_s(self):
        return self.time_s

    def call_later(self, delay_s, action):
        self.timers.append(timer := VirtualTimer(self.time_s + delay_s, action))
        return timer

    def spend(self, seconds):
        self.time_s += seconds

    def move_to(self, time_s):
        while due := [timer for timer in self.timers if timer.action and timer.due_s <= time_s]:
            timer = min(due, key=lambda timer: timer.due_s)
            self.time_s, action, timer.action = max(self.time_s, timer.due_s), timer.action, None
            action()
        self.time_s = max(self.time_s, time_s)


class Rig:
    """Each step of the model takes 10 ms. A sentence takes one to read, and one for each word of 160 ms."""

    def __init__(self, folder):
        self.clock, self.events = VirtualClock(), []
        self.backend = FakeBackend(fixed_s=STEP_S, unit_s=0, spend=self.clock.spend)
        self.engine = Engine(self.backend, warm_up(self.backend, self.clock.now_s), CONFIG.engine, self.clock.now_s)
        self.clock.time_s = 0.0
        voices = Library(open_files(str(folder), {}), ["key"], CONFIG.voices, self.backend.capabilities)
        throttle = Throttle(lambda: False, self.clock.now_s)
        service = Service(self.engine, CONFIG, voices, None, None, Metrics(), throttle, self.clock)
        self.session = Session(service, Caller(Account("key", KeyLimits()), "request", "websocket"))

    async def run_until(self, time_s):
        """The engine does all that it can, and the client reads at once, before and after the clock moves."""
        await self._settle()
        self.clock.move_to(time_s)
        await self._settle()

    async def _settle(self):
        for _ in range(20):
            await asyncio.sleep(0)
            while (output := self.session.take()) is not None:
                self.events += [] if isinstance(output, bytes) else [output]
            self.engine.run_once()


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.session.close()


async def test_the_first_packet_takes_two_steps(rig):
    rig.session.submit(Speak(id="a", text="10 20 30"))
    await rig.run_until(1)
    started, done = rig.events
    assert started == Started("a", 48000)
    assert (done.reason, done.audio_ms, done.timing.first_packet_ms, done.timing.underruns) == ("complete", 480, 20, 0)


@pytest.mark.parametrize(
    ("at_s", "played_ms", "heard"), [(0.2, 130, ""), (0.24, 170, "10"), (0.4, 330, "10 20"), (9, 480, "10 20 30")]
)
async def test_an_interruption_says_what_had_been_heard(rig, at_s, played_ms, heard):
    """The first packet leaves at 20 ms, and the client waits 50 ms more before it plays."""
    rig.session.submit(Speak(id="a", text="10 20 30"))
    await rig.run_until(at_s)
    rig.session.submit(Cancel(id="a"))
    assert rig.session.take_reply() == Cancelled("a", played_ms, heard)


async def test_stalled_text_is_spoken_after_half_a_second(rig):
    rig.session.submit(Speak(id="a", text="10 ", more=True))
    await rig.run_until(0.3)
    rig.session.submit(Append(id="a", text="20 "))
    await rig.run_until(0.799)
    assert rig.events == []
    await rig.run_until(0.801)
    assert rig.events == [Started("a", 48000)]


async def test_an_utterance_fails_once_no_text_has_come_for_a_minute(rig):
    rig.session.submit(Speak(id="a", text="", more=True))
    await rig.run_until(59.999)
    assert rig.events == []
    await rig.run_until(60.001)
    assert [(type(event), event.error.code) for event in rig.events] == [(Done, "timeout")]


async def test_a_session_is_idle_from_when_its_audio_has_played(rig):
    rig.session.submit(Speak(id="a", text="10 20 30"))
    await rig.run_until(600.549)
    assert not rig.session.lifetime.over.done()
    await rig.run_until(600.551)
    assert rig.session.lifetime.over.result().code == "timeout"
