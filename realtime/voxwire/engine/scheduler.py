"""Chooses each step's batch by the listeners' playback clocks. It does no I/O, and is given the time."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import attrgetter

from voxwire.backends.base import Kind, Work
from voxwire.base.errors import RequestError
from voxwire.base.model_settings import EngineConfig
from voxwire.engine.costs import CAUTION, CostModel
from voxwire.engine.forecast import Forecast
from voxwire.engine.job import Job

_MARGIN_S = 0.02  # for the trip from the engine to the socket
_BACKGROUND_SHARE = 0.05
_OUTBOX_SLACK_S = 5.0
_MAX_CUSHION_S = 0.5
_BUSY_CUSHION_S = 0.2  # it grows from nothing at `_BUSY_LOAD` to this at `_FULL_LOAD`
_LIGHT_LOAD, _BUSY_LOAD, _FULL_LOAD = 0.3, 0.4, 0.6
# Under a light load, and for this long after a newcomer, a step may cost only that many times one stream's.
_ARRIVING_S, _BRIEF_STEP, _WELL_AHEAD_S = 1.0, 2.0, 1.0
_HARMLESS_STALL_S, _STALL_FACTOR, _STALL_HALF_LIFE_S = 0.05, 4, 20.0  # Stalls come in runs, and grow.

_deadline_s, _served_at_s = attrgetter("clock.dry_at_s"), attrgetter("served_at_s")


def outbox_limit_s(config: EngineConfig) -> float:
    """Return how much unread audio pauses a stream. A live stream whose client keeps reading never reaches it."""
    return config.max_lead_s + _OUTBOX_SLACK_S


class Scheduler:
    """Serves first whoever will run out of audio first, and fits newcomers and background work into the slack."""

    def __init__(
        self, config: EngineConfig, costs: CostModel, realtime: bool, forecast: Forecast | None = None
    ) -> None:
        """Without a `forecast`, each listener's next patch is all that is planned."""
        self._config, self._costs, self._realtime, self._forecast = config, costs, realtime, forecast
        self._background_owed_s = 0.0
        self._newcomer_at_s = -math.inf
        self._stall_s = self._stalled_at_s = 0.0

    def wanted_lead_s(self, now_s: float) -> float:
        """Return how much audio a listener should have buffered, given how the machine has lately stalled."""
        return _STALL_FACTOR * self._recent_stall_s(now_s)

    def start(self, job: Job, running: Iterable[Job], now_s: float) -> None:
        """Note a job's admission. If its deadline is already lost, it is a newcomer, and cannot make others late."""
        needs_s = sum(self._costs.cost_s(work.kind, work.size) for work in _works_to_audio(job))
        job.is_newcomer = job.clock.lead_s(now_s) <= needs_s
        if not (job.is_newcomer or job.made_s or self._can_play(job, running, now_s)):
            job.is_newcomer = True  # A pause before an utterance is better than a gap in anyone's.
        if job.is_newcomer and job.live:
            self._newcomer_at_s = now_s

    def choose(self, running: Collection[Job], now_s: float, is_full: bool = False) -> list[Job]:
        """Return the next batch. When the server is full, start a newcomer only if every listener keeps 0.5 s."""
        ready = self._ready(running, now_s)
        if not self._realtime:
            return _batch(sorted(ready, key=_served_at_s))
        playing, newcomers, background = self._by_urgency(ready, now_s)
        if not background:
            self._background_owed_s = 0.0
        load = self._load(playing)
        cushion_s = _MAX_CUSHION_S if is_full else min(self.wanted_lead_s(now_s), _MAX_CUSHION_S)
        if batch := self._ahead_of_listeners(newcomers, background, playing, load, now_s, cushion_s):
            return batch
        batch = self._earliest_deadline_first(playing, now_s) if playing else _batch(background)
        if now_s < self._newcomer_at_s + _ARRIVING_S and load < _LIGHT_LOAD:
            batch = self._brief(batch, now_s)
        return self._in_time(batch, now_s) if playing else batch

    def record(self, batch: Sequence[Job], audio_s: Sequence[float], elapsed_s: float, now_s: float) -> None:
        kind = batch[0].work.kind
        size = kind.sizes_of_steps([job.work.step_size for job in batch])[-1]
        expected_s = self._costs.cost_s(kind, size)
        stall_s = min(elapsed_s - CAUTION * expected_s - _HARMLESS_STALL_S, _MAX_CUSHION_S)
        if stall_s > self._recent_stall_s(now_s):
            self._stall_s, self._stalled_at_s = stall_s, now_s
        self._costs.track(kind, size, elapsed_s, sum(audio_s), len(batch))
        if self._forecast and any(job.segments[0].spoken for job in batch):
            self._forecast.note_step(elapsed_s, expected_s, self._costs.cost_s(kind, size))
        owed_s = _BACKGROUND_SHARE * elapsed_s if self._is_live(batch[0], now_s) else -elapsed_s
        self._background_owed_s = min(max(self._background_owed_s + owed_s, -0.1), 0.1)
        for job, model_s in zip(batch, audio_s, strict=True):
            job.served_at_s = now_s
            job.compute_s += elapsed_s
            if model_s:
                playable_from_s = max(job.made_s, job.held_back_s)
                job.made_s += model_s / job.speed
                playable_s = max(0.0, job.made_s - playable_from_s)
                if job.is_newcomer and job.live and (playable_s or self._forecast):
                    job.withheld_s += playable_s
                else:
                    job.is_newcomer = False
                    if job.live:
                        job.clock.add(playable_s, now_s)
                self._check_outbox(job, now_s)
            elif job.clock.is_dry(now_s):
                job.is_newcomer = True  # Its lost deadline would otherwise keep every newcomer waiting.

    def release(self, job: Job, running: Iterable[Job], now_s: float) -> bool:
        """Start a newcomer's listener on the audio made so far, unless that would lead to a gap for anyone."""
        if job.is_newcomer and job.withheld_s < self._config.max_lead_s and not self._can_play(job, running, now_s):
            return False
        if job.withheld_s:
            job.clock.add(job.withheld_s, now_s)
            job.is_newcomer, job.withheld_s = False, 0.0
        return True

    def record_taken(self, job: Job, taken_s: float, now_s: float) -> None:
        job.taken_s, job.blocked_since_s = taken_s, None
        self._check_outbox(job, now_s)

    def overdue(self, running: Iterable[Job], now_s: float) -> list[tuple[Job, RequestError]]:
        message = f"the client read no audio for {self._config.read_timeout_s:g} s"
        blocked = (job for job in running if job.blocked_since_s is not None)
        return [(job, RequestError("timeout", message)) for job in blocked if now_s >= self._give_up_at_s(job)]

    def wake_at_s(self, running: Iterable[Job]) -> float:
        """Return when there is next something to do, if no message comes first."""
        return min((min(self._ready_at_s(job), self._give_up_at_s(job)) for job in running), default=math.inf)

    def _allowed_s(self, kind: Kind, size: float) -> float:
        """Return the time that a plan allows for a step."""
        return (self._forecast.caution if self._forecast else CAUTION) * self._costs.cost_s(kind, size)

    def _can_play(self, job: Job, running: Iterable[Job], now_s: float) -> bool:
        if not (self._forecast and job.live and self._forecast.has_work(job)):
            return True
        listeners = (it for it in running if it.live and not it.is_newcomer and it.blocked_since_s is None)
        dry_at_s = {it: _deadline_s(it) for it in listeners} | {job: max(_deadline_s(job), now_s) + job.withheld_s}
        return self._forecast.spare_s(dry_at_s, now_s) >= _MARGIN_S

    def _ready(self, running: Collection[Job], now_s: float) -> list[Job]:
        """Return the jobs that wait for nothing, and are not too far ahead of their listeners."""
        far_ahead_s = now_s + self._config.max_lead_s
        # The inline test decides nearly every job, which saves hundreds of calls in each step.
        return [
            job
            for job in running
            if job.work.awaits is None
            and ((job.blocked_since_s is None and job.clock.dry_at_s <= far_ahead_s) or self._ready_at_s(job) <= now_s)
        ]

    def _by_urgency(self, ready: list[Job], now_s: float) -> tuple[list[Job], list[Job], list[Job]]:
        """Sort jobs into listeners by deadline, newcomers by arrival, and background work by its last step."""
        playing, newcomers, background = list[Job](), list[Job](), list[Job]()
        for job in ready:
            is_live = job.live and (not job.runs_ahead or self._is_live(job, now_s))
            (background if not is_live else newcomers if job.is_newcomer else playing).append(job)
        playing.sort(key=_deadline_s)
        background.sort(key=_served_at_s)
        return playing, newcomers, background

    def _earliest_deadline_first(self, playing: list[Job], now_s: float) -> list[Job]:
        batch = _batch(playing)
        if batch[0].work.audio_s or self._forecast:
            return batch
        # Unforeseen, preparing may take any number of steps, so it goes first only if the speaking jobs stay on time.
        speaking = [job for job in playing if job.work.audio_s]
        return batch if self._deadlines_hold(batch, speaking, now_s) else _batch(speaking)

    def _recent_stall_s(self, now_s: float) -> float:
        return self._stall_s * math.exp2((self._stalled_at_s - now_s) / _STALL_HALF_LIFE_S) if self._stall_s else 0.0

    def _is_live(self, job: Job, now_s: float) -> bool:
        return job.live and not (job.runs_ahead and job.clock.dry_at_s > now_s + self._config.max_lead_s)

    def _check_outbox(self, job: Job, now_s: float) -> None:
        if job.made_s - job.taken_s >= outbox_limit_s(self._config):
            job.blocked_since_s = now_s

    def _ready_at_s(self, job: Job) -> float:
        if job.blocked_since_s is not None or job.work.awaits:
            return math.inf
        return job.clock.dry_at_s - self._config.max_lead_s if job.live and not job.runs_ahead else -math.inf

    def _give_up_at_s(self, job: Job) -> float:
        return math.inf if job.blocked_since_s is None else job.blocked_since_s + self._config.read_timeout_s

    def _load(self, playing: list[Job]) -> float:
        """Estimate the share of real time that these listeners need, if every step is full."""
        if not playing:
            return 0.0
        kind, size, audio_s, *_ = playing[0].steady
        return self._costs.cost_s(kind, size * len(playing), len(playing) / kind.max_batch) / audio_s

    def _ahead_of_listeners(
        self,
        newcomers: list[Job],
        background: list[Job],
        playing: list[Job],
        load: float,
        now_s: float,
        cushion_s: float,
    ) -> list[Job]:
        """A batch of newcomers, or of background work that is owed its share, if all deadlines hold with a cushion.

        A busy device has little time in which to make up for a step that served no listener. So there, such a step
        must leave them more in hand, and a newcomer's first patch usually shares a step with them.
        """
        busy_cushion_s = _BUSY_CUSHION_S * min(max((load - _BUSY_LOAD) / (_FULL_LOAD - _BUSY_LOAD), 0.0), 1.0)
        wishes = [background] if self._background_owed_s > 0 else []
        if newcomers:
            wishes += [newcomers, newcomers + playing]  # A step alone ends soonest, and a shared step costs less.
        spare_s = math.inf
        if wishes and self._forecast:
            spare_s = self._forecast.spare_s({job: _deadline_s(job) for job in playing}, now_s) - _MARGIN_S
        for wish in wishes:
            batch = _batch(wish)
            serves_listeners = wish is not background and batch[0].work.audio_s and not batch[-1].is_newcomer
            kept_s = cushion_s if serves_listeners else cushion_s + busy_cushion_s
            step_s = self._allowed_s(batch[0].work.kind, _sizes(batch)[-1])
            if step_s + kept_s <= spare_s and self._deadlines_hold(batch, playing, now_s + kept_s):
                return batch
        return []

    def _brief(self, batch: list[Job], now_s: float) -> list[Job]:
        """Shorten a step by leaving out streams that are well ahead, since the next newcomer must wait for its end."""
        if not batch:
            return batch
        kind, sizes = batch[0].work.kind, _sizes(batch)
        limit_s = _BRIEF_STEP * self._costs.cost_s(kind, sizes[0])
        while self._costs.cost_s(kind, sizes[len(batch) - 1]) > limit_s:
            if batch[-1].live and _deadline_s(batch[-1]) < now_s + _WELL_AHEAD_S:
                break
            batch.pop()
        return batch

    def _in_time(self, batch: list[Job], now_s: float) -> list[Job]:
        """Drop jobs that can wait, or whose work is far larger, while the batch would make its first job late."""
        first, sizes = batch[0], _sizes(batch)
        kind, spare_s = first.work.kind, _deadline_s(first) - now_s - _MARGIN_S
        can_wait_from_s = now_s + _MARGIN_S + 2 * self._allowed_s(kind, sizes[-1])
        while len(batch) > 1 and self._allowed_s(kind, sizes[len(batch) - 1]) > spare_s:
            if _deadline_s(batch[-1]) <= can_wait_from_s and batch[-1].work.size <= 2 * first.work.size:
                break
            batch.pop()
        return batch

    def _deadlines_hold(self, batch: list[Job], playing: list[Job], now_s: float) -> bool:
        """If this batch runs first, can everyone who is listening still be served in deadline order?"""
        served = set(batch) if batch[0].work.audio_s else set()
        due_s = next((_deadline_s(job) for job in playing if job in served), math.inf)
        first = _Step(batch[0].work.kind, _sizes(batch)[-1], due_s=due_s)
        steps = [first, *_planned([job for job in playing if job not in served])]
        ends_s = now_s + _MARGIN_S
        for step in steps:
            ends_s += self._allowed_s(step.kind, step.size)
            if ends_s > step.due_s:
                return False
        return True


