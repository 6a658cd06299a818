"""The engine under callers in this process: first packet, a new voice among listeners, and capacity."""

import json
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxwire.backends.base import Options, Patch, Voice
from voxwire.backends.voxcpm2.backend import VoxStream
from voxwire.base.memory import peak_memory_mb, settle_collector
from voxwire.base.model_settings import EngineConfig
from voxwire.tools.bench.callers import Callers, Outcome, Script, TimedRequest, poisson_times_s, ramp_times_s
from voxwire.tools.bench.engine_server import EngineServer, RealClock
from voxwire.tools.bench.figures import HOLD_S, RAMP_S, percentile, search_capacity
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.gpu_check.model import SpeechLengthBackend, Subject, noise_clip, start_up_findings
from voxwire.tools.gpu_check.runner import Finding

_ANCHORS = [Voice(f"anchor {seed}", reference=noise_clip(4.5, seed)) for seed in range(4)]
_SENTENCES = 3  # in each utterance of a listener
# The longest prompts would make an utterance outlast a short probe, which would then never see one end.
_SHORT_PROMPTS = [prompt for prompt in PROMPTS if len(prompt) < 100]
_NEW_VOICES_S = 1.3, 8.3, 3.7, 29.0  # Their last pieces have different lengths.
_SILENT_PATCHES = 1, 2
_ALONE_PACKETS = 4
_PROBES = 5  # that a search for capacity is expected to take
_MIN_HOLD_S = 1.0
_ENDING_S = EngineConfig().queue_timeout_s + 0.5  # the last callers of a load may wait this long for their answer
_TOO_SLOW = Finding("The model is slower than real time here, so it holds no listeners.")


@dataclass(frozen=True)
class Loads:
    """The loads that the command line chose."""

    listeners: int
    requests_per_s: float
    hold_s: float | None  # None fits each load to the time left

    def fitted_hold_s(self, left_s: float, loads: int) -> float:
        """How long to hold each of that many loads, after a ramp that is as long, up to `RAMP_S`."""
        each_s = (left_s - _ENDING_S) / loads - _MIN_HOLD_S
        return self.hold_s or min(HOLD_S, max(_MIN_HOLD_S, each_s - RAMP_S, each_s / 2))


class _SlowStarter(SpeechLengthBackend):
    """Real weights may begin a sentence with silence, and random ones never do. This one silences its first patches."""

    silent_patches = 0

    def launch(self, streams: Sequence[VoxStream]) -> Callable[[], list[Patch]]:
        finish = super().launch(streams)
        if not self.silent_patches:
            return finish
        return lambda: [
            replace(patch, samples=np.zeros_like(patch.samples)) if stream.patches <= self.silent_patches else patch
            for stream, patch in zip(streams, finish(), strict=True)
        ]


Measure = Callable[[EngineServer, Loads, float], Iterator[Finding]]


def with_engine(measure: Measure, subject: Subject, loads: Loads, deadline_s: float) -> Iterator[Finding]:
    """Start the engine as a server does, with its anchors prepared, and `measure` it."""
    backend = subject.as_served()
    yield from start_up_findings(backend)
    server = EngineServer(_SlowStarter(backend, subject.config), RealClock(), trims_silence=True)
    for anchor in _ANCHORS:
        _alone(server, Script(PROMPTS[0], anchor))
    settle_collector()
    yield from measure(server, loads, deadline_s)
    yield Finding(f"Peak memory, MB: {json.dumps(peak_memory_mb())}", {"peak_mb": peak_memory_mb()})


def measure_first_packet(server: EngineServer, loads: Loads, deadline_s: float) -> Iterator[Finding]:
    yield from _measure_alone(server)
    if not server.engine.realtime:
        yield _TOO_SLOW
        return
    hold_s = loads.fitted_hold_s(deadline_s - server.clock.now_s, 2)
    until_s = min(RAMP_S, hold_s) + hold_s
    callers = Callers(server, 0, until_s, scripts=_one_sentence, hang_up=server.hang_up)
    outcome = callers.run([0.0, *poisson_times_s(loads.requests_per_s, until_s)])
    yield _load_finding(f"At {loads.requests_per_s:g} requests a second", outcome, requests_per_s=loads.requests_per_s)
    outcome = _listeners(server, loads.listeners, hold_s)
    yield _load_finding(f"Among {loads.listeners} listeners", outcome, listeners=loads.listeners)


