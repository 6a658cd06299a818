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


class Forecast:
    """Adds up the work that is due by each moment. Serving by deadline keeps every deadline if all those sums fit."""

    def __init__(self, backend: WithPauses, costs: CostModel) -> None:
        self._backend, self._costs = backend, costs

    def spare_s(self, dry_at_s: Mapping[Job, float], now_s: float) -> float:
        """Return how long the model could stand still, with none of these listeners running out of audio later."""
        until_s = now_s + _PLANNED_PATCHES * max((job.steady.audio_s / job.pace for job in dry_at_s), default=0.0)
        near = [(job, due_s) for job, due_s in dry_at_s.items() if due_s < until_s]
        planned = [each for job, due_s in near for each in self._due(job, due_s, until_s)]
        spare_s, busy_s, waits_s = math.inf, 0.0, 0.0
        for due_s, work in sorted(planned, key=lambda each: each[0]):
            streams = min(len(near), work.kind.max_batch)
            step_s = CAUTION * self._costs.cost_s(work.kind, work.kind.sizes_of_steps([work.size] * streams)[-1])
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
