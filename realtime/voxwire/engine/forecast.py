"""Plans the next seconds of work, for a model whose patches differ in length.

Such a model starts with a short patch, and the longer ones after it need far more than a steady listener's share of
the time. The load therefore does not say whether a listener can start, and neither does a plan of only one step each.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

from voxwire.backends.base import Work
from voxwire.engine.costs import CAUTION, CostModel
from voxwire.engine.job import Job
from voxwire.engine.pauses import WithPauses

_PLANNED_PATCHES = 3  # steady ones. By then the patches have stopped growing, and the load is a fair guide.
_LEAST_PLANNED_S = 4.0  # so that a listener of short patches also has enough in hand for a slow spell
_SPELL_S = 0.3  # The machine's speed is judged over this much work.
_HALF_LIFE_S = 15.0  # The slowest spell is half forgotten after this much work.
_BEYOND_SLOWEST, _MAX_CAUTION = 1.15, 2.0  # The next slow spell may be worse than the last.


class Forecast:
    """Adds up the work that is due by each moment. Serving by deadline keeps every deadline if all those sums fit."""

    def __init__(self, backend: WithPauses, costs: CostModel) -> None:
        self._backend, self._costs = backend, costs
        self._spell_slowness = self._worst_slowness = 1.0  # against the costs as they are now

    @property
    def caution(self) -> float:
        """How many times its estimate a plan allows for a step. It grows on a machine whose speed is unsteady."""
        return min(max(CAUTION, _BEYOND_SLOWEST * self._worst_slowness), _MAX_CAUTION)

    def note_step(self, elapsed_s: float, expected_s: float, learnt_s: float) -> None:
        """`learnt_s` is what the same step is expected to cost, now that the costs have learnt from this one."""
        if not expected_s or not learnt_s:
            return
        kept, drift = math.exp(-expected_s / _SPELL_S), expected_s / learnt_s
        self._spell_slowness = kept * drift * self._spell_slowness + (1 - kept) * elapsed_s / learnt_s
        worst = min(drift * self._worst_slowness, _MAX_CAUTION) ** math.exp2(-elapsed_s / _HALF_LIFE_S)
        self._worst_slowness = max(worst, self._spell_slowness)

    def spare_s(self, dry_at_s: Mapping[Job, float], now_s: float) -> float:
        """Return how long the model could stand still, with none of these listeners running out of audio later."""
        steady_s = max((job.steady.audio_s / job.pace for job in dry_at_s), default=0.0)
        until_s = now_s + max(_PLANNED_PATCHES * steady_s, _LEAST_PLANNED_S)
        near = [(job, due_s) for job, due_s in dry_at_s.items() if due_s < until_s]
        planned = [each for job, due_s in near for each in self._due(job, due_s, until_s)]
        spare_s, busy_s, waits_s, caution = math.inf, 0.0, 0.0, self.caution
        for due_s, work in sorted(planned, key=lambda each: each[0]):
            streams = min(len(near), work.kind.max_batch)
            step_s = caution * self._costs.cost_s(work.kind, work.kind.sizes_of_steps([work.size] * streams)[-1])
            busy_s += step_s / streams
            waits_s = max(waits_s, step_s - step_s / streams)  # A patch is ready only when its whole step is.
            spare_s = min(spare_s, due_s - now_s - busy_s - waits_s)
        return spare_s

    def has_work(self, job: Job) -> bool:
        return any(self._works(job))

    def _due(self, job: Job, due_s: float, until_s: float) -> Iterator[tuple[float, Work]]:
        """Each patch is due when those before it have played."""
        for work in self._works(job):
            yield due_s, work
            due_s += work.audio_s / job.pace
            if due_s >= until_s:
                return

    def _works(self, job: Job) -> Iterator[Work]:
        if job.stream is not None:
            yield from self._backend.remaining_work(job.stream)
        for segment in islice(job.segments, 1, None):
            yield from self._backend.expected_work(segment, job.options)