def measure_new_voices(server: EngineServer, loads: Loads, deadline_s: float) -> Iterator[Finding]:
    """The same listeners twice: by themselves, and while other callers bring recordings."""
    if not server.engine.realtime:
        yield _TOO_SLOW
        return
    hold_s = loads.fitted_hold_s(deadline_s - server.clock.now_s, 2)
    voices = {_new_voice(duration_s, index): duration_s for index, duration_s in enumerate(_NEW_VOICES_S)}
    guests = [(min(RAMP_S, hold_s) + hold_s * n / len(voices), Script(PROMPTS[1], v)) for n, v in enumerate(voices)]
    for name, invited in (("with no new voice", []), (f"beside {len(voices)} new voices", guests)):
        server.longest_turn_s = 0.0
        outcome = _listeners(server, loads.listeners, hold_s, invited)
        heard = replace(outcome, requests=[request for request in outcome.requests if request.voice not in voices])
        found = _load_finding(f"{loads.listeners} listeners, {name}", heard, new_voices=len(invited))
        step_ms = 1000 * server.longest_turn_s
        yield Finding(f"{found.text}; longest step {step_ms:.0f} ms", found.figures | {"longest_step_ms": step_ms})
    firsts_ms = {voices[r.voice]: _first_packet_ms([r], 50) for r in outcome.requests if r.voice in voices}
    listed = ", ".join(f"{ms:.0f} ms for {duration_s:g} s" for duration_s, ms in firsts_ms.items())
    yield Finding(f"A new voice's first packet, by its recording: {listed}", {"first_packet_ms_by_clip_s": firsts_ms})


def measure_capacity(server: EngineServer, loads: Loads, deadline_s: float) -> Iterator[Finding]:
    """Search from the capacity that the measured step costs predict, for as long as another probe fits."""
    if not server.engine.realtime:
        yield _TOO_SLOW
        return
    hold_s, guess = loads.fitted_hold_s(deadline_s - server.clock.now_s, _PROBES), _predicted_capacity(server)
    last_start_s, verdicts = deadline_s - min(RAMP_S, hold_s) - hold_s - _ENDING_S, dict[int, bool]()
    while (count := _next_probe(verdicts, guess)) and server.clock.now_s < last_start_s:
        outcome = _listeners(server, count, hold_s)
        verdicts[count], verdict = outcome.holds, "held" if outcome.holds else "did not hold"
        yield _load_finding(f"{count} listeners {verdict}", outcome, listeners=count)
    if not verdicts:
        yield Finding("no time was left for a probe", failed=True)
        return
    held = max((probed for probed, holds in verdicts.items() if holds), default=0)
    failed = min((probed for probed, holds in verdicts.items() if not holds), default=None)
    text = f"Capacity: {held} listeners, held for {hold_s:.3g} s"
    if count:
        text += f". The search ran out of time, and the capacity may be {f'up to {failed - 1}' if failed else 'more'}"
    yield Finding(text, {"capacity": held, "fewest_failed": failed, "hold_s": hold_s, "is_settled": not count})


def _predicted_capacity(server: EngineServer) -> int:
    work = server.backend.steady_work(Options(seed=0))
    batch = work.kind.max_batch
    share = server.costs.cost_s(work.kind, work.size * batch) / (batch * work.audio_s) + server.costs.setup_rtf
    return max(1, min(server.backend.capabilities.slots, int(EngineConfig().max_load / share)))


def _next_probe(verdicts: dict[int, bool], guess: int) -> int | None:
    """The first count that the search asks about and that has no verdict yet. None once the search is over."""
    try:
        search_capacity(verdicts.__getitem__, guess)
    except KeyError as unknown:
        return int(unknown.args[0])
    return None