@dataclass(slots=True)
class _Step:
    kind: Kind
    size: float = 0.0
    streams: int = 0
    due_s: float = math.inf


def _planned(jobs: list[Job]) -> list[_Step]:
    """Plan the steps that give each job its next audio, in order. Neighbours with equal work are counted together."""
    steps, filling = list[_Step](), dict[Kind, _Step]()
    for _, run in groupby(jobs, attrgetter("work", "steady")):
        alike = list(run)
        for work in _works_to_audio(alike[0]):
            placed = 0
            while placed < len(alike):
                step = filling.get(work.kind)
                if step is None or step.streams == work.kind.max_batch:
                    step = filling[work.kind] = _Step(work.kind, due_s=_deadline_s(alike[placed]))
                    steps.append(step)
                count = min(len(alike) - placed, work.kind.max_batch - step.streams)
                step.streams += count
                step.size += work.size * count
                placed += count
    return steps


def _sizes(batch: list[Job]) -> list[float]:
    """Return the size of a step for the first job, for the first two, and so on."""
    return batch[0].work.kind.sizes_of_steps([job.work.size for job in batch])


def _works_to_audio(job: Job) -> tuple[Work, ...]:
    return (job.work,) if job.work.audio_s else (job.work, job.steady)


def _batch(jobs: list[Job]) -> list[Job]:
    """Return the first job, and as many of the following jobs as can share its step."""
    if not jobs:
        return []
    kind = jobs[0].work.kind
    return list(islice((job for job in jobs if job.work.kind == kind), kind.max_batch))
