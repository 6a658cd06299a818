"""The real engine on a virtual clock, with listeners who keep their own count of underruns."""

import heapq
import itertools
import math

from tests.doubles import RATE, FakeBackend
from voxwire.audio.playback import PREBUFFER_S, PlaybackClock
from voxwire.backends.base import Options, Voice
from voxwire.base.errors import RequestError
from voxwire.base.model_settings import EngineConfig
from voxwire.engine.core import Engine
from voxwire.engine.job import Job
from voxwire.engine.warm_up import warm_up
from voxwire.text.segments import Segment

GPU = {"fixed_s": 0.012, "unit_s": 0.002, "slots": 200, "max_batch": 200}  # 74 streams use all of it
FAST_GPU = {"fixed_s": 0.01, "unit_s": 0.0002, "slots": 600, "max_batch": 128}  # 575 do
CPU = {"fixed_s": 0.001, "unit_s": 0.007, "slots": 200, "max_batch": 1}  # 20 do
SLOW = {"fixed_s": 0.3, "unit_s": 0.1, "slots": 4, "max_batch": 4}


class Simulation:
    def __init__(self, model, keys=1, **config):
        self.now_s = 0.0
        self.backend = FakeBackend(**model, spend=self._spend)
        costs = warm_up(self.backend, lambda: self.now_s)
        self.now_s = 0.0
        self.backend.batches.clear()
        self.engine = Engine(self.backend, costs, EngineConfig(**config), lambda: self.now_s, keys)
        self._agenda, self._order = [], itertools.count()

    def at(self, time_s, action):
        heapq.heappush(self._agenda, (time_s, next(self._order), action))

    def speak(self, at_s, seconds, **options):
        """A new session with one utterance, in sentences of up to four seconds."""
        return Listener(self).speak(at_s, seconds, **options)

    def run(self, until_s=math.inf):
        while self.now_s < until_s:
            while self._agenda and self._agenda[0][0] <= self.now_s:
                heapq.heappop(self._agenda)[2]()
            wake_s = min(self.engine.run_once(), self._agenda[0][0] if self._agenda else math.inf, until_s)
            if math.isinf(wake_s):
                assert not self.backend.streams
                return
            self.now_s = max(self.now_s, wake_s)

    def _spend(self, seconds):
        self.now_s += seconds


class Listener:
    def __init__(self, simulation):
        self.simulation = simulation
        self.engine_clock, self.playback = PlaybackClock(), PlaybackClock(PREBUFFER_S)

    def speak(self, at_s, seconds, **options):
        speech = Speech(self, **options)
        speech.add_text(at_s, seconds)
        return speech


class Speech:
    def __init__(
        self,
        listener,
        live=True,
        speed=1.0,
        steps=None,
        more=False,
        reads=True,
        word="word",
        then=None,
        ahead=False,
        voice="default",
        owner="",
    ):
        self._listener, self._simulation = listener, listener.simulation
        self.more, self._reads, self._word, self._then = more, reads, word, then
        options = Options(0, inference_timesteps=steps)
        self.job = Job(
            clock=listener.engine_clock,
            voice=Voice(voice),
            options=options,
            report=self._on_report,
            live=live,
            speed=speed,
            runs_ahead=ahead,
            owner=owner,
        )
        self._segments = 0
        self.asked_at_s = self.first_packet_s = self.ended_at_s = self.error = None
        self.audio_s = self.max_lead_s = 0.0
        self.underruns = 0

    def add_text(self, at_s, seconds):
        def add():
            self.asked_at_s = at_s if self.asked_at_s is None else self.asked_at_s
            patches = round(seconds / 0.16)
            for first in range(0, patches, 25):
                self._segments += 1
                segment = Segment(f"{self._word} " * min(25, patches - first), said_before=first)
                self._simulation.engine.add_segment(self.job, segment)

        self._simulation.at(at_s, add)

    def _on_report(self, report):
        simulation, playback = self._simulation, self._listener.playback
        now_s = simulation.now_s
        if isinstance(report, RequestError):
            self.error, self.ended_at_s = report.code, now_s
            return
        if self.first_packet_s is None:
            self.first_packet_s = now_s - self.asked_at_s
        else:
            self.underruns += playback.is_dry(now_s)
        audio_s = report.patch.samples.size / RATE / self.job.speed
        playback.add(audio_s, now_s)
        self.audio_s += audio_s
        self.max_lead_s = max(self.max_lead_s, playback.lead_s(now_s))
        if self._reads:
            simulation.engine.note_taken(self.job, self.audio_s)
        self._segments -= report.patch.last
        if not self._segments and not self.more:
            self.ended_at_s = now_s
            simulation.engine.end(self.job)
            if self._then:
                self._then(now_s)
