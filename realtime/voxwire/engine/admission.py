"""Decides which utterances get a slot, and which are refused."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import groupby
from operator import attrgetter

from voxwire.backends.base import Work
from voxwire.base.errors import RequestError
from voxwire.base.model_settings import EngineConfig
from voxwire.base.shares import is_within_share
from voxwire.engine.costs import CostModel
from voxwire.engine.job import Job, JobState

_MAX_SETUP_SHARE = 0.5  # callers who hang up early raise the measured set-up cost without bound
_FULL_AFTER_S = 0.5  # The server counts as full once a live utterance has waited this long.
_RETRY_S = 0.05  # Waiting jobs are retried this often, because a paused job's reservation ends with no message.


class _Load:
    """The share of real time that it takes to sustain a set of jobs."""

    def __init__(self, costs: CostModel, jobs: Iterable[Job] = ()) -> None:
        self._costs = costs
        self._speeds: dict[Work, tuple[float, float]] = {}  # their sum, and the fastest
        for (steady, speed), alike in groupby(jobs, attrgetter("steady", "pace")):
            self.add(steady, speed, len(list(alike)))

    def add(self, steady: Work, speed: float, count: int = 1) -> None:
        self._speeds = self._speeds_with(steady, speed, count)

    def share_with(self, steady: Work, speed: float) -> float:
        share = 0.0
        for work, (total, fastest) in self._speeds_with(steady, speed).items():
            steps = max(total / work.kind.max_batch, fastest)
            size = max(work.size * total, work.kind.sizes_of_steps([work.size])[0] * fastest)
            steady_share = self._costs.cost_s(work.kind, size, steps) / work.audio_s
            share += steady_share + min(self._costs.setup_rtf * total, _MAX_SETUP_SHARE * steady_share)
            if worker := work.kind.worker:
                share += worker.rtf * max(total / worker.lanes, fastest)
        return share

    def _speeds_with(self, steady: Work, speed: float, count: int = 1) -> dict[Work, tuple[float, float]]:
        total, fastest = self._speeds.get(steady, (0.0, 0.0))
        return self._speeds | {steady: (total + speed * count, max(fastest, speed))}


def keeps_real_time(costs: CostModel, steady: Work, speed: float = 1.0) -> bool:
    return _Load(costs).share_with(steady, speed) < 1.0


class Admission:
    """Holds the jobs that are running, waiting or paused, and admits as many as can be served in real time."""

    def __init__(
        self, config: EngineConfig, costs: CostModel, slots: int, realtime: bool, keys: int, on_cpu: bool
    ) -> None:
        self._config, self._costs, self._slots, self._realtime = config, costs, slots, realtime
        self._keys, self._on_cpu = keys, on_cpu
        self.other_load = 0.0  # the share of the cores that WebRTC calls take
        self.host_factor = 1.0  # what the host really spends, as a multiple of the jobs' `host_rtf`
        # Dicts serve as ordered sets.
        self.running: dict[Job, None] = {}
        self.waiting: dict[Job, None] = {}  # past `max_waiting`, new utterances are refused
        self._paused: dict[Job, None] = {}  # out of text: they hold no slot, and count as load only while heard

    def is_full(self, now_s: float) -> bool:
        return any(job.live and now_s - job.waiting_since_s > _FULL_AFTER_S for job in self.waiting)

    def request(self, job: Job, now_s: float) -> None:
        """Queue a job that has text and needs a slot, or refuse it if the queue is full."""
        if job.state is JobState.NEW:
            limit = self._config.max_waiting
            if len(self.waiting) >= limit or not self._has_share(job, self.waiting, limit):
                raise RequestError("overloaded", f"{len(self.waiting)} utterances are waiting already; try again later")
            # A job that an idle server cannot make in real time runs as background work, or it would block all others.
            job.live = job.live and (not self._realtime or keeps_real_time(self._costs, job.steady, job.pace))
        job.waiting_since_s = now_s
        self.waiting[job] = None

    def pause(self, job: Job) -> None:
        del self.running[job]
        self._paused[job] = None

    def remove(self, job: Job) -> None:
        for jobs in (self.running, self.waiting, self._paused):
            jobs.pop(job, None)

    def admit(self, now_s: float) -> list[Job]:
        """Move what fits from `waiting` to `running`."""
        if not self.waiting or len(self.running) >= self._slots:
            return []
        reserved = {job for job in self.running if job.live}
        background, background_slots = self.running.keys() - reserved, max(1, self._slots // 2)
        reserved.update(job for job in self._paused if job.live and not job.clock.is_dry(now_s))
        load, aligning = _Load(self._costs, reserved), sum(job.aligner_rtf * job.pace for job in reserved)
        hosting = sum(job.host_rtf for job in reserved)
        admitted, is_full, over_share = [], False, set[str]()
        for job in self._in_turn(reserved | background, now_s):
            if len(self.running) >= self._slots:
                break
            is_new = job.state is JobState.NEW
            if is_new and (job.owner in over_share or not self._has_share(job, self.running, self._slots)):
                over_share.add(job.owner)
                continue
            if self._realtime and not job.live:
                if len(background) >= background_slots:
                    break
                if is_new and not self._has_share(job, background, background_slots):
                    over_share.add(job.owner)
                    continue
                background.add(job)
            elif self._realtime and job not in reserved:
                # An utterance that resumes may use the headroom: it can no longer be refused.
                total = load.share_with(job.steady, job.pace)
                if is_new and not self._has_share_of_time(job, reserved, total):
                    over_share.add(job.owner)
                    continue
                busiest = self._busiest(total, aligning + job.aligner_rtf * job.pace)
                busiest = max(busiest, self.host_factor * (hosting + job.host_rtf))
                is_full = is_full or (bool(reserved) and busiest > (self._config.max_load if is_new else 1.0))
                if is_full:
                    continue
                reserved.add(job)
                load.add(job.steady, job.pace)
                aligning += job.aligner_rtf * job.pace
                hosting += job.host_rtf
            self.remove(job)
            self.running[job] = None
            if job.state is JobState.NEW:
                job.state, job.queue_s = JobState.ADMITTED, now_s - job.waiting_since_s
            admitted.append(job)
        return admitted

    def overdue(self, now_s: float) -> list[tuple[Job, RequestError]]:
        message = f"no room to speak in real time within {self._config.queue_timeout_s:g} s; try again later"
        return [(job, RequestError("overloaded", message)) for job in self.waiting if now_s >= self._refuse_at_s(job)]

    def wake_at_s(self, now_s: float) -> float:
        return min((min(self._refuse_at_s(job), now_s + _RETRY_S) for job in self.waiting), default=math.inf)

    def _busiest(self, model_share: float, aligner_share: float) -> float:
        """A model on the CPU shares it with the aligner and the calls. On a GPU, the model and the CPU work at once."""
        cpu_share = aligner_share + self.other_load
        return model_share + cpu_share if self._on_cpu else max(model_share, cpu_share)

    def _in_turn(self, served: Iterable[Job], now_s: float) -> list[Job]:
        """Return the waiting jobs in the order of admission. Among equals, the key that uses least goes first."""
        counts = Counter(job.owner for job in served) if self._keys > 1 else Counter[str]()

        def place(job: Job) -> tuple[bool, bool, bool, int]:
            counts[job.owner] += 1
            return not job.live, job.state is JobState.NEW, job.clock.is_dry(now_s), counts[job.owner]

        return sorted(self.waiting, key=place)

    def _has_share(self, job: Job, holders: Collection[Job], limit: int) -> bool:
        own = sum(other.owner == job.owner for other in holders) if self._keys > 1 else 0
        return not own or is_within_share(len(holders) + 1, own + 1, limit, self._keys)

    def _has_share_of_time(self, job: Job, reserved: Iterable[Job], total: float) -> bool:
        if self._keys == 1 or not (own := [other for other in reserved if other.owner == job.owner]):
            return True
        own_share = _Load(self._costs, own).share_with(job.steady, job.pace)
        return is_within_share(total, own_share, self._config.max_load, self._keys)

    def _refuse_at_s(self, job: Job) -> float:
        may_refuse = self._realtime and job.live and job.state is JobState.NEW
        return job.waiting_since_s + self._config.queue_timeout_s if may_refuse else math.inf
