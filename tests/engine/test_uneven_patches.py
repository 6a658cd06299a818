"""Models whose patches start short and grow, so that a listener's first seconds cost far more than its load says."""

import random
from collections import deque

import numpy as np
import pytest

from tests.doubles import RATE
from tests.engine import simulation
from voxwire.backends.base import Backend, Capabilities, Kind, Patch, Work
from voxwire.backends.kokoro.clauses import longest_clauses
from voxwire.backends.piper.windows import WindowPlan, full_window_s

pytestmark = pytest.mark.computing


def seconds_of(segment):
    return 0.16 * len(segment.spoken.split())


class Planned:
    def __init__(self, works):
        self.works = deque(works)

    @property
    def next_work(self):
        return self.works[0]


class Uneven(Backend):
    """Does exactly the work that it expects, in a time that is up to a fifth off its cost."""

    def __init__(self, spend, slowness=1.0, forecasts=True):
        self.capabilities = Capabilities("uneven", "", RATE, 64, ("default",), forecasts_work=forecasts)
        self._spend, self._slowness, self._chance = spend, slowness, random.Random(0)
        self.batches, self.streams = [], []

    def prepare_voice(self, voice):
        return None

    def remaining_work(self, stream):
        return stream.works

    def close(self, stream):
        pass

    def _made(self, streams, cost_s):
        self._spend(cost_s * self._slowness * self._chance.uniform(0.8, 1.2))
        return [self._advanced(stream) for stream in streams]

    def _advanced(self, stream):
        work = stream.works.popleft()
        if work.size > 1.001 * work.step_size:
            stream.works.appendleft(work._replace(size=work.size - work.step_size))
            return Patch(np.zeros(0, np.float32))
        return Patch(np.broadcast_to(np.float32(0.1), round(RATE * work.audio_s)), last=not stream.works)


class Clauses(Uneven):
    """Costs what Kokoro does on two cores. The first clause lasts a second, and the next up to five."""

    def steady_work(self, options):
        return self._work(58)

    def expected_work(self, segment, options):
        symbols = round(seconds_of(segment) / 0.055)
        first = [] if segment.said_before else [min(symbols, 16)]
        return [self._work(n) for n in (*first, *longest_clauses("a" * (symbols - sum(first)), 16))]

    def open(self, segment, voice, options, lead_s=0.0):
        return Planned(self.expected_work(segment, options))

    def step(self, streams):
        return self._made(streams, 0.17 * streams[0].next_work.step_size)

    def _work(self, symbols):
        size = 1.1 + 0.055 * symbols
        return Work(Kind("clause", is_divided=True), size, size - 0.8, part_size=size / 8)


class Windows(Uneven):
    """Costs what Piper does on two cores. Its `steps` option is a voice's cost, against a medium one's."""

    ENCODE, WINDOW = (Kind(name, 2, lone_threads=2) for name in ("encode", "window"))

    def steady_work(self, options):
        dearness, plan = self._voice(options)
        return Work(self.WINDOW, dearness * plan.full_s, plan.full_s)

    def expected_work(self, segment, options, lead_s=10.0):
        dearness, plan = self._voice(options)
        left_s, window_s = seconds_of(segment), plan.first_s(lead_s)
        yield Work(self.ENCODE, 0.12 * left_s)
        while left_s:
            audio_s = left_s if left_s < window_s + 0.5 else window_s
            yield Work(self.WINDOW, dearness * audio_s, audio_s)
            left_s, window_s = left_s - audio_s, plan.after_s(window_s)

    def open(self, segment, voice, options, lead_s=0.0):
        return Planned(self.expected_work(segment, options, lead_s))

    def step(self, streams):
        largest = max(stream.next_work.size for stream in streams)
        return self._made(streams, 0.003 + largest * (0.022 if len(streams) == 1 else 0.038))

    def _voice(self, options):
        dearness = options.inference_timesteps or 1
        return dearness, WindowPlan(full_window_s(3e9 * dearness), 0.022 * dearness, 0.02)


@pytest.fixture
def serve(monkeypatch):
    def start(backend, **settings):
        monkeypatch.setattr(simulation, "FakeBackend", backend)
        return simulation.Simulation(settings)

    return start


def crowd(server, listeners, voices=(None,), seed=0, until_s=40):
    """Each listener asks for a sentence or a few, and again once they have played."""
    chance, speeches = random.Random(seed), []

    def ask(at_s, steps):
        listener = simulation.Listener(server)
        again = lambda now_s: now_s < until_s and ask(max(now_s, listener.playback.dry_at_s), steps)  # noqa: E731
        speeches.append(listener.speak(at_s, chance.choice([1.6, 4, 4, 12]), steps=steps, then=again))

    for place in range(listeners):
        ask(chance.uniform(0, 3), voices[place % len(voices)])
    server.run()
    return speeches