def _measure_alone(server: EngineServer) -> Iterator[Finding]:
    requests = [_alone(server, Script(prompt, _ANCHORS[0])) for prompt in PROMPTS]
    first_ms = _first_packet_ms(requests, 50)
    patch_ms = 1000 * percentile((float(np.diff(request.arrivals_s).mean()) for request in requests), 50)
    yield Finding(
        f"Alone: first packet p50 {first_ms:.1f} ms, then {patch_ms:.1f} ms a patch",
        {"first_packet_p50_ms": first_ms, "patch_ms": patch_ms},
    )
    sounds_ms = {0: _first_sound_ms(requests, 50)}
    if isinstance(backend := server.backend, _SlowStarter):
        for backend.silent_patches in _SILENT_PATCHES:
            requests = [_alone(server, Script(prompt, _ANCHORS[0])) for prompt in PROMPTS[::3]]
            sounds_ms[backend.silent_patches] = _first_sound_ms(requests, 50)
        backend.silent_patches = 0
    listed = ", ".join(f"{ms:.1f} ms after {patches}" for patches, ms in sounds_ms.items())
    yield Finding(
        f"Alone: first sound p50, by the model's silent patches: {listed}",
        {"first_sound_p50_ms_by_silent_patches": sounds_ms},
        failed=math.isinf(sounds_ms[0]),
    )


def _alone(server: EngineServer, script: Script) -> TimedRequest:
    """One caller, who hangs up after a few packets."""
    server.speak(request := TimedRequest(script.text, server.clock.now_s, lambda _: None, voice=script.voice))
    while len(request.arrivals_s) < _ALONE_PACKETS and math.isfinite(wake_s := server.run_once()):
        server.clock.wait_until(wake_s)
    heard = replace(request, arrivals_s=list(request.arrivals_s))
    server.hang_up()
    while math.isfinite(wake_s := server.run_once()):
        server.clock.wait_until(wake_s)
    return heard


def _listeners(server: EngineServer, count: int, hold_s: float, guests: Iterable[tuple[float, Script]] = ()) -> Outcome:
    ramp_s = min(RAMP_S, hold_s)
    callers = Callers(server, 0, ramp_s + hold_s, asks_again=True, scripts=_several_sentences, hang_up=server.hang_up)
    return callers.run(ramp_times_s(count, ramp_s), guests)


def _new_voice(duration_s: float, index: int) -> Voice:
    """Every other one is continued from its transcript."""
    clip = noise_clip(duration_s, index)
    return Voice(prompt=clip, prompt_text=PROMPTS[0]) if index % 2 else Voice(reference=clip)


def _one_sentence(chance: random.Random) -> Script:
    return Script(chance.choice(PROMPTS), chance.choice(_ANCHORS))


def _several_sentences(chance: random.Random) -> Script:
    return Script("\n".join(chance.choices(_SHORT_PROMPTS, k=_SENTENCES)), chance.choice(_ANCHORS))


def _load_finding(name: str, outcome: Outcome, **load: float) -> Finding:
    requests, stuttered, refused = outcome.requests, outcome.stuttered, outcome.refusals
    p50_ms, p95_ms = (_first_packet_ms(requests, percent) for percent in (50, 95))
    sound_ms = _first_sound_ms(requests, 95)
    text = (
        f"{name}: first packet p50 {p50_ms:.1f} and p95 {p95_ms:.1f} ms, first sound p95 {sound_ms:.1f} ms; "
        f"of {len(requests)} utterances, {stuttered} stuttered and {refused} were refused"
    )
    times = {"first_packet_p50_ms": p50_ms, "first_packet_p95_ms": p95_ms, "first_sound_p95_ms": sound_ms}
    return Finding(text, load | times | {"utterances": len(requests), "stuttered": stuttered, "refused": refused})


def _first_packet_ms(requests: Iterable[TimedRequest], percent: float) -> float:
    return 1000 * percentile((r.arrivals_s[0] - r.asked_at_s if r.arrivals_s else None for r in requests), percent)


def _first_sound_ms(requests: Iterable[TimedRequest], percent: float) -> float:
    waits_s = (None if r.first_sound_at_s is None else r.first_sound_at_s - r.asked_at_s for r in requests)
    return 1000 * percentile(waits_s, percent)
