"""Runs the model a step at a time. The engine alone touches the model, and other threads send it messages."""

import logging
import math
import queue
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from voxwire.audio.playback import PlaybackClock
from voxwire.backends.base import Backend, Options, Patch, Voice
from voxwire.base.errors import RequestError
from voxwire.base.model_settings import EngineConfig
from voxwire.engine.admission import Admission, keeps_real_time
from voxwire.engine.costs import CostModel
from voxwire.engine.delivery import Made, deliver
from voxwire.engine.forecast import Forecast
from voxwire.engine.job import Job, JobState, SpeakerChange
from voxwire.engine.joins import FIRST_PACKET_S, Joins
from voxwire.engine.pauses import WithPauses
from voxwire.engine.scheduler import Scheduler, outbox_limit_s
from voxwire.text.segments import Segment

_log = logging.getLogger(__name__)

# A lone caller's first packet leaves sooner if the next step does not take every core, and the interpreter, at once.
_FIRST_PACKET_PAUSE_S = 0.002


@dataclass(frozen=True)
class Occupancy:
    """How many slots there are, how many are in use, and how many jobs wait for one."""

    slots: int
    streams: int
    waiting: int


class Engine:
    """Admits jobs, chooses each batch, runs it on the backend, and reports the audio."""

    def __init__(
        self,
        backend: Backend[Any, Any],
        costs: CostModel,
        config: EngineConfig,
        clock: Callable[[], float],
        keys: int = 1,
        has_listeners: bool = True,
    ) -> None:
        """Without `has_listeners`, as in a batch, the engine fills every slot and keeps no deadlines."""
        self.capabilities = backend.capabilities
        self.realtime = has_listeners and keeps_real_time(costs, backend.steady_work(Options(seed=0)))
        self.outbox_limit_s = outbox_limit_s(config)
        self._backend, self._now_s, self._trims_silence = WithPauses(backend), clock, config.trim_silence
        on_cpu = self.capabilities.device == "cpu"
        self._admission = Admission(config, costs, self.capabilities.slots, self.realtime, keys, on_cpu)
        forecast = Forecast(self._backend, costs) if self.realtime and self.capabilities.forecasts_work else None
        self._scheduler = Scheduler(config, costs, self.realtime, forecast)
        self._voices: WeakKeyDictionary[Voice, object] = WeakKeyDictionary()
        # Emptied before every step, and filled only as fast as the event loop reads messages.
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._held = list[Made]()  # the last step's patches, until the next step is under way
        self._first_patches: dict[Job, list[Made]] = {}  # of newcomers, until the scheduler releases them
        self._spoiled = list[Job]()  # those that made a NaN; they fail as soon as no step is under way
        self._stopping = False
        self.on_step: Callable[[int], object] = lambda streams: None
        # For a watchdog.
        self.turn: object | None = None  # a new object for each spell of work, and None while the thread waits
        self.failures_in_a_row = 0

    # From any thread.

    def add_segment(self, job: Job, segment: Segment, speaker_change: SpeakerChange | None = None) -> None:
        """With a `speaker_change`, this segment and those after it have another speaker."""
        self._inbox.put(lambda: self._add_segment(job, segment, speaker_change))

    def end(self, job: Job) -> None:
        """End a job that is finished or cancelled. Its slot is freed before the next step."""
        self._inbox.put(lambda: self._end(job))

    def note_taken(self, job: Job, taken_s: float) -> None:
        self._inbox.put(lambda: self._scheduler.record_taken(job, taken_s, self._now_s()))

    def note_other_load(self, share: float) -> None:
        """Tell admission what share of this machine's cores is taken by work outside the engine."""
        self._inbox.put(lambda: setattr(self._admission, "other_load", share))

    def note_host_factor(self, factor: float) -> None:
        """Tell admission how many times their usual cost the host spends on its listeners."""
        self._inbox.put(lambda: setattr(self._admission, "host_factor", factor))

    def reset_clock(self, clock: PlaybackClock, lead_s: float) -> None:
        self._inbox.put(lambda: clock.reset(lead_s, self._now_s()))

    def stop(self) -> None:
        self._inbox.put(lambda: setattr(self, "_stopping", True))

    @property
    def is_working(self) -> bool:
        return self.turn is not None

    def occupancy(self) -> Occupancy:
        return Occupancy(self.capabilities.slots, len(self._admission.running), len(self._admission.waiting))

    # On the engine's thread.

    def run(self) -> None:
        # Each turn is a call of its own, so that no local keeps an ended job, and so a deleted voice, alive.
        while not self._stopping:
            self._wait(self._take_turn())
        # A traceback may keep the engine alive, so the engine lets go of the weights.
        del self._backend, self._voices

    def _take_turn(self) -> float:
        """Run at most one step, and return how long to wait before the next."""
        self.turn, unheard = object(), self._lone_unheard_job()
        idle_s = self.run_once() - self._now_s()
        return _FIRST_PACKET_PAUSE_S if unheard and not unheard.is_newcomer else idle_s

    def _wait(self, idle_s: float) -> None:
        """Wait that long, unless a message comes first."""
        if idle_s > 0 and not self._stopping:
            self.turn = None
            try:
                message = self._inbox.get(timeout=None if math.isinf(idle_s) else idle_s)
            except queue.Empty:
                return
            self.turn = object()
            message()

    def run_once(self) -> float:
        """Run at most one step. Returns when there is next something to do, if no message comes first."""
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()
        while self._spoiled:
            self._fail(self._spoiled[0], RequestError("internal", "the model produced samples that are not numbers"))
            del self._spoiled[0]
        running, now_s = self._admission.running, self._now_s()
        for job in self._admission.admit(now_s):
            self._open(job)
            if job.state is not JobState.ENDED:
                self._scheduler.start(job, running, now_s)
        for job, error in self._admission.overdue(now_s) + self._scheduler.overdue(running, now_s):
            self._fail(job, error)
        if batch := self._scheduler.choose(running, self._now_s(), self._admission.is_full(now_s)):
            self._step(batch)
            return now_s
        if self._held:
            self._deliver_held()
            return now_s
        return min(self._admission.wake_at_s(now_s), self._scheduler.wake_at_s(running))

    def _lone_unheard_job(self) -> Job | None:
        running = self._admission.running
        return next((job for job in running if job.is_newcomer), None) if len(running) == 1 else None

    def _add_segment(self, job: Job, segment: Segment, speaker_change: SpeakerChange | None) -> None:
        if job.state is JobState.ENDED:
            return
        if job.state is JobState.NEW and not job.segments:
            job.joins = Joins(self.capabilities.sample_rate, self._trims_silence, self.capabilities.invents_speakers)
        job.segments.append(segment)
        if speaker_change:
            job.speaker_changes[segment.index] = speaker_change
        if len(job.segments) == 1:
            try:
                job.turn_to(segment)
                job.steady = self._backend.steady_work(job.options)
                self._admission.request(job, self._now_s())
            except Exception as error:
                self._fail(job, error)

    def _open(self, job: Job) -> None:
        lead_s = job.clock.lead_s(self._now_s()) if job.live else job.made_s
        # A job that has already queued loses little by a longer first step, and is then less likely to stutter.
        lead_s = max(lead_s, job.queue_s, self._scheduler.wanted_lead_s(self._now_s()))
        if job.held_back_s and not job.made_s:  # A longer first step costs less than waiting for the second.
            lead_s = max(lead_s, FIRST_PACKET_S + job.held_back_s)
        try:
            job.turn_to(job.segments[0])
            if job.first_audio and job.first_audio.voice:
                job.voice = job.first_audio.voice
            if job.voice not in self._voices:
                self._voices[job.voice] = self._backend.prepare_voice(job.voice)
            job.stream = self._backend.open(job.segments[0], self._voices[job.voice], job.options, lead_s)
            self._plan(job)
            job.joins.begin(job.segments[0])
        except Exception as error:
            self._fail(job, error)

    def _plan(self, job: Job) -> None:
        if job.stream is not None:
            job.work = job.stream.next_work
            if job.work.awaits:
                job.work.awaits.add_done_callback(lambda _: self._inbox.put(lambda: self._plan(job)))

    def _step(self, batch: list[Job]) -> None:
        """Run one step, and deliver the previous step's audio while the device works."""
        started_s = self._now_s()
        try:
            finish = self._backend.launch([job.stream for job in batch])
        except Exception as error:
            finish = partial(_raise, error)
        self._deliver_held()
        try:
            patches = finish()
        except Exception as error:
            if len(batch) == 1:
                self._fail(batch[0], error)
                return
            _log.warning("a step of %d streams failed with %s; running each alone", len(batch), type(error).__name__)
        else:
            self._record(batch, patches, started_s)
            return
        for job in batch:
            self._step([job])

    def _record(self, batch: list[Job], patches: list[Patch], started_s: float) -> None:
        """Do what the choice of the next step depends on. First patches leave if they may, and the rest are held."""
        now_s, audio_s = self._now_s(), list[float]()
        self.on_step(len(batch))
        for job, raw in zip(batch, patches, strict=True):
            job.compute_s += raw.worker_s
            patch = job.joins.smooth(raw)
            if self.failures_in_a_row or job.first_audio:
                self._listen(job, patch)
            if job.joins.pacer:  # An anchor has just heard the speaker's own rate.
                patch = job.joins.pacer.paced(patch)
            audio_s.append(patch.samples.size / self.capabilities.sample_rate)
            if patch.samples.size or patch.last:
                kept = self._first_patches.setdefault(job, []) if job.is_newcomer else self._held
                kept.append((job, job.segments[0], patch))
        self._scheduler.record(batch, audio_s, now_s - started_s, now_s)
        running = self._admission.running
        self._deliver_first([job for job in self._first_patches if self._scheduler.release(job, running, now_s)])
        for job, patch in zip(batch, patches, strict=True):
            if patch.last:
                self._end_segment(job)
            else:
                self._plan(job)

    def _listen(self, job: Job, patch: Patch) -> None:
        """Note that the model works, and collect the anchor. This precedes the report, so the next request finds it."""
        if not ((spoken := job.segments[0].spoken) and np.isfinite(patch.samples).all()):
            return
        if patch.samples.size:
            self.failures_in_a_row = 0
        if job.first_audio:
            job.first_audio.hear(patch.samples)
            if patch.last:
                job.first_audio.settle(None if patch.hit_length_limit else spoken)

    def _end_segment(self, job: Job) -> None:
        self._close(job)
        job.segments.popleft()
        if job.segments:
            self._open(job)
        else:
            self._admission.pause(job)

    def _deliver_first(self, jobs: list[Job]) -> None:
        for patches in zip_longest(*(self._first_patches.pop(job, ()) for job in jobs)):
            self._deliver([made for made in patches if made])

    def _deliver_held(self) -> None:
        held, self._held = self._held, []
        self._deliver(held)

    def _deliver(self, made: list[Made]) -> None:
        self._spoiled += deliver(
            [each for each in made if each[0].state is not JobState.ENDED and each[0] not in self._spoiled]
        )

    def _fail(self, job: Job, error: Exception) -> None:
        if not isinstance(error, RequestError):
            _log.error("the model failed", exc_info=error)
            error = RequestError("internal", f"the model failed with {type(error).__name__}; see the server's log")
        self.failures_in_a_row += error.code == "internal"
        self._deliver_held()  # What was made before the failure is still heard.
        self._deliver_first([job])
        self._end(job)
        job.report(error)

    def _end(self, job: Job) -> None:
        job.state = JobState.ENDED
        self._first_patches.pop(job, None)
        if job.first_audio:
            job.first_audio.settle()
            job.first_audio = None
        self._close(job)
        self._admission.remove(job)

    def _close(self, job: Job) -> None:
        if job.stream is not None:
            self._backend.close(job.stream)
            job.joins.end_segment()
            job.stream = None


def _raise(error: Exception) -> NoReturn:
    raise error