@pytest.mark.parametrize(("listeners", "voices"), [(8, [8]), (20, [1, 1, 8])], ids=["dear", "mixed"])
def test_overload_makes_callers_wait_and_nobody_stutter(serve, listeners, voices):
    speeches = crowd(serve(Windows), listeners, voices, seed=1, until_s=20)
    assert sum(speech.underruns for speech in speeches) == 0
    assert max(speech.job.queue_s for speech in speeches) > 0.5


def test_the_forecast_prevents_underruns_that_the_load_does_not_and_costs_little_audio(serve):
    planned, unplanned = (crowd(serve(Clauses, forecasts=forecasts), 6) for forecasts in (True, False))
    assert sum(speech.underruns for speech in planned) == 0 < sum(speech.underruns for speech in unplanned)
    assert sum(speech.audio_s for speech in planned) > 0.95 * sum(speech.audio_s for speech in unplanned)


@pytest.mark.parametrize(("backend", "first_packet_s"), [(Clauses, 0.41), (Windows, 0.025)])
def test_a_lone_listener_gets_the_first_patch_as_soon_as_it_is_made(serve, backend, first_packet_s):
    server = serve(backend)
    speech = server.speak(0, 4)
    server.run()
    assert (speech.first_packet_s < first_packet_s, speech.underruns) == (True, 0)


def test_on_a_slow_machine_the_first_patch_waits_only_until_the_second_can_follow(serve):
    server = serve(Clauses, slowness=3)
    speech = server.speak(0, 4)
    server.run()
    assert speech.underruns == 0
    assert speech.first_packet_s < speech.ended_at_s - 0.5


def test_after_a_slow_spell_a_listener_starts_with_enough_in_hand_for_another(serve):
    def underruns(has_been_slow):
        server = serve(Clauses, slowness=2)
        server.speak(0, 8)
        if has_been_slow:
            server.at(1, lambda: setattr(server.backend, "_slowness", 3.4))
            server.at(2, lambda: setattr(server.backend, "_slowness", 2))
        speech = server.speak(20, 4)
        while speech.first_packet_s is None:
            server.run(until_s=server.now_s + 0.05)
        server.backend._slowness = 3.1
        server.run()
        return speech.underruns

    assert (underruns(has_been_slow=False), underruns(has_been_slow=True)) == (1, 0)


def after_first_patch(server, held_back_s):
    speech = server.speak(0, 4)
    speech.job.held_back_s = held_back_s
    while not speech.job.made_s:
        server.run(until_s=server.now_s + 0.001)
    return server, speech


def test_a_listener_with_no_buffer_gets_a_longer_first_window_and_starts_on_it(serve):
    server, speech = after_first_patch(serve(Windows, slowness=2), held_back_s=0.05)
    assert speech.audio_s == pytest.approx(0.14, abs=0.001)
    server.run()
    assert speech.underruns == 0


def test_a_first_patch_that_the_session_would_hold_back_does_not_start_its_listener(serve):
    server, speech = after_first_patch(serve(Clauses), held_back_s=1.5)
    assert (speech.job.is_newcomer, speech.audio_s) == (True, 0)
    server.run()
    # Each of its two clauses adds 0.3 s to the 73 symbols.
    assert (speech.audio_s, speech.underruns) == (pytest.approx(73 * 0.055 + 2 * 0.3, abs=0.01), 0)


def withholding(serve):
    server = serve(Clauses, slowness=3)
    speech = server.speak(0, 4)
    while not speech.job.withheld_s:
        server.run(until_s=server.now_s + 0.01)
    assert speech.audio_s == 0
    return server, speech


def test_withheld_audio_is_heard_before_a_failure(serve):
    server, speech = withholding(serve)
    server.backend.step = lambda streams: 1 / 0
    server.run()
    assert (speech.error, speech.audio_s) == ("internal", pytest.approx(speech.job.withheld_s))


def test_withheld_audio_is_dropped_by_a_cancel(serve):
    server, speech = withholding(serve)
    server.engine.end(speech.job)
    other = server.speak(server.now_s, 1.6)
    server.run()
    assert (speech.audio_s, other.error, other.underruns) == (0, None, 0)


def test_a_step_of_streams_side_by_side_is_as_large_as_its_largest_work():
    assert Kind("window", 16, lone_threads=4).sizes_of_steps([10, 30, 20]) == [40, 480, 480]
    assert Kind("patch", 16).sizes_of_steps([10, 30, 20]) == [10, 40, 60]
