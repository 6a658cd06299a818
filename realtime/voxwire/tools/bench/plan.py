"""What the benchmark is asked to do, and what it found."""

from dataclasses import dataclass, field, replace
from typing import Any

from voxwire.tools.bench.figures import RAMP_S
from voxwire.tools.bench.measure import Measurement


@dataclass(frozen=True)
class BenchPlan:
    url: str
    # Or served dialects. The first is compared with the peers, and the last is searched for capacity.
    transports: tuple[str, ...]
    prompts: tuple[str, ...]
    realtime: bool = True
    rounds: int = 1
    listeners: int | None = None
    rate_per_s: float | None = None
    burst: int | None = None
    finds_capacity: bool = False
    held_listeners: int | None = None  # for one trial, in place of the search for capacity
    mixed_voices: tuple[str, ...] = ()  # which the listeners of a load take in turn
    hold_s: float = 60.0
    ramp_s: float = RAMP_S  # before that, in which the listeners of a trial join
    retry_s: float = 1.0  # after a listener's request has failed
    max_audio_s: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # sent with every text
    api_key: str | None = field(default=None, repr=False)
    server_pid: int | None = None
    dialect: str = "openai"  # of the transport `http`
    wyoming_url: str | None = None  # if it is not `url`

    def for_listener(self, number: int) -> "BenchPlan":
        return self.in_voice(self.mixed_voices[number % len(self.mixed_voices)]) if self.mixed_voices else self

    def in_voice(self, voice: str) -> "BenchPlan":
        return replace(self, options=self.options | {"voice": voice}, mixed_voices=())


@dataclass
class Series:
    name: str
    measurements: list[Measurement] = field(default_factory=list)
    wall_s: float = 0.0
    setups_s: list[float] = field(default_factory=list)
    cpu_s: float = 0.0  # of the server's whole process, if it is ours
    loop_cpu_s: float | None = None  # of the server's event loop, which does all but run the model


@dataclass
class Results:
    alone: list[Series] = field(default_factory=list)  # by transport, as is `together`
    peers: list[Series] = field(default_factory=list)
    direct: Series | None = None
    together: list[Series] = field(default_factory=list)
    arrivals: list[Series] = field(default_factory=list)  # Poisson's, and bursts
    trials: dict[int, Series] = field(default_factory=dict)  # of the search for capacity, by listeners
    capacity: int | None = None
    peer_throughputs: list[dict[str, float]] = field(default_factory=list)  # by setting, before each trial
    slowest_voice: str | None = None  # of those that are mixed
    slowest_trials: dict[int, Series] = field(default_factory=dict)  # of that voice alone
    slowest_capacity: int = 0

    def series(self) -> list[Series]:
        trials = [search[count] for search in (self.slowest_trials, self.trials) for count in sorted(search)]
        return [*self.peers, *filter(None, [self.direct]), *self.alone, *self.together, *self.arrivals, *trials]
