"""The time of each pass of the model, the kernels that it goes to, and what each fast path saves."""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any, get_args

import torch
from torch.profiler import ProfilerActivity, profile

from voxwire.backends.base import Options, Voice
from voxwire.backends.voxcpm2.backend import VoxCPM2Backend, VoxStream
from voxwire.backends.voxcpm2.cuda import GraphCapture
from voxwire.backends.voxcpm2.loading import assemble
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.passes import Bucket, Capture, Passes, ReplayedPasses
from voxwire.base.model_settings import FusionName, VoxCPM2Config
from voxwire.text.segments import Segment
from voxwire.tools.bench.random_model import tokenize
from voxwire.tools.gpu_check.model import SpeechLengthBackend, Subject, noise_clip, start_up_findings
from voxwire.tools.gpu_check.runner import Finding

_STREAMS = 1, 8, 32, 128
_PROMPT = Segment(" ".join(["word"] * 31))  # 32 tokens, with the one that starts the audio
# Rounds, and patches in each. The first round records and compiles, and is not counted.
_CUDA_REPEATS, _CPU_REPEATS = (4, 3), (2, 2)
_PATCH_PASSES = "begin", "solve", "decode", "advance"
_KERNELS_SAVED, _KERNELS_SHOWN = 40, 5


class _TimedPasses:
    """Waits for the device before and after each pass, so that each time is that pass's own."""

    def __init__(self, passes: Passes, wait: Callable[[], None]) -> None:
        self._passes, self._wait = passes, wait
        self.times_ms = defaultdict[str, list[float]](list)

    def run(self, size: Bucket, *inputs: Any, **options: Any) -> None:
        self._wait()
        started_s = time.perf_counter()
        self._passes.run(size, *inputs, **options)
        self._wait()
        self.times_ms[size.name].append(1000 * (time.perf_counter() - started_s))


def measure_passes(subject: Subject, deadline_s: float) -> Iterator[Finding]:
    backend = subject.as_served()
    yield from start_up_findings(backend)
    counts = sorted({min(count, backend.capabilities.slots) for count in _STREAMS})
    for count in counts:
        times_ms = _pass_times_ms(backend, subject.config, count)
        yield Finding(
            f"Batch of {count}, ms: {_listed(times_ms)}; a patch in all {_patch_ms(times_ms):.2f}",
            {"streams": count, "passes_ms": times_ms},
        )
    voice = Voice(prompt=noise_clip(backend.runtime.piece_patches * (backend.capabilities.token_s or 0)))
    times_ms = _pass_times_ms(backend, subject.config, 1, voice)
    times_ms = {name: ms for name, ms in times_ms.items() if name not in _PATCH_PASSES}
    yield Finding(f"A piece of a new voice, ms: {_listed(times_ms)}", {"voice_passes_ms": times_ms})
    # These come last, since a profiler slows launches even after it has stopped.
    for count in sorted({counts[0], counts[-1]}):
        yield _kernel_profile(backend, count)


def measure_switches(subject: Subject, deadline_s: float) -> Iterator[Finding]:
    """Each row leaves out one fast path. Only the buckets that are timed get a graph, to save the time of the rest."""
    networks, names, config = subject.networks(), list(get_args(FusionName)), subject.config
    rows = {"all on": config, **{f"{name} off": replace(config, unfused=[name]) for name in names}}
    rows |= {"every fused kernel off": replace(config, unfused=names), "graphs off": replace(config, cuda_graphs=False)}
    if networks.device.type != "cuda":
        yield Finding("Fused kernels and graphs run only on a CUDA GPU, so here the rows differ only by chance.")
    slots = min(_STREAMS[-1], assemble(networks, tokenize, _plain(config), subject.slots, "").capabilities.slots)
    for name, switched in rows.items():
        gc.collect()  # This row needs the last one's memory.
        yield from _measure_switch(name, networks, switched, slots)


def _plain(config: VoxCPM2Config) -> VoxCPM2Config:
    return replace(config, unfused=list(get_args(FusionName)), cuda_graphs=False, compile=False)


def _measure_switch(name: str, networks: Networks, config: VoxCPM2Config, slots: int) -> Iterator[Finding]:
    backend = assemble(networks, tokenize, replace(config, cuda_graphs=False), slots, name)
    runtime, passes = backend.runtime, None
    if config.cuda_graphs:
        passes = ReplayedPasses(runtime.slots, runtime.link, runtime.piece_positions, _on_first_use(networks.device))
    alone, crowd = (_pass_times_ms(backend, config, count, passes=passes) for count in (1, slots))
    first_ms = alone["prefill"] + _patch_ms(alone) - alone["advance"]
    yield Finding(
        f"{name}: first patch {first_ms:.2f} ms; a patch for {slots} streams {_patch_ms(crowd):.2f} ms",
        {"switch": name, "alone_ms": alone, "streams": slots, "passes_ms": crowd},
    )
    for warning in backend.capabilities.warnings:
        yield Finding(warning, failed=True)


def _on_first_use(device: torch.device) -> Capture:
    if device.type != "cuda":
        return lambda run: run
    capture = GraphCapture(device)

    def capture_later(run: Callable[[], None]) -> Callable[[], None]:
        replay: Callable[[], None] | None = None

        def capture_or_replay() -> None:
            nonlocal replay
            if replay:
                replay()
            else:
                replay = capture(run)  # A capture runs its pass once.

        return capture_or_replay

    return capture_later


def _pass_times_ms(
    backend: VoxCPM2Backend,
    config: VoxCPM2Config,
    count: int,
    voice: Voice | None = None,
    passes: Passes | None = None,
) -> dict[str, float]:
    """The median time of each pass, while `count` streams read a prompt and then speak together."""
    timed = _TimedPasses(passes or backend.runtime.passes, backend.runtime.link.wait)
    speaker = SpeechLengthBackend(backend, config, timed)
    rounds, patches = _CUDA_REPEATS if backend.networks.device.type == "cuda" else _CPU_REPEATS
    for round_ in range(rounds):
        streams = _prefilled(speaker, count, voice or Voice())
        for _ in range(patches):
            speaker.step(streams)
        for stream in streams:
            speaker.close(stream)
        if not round_:
            timed.times_ms.clear()
    return {name: median(times_ms) for name, times_ms in timed.times_ms.items()}


def _prefilled(backend: VoxCPM2Backend, count: int, voice: Voice) -> list[VoxStream]:
    prepared = backend.prepare_voice(voice)
    streams = [backend.open(_PROMPT, prepared, Options(seed)) for seed in range(count)]
    while preparing := [stream for stream in streams if not stream.next_work.audio_s]:
        backend.step(preparing[: preparing[0].next_work.kind.max_batch])
    return streams


def _kernel_profile(backend: VoxCPM2Backend, count: int) -> Finding:
    """Of one patch. On a CPU, torch's operations stand in for the kernels."""
    streams, is_cuda = _prefilled(backend, count, Voice()), backend.networks.device.type == "cuda"
    backend.step(streams)
    backend.runtime.link.wait()
    with profile(activities=[ProfilerActivity.CUDA if is_cuda else ProfilerActivity.CPU]) as profiler:
        backend.step(streams)
        backend.runtime.link.wait()
    for stream in streams:
        backend.close(stream)
    kernels = [
        (event.key, event.count, (event.self_device_time_total if is_cuda else event.self_cpu_time_total) / 1000)
        for event in profiler.key_averages()
        if event.device_type.name == ("CUDA" if is_cuda else "CPU")
    ]
    return _profile_finding(count, sorted(kernels, key=lambda kernel: -kernel[2]))


def _profile_finding(count: int, kernels: Sequence[tuple[str, int, float]]) -> Finding:
    if not kernels:
        return Finding("the profiler saw no kernel: this machine may not let it", failed=True)
    calls, total_ms = sum(kernel[1] for kernel in kernels), sum(kernel[2] for kernel in kernels)
    lines = [f"Profile of a patch for a batch of {count}: {calls} kernels, {total_ms:.2f} ms"]
    lines += [f"  {ms:7.2f} ms {times:5} x {name[:70]}" for name, times, ms in kernels[:_KERNELS_SHOWN]]
    saved = [{"name": name[:300], "calls": times, "ms": ms} for name, times, ms in kernels[:_KERNELS_SAVED]]
    return Finding("\n".join(lines), {"streams": count, "kernel_calls": calls, "ms": total_ms, "kernels": saved})


def _patch_ms(times_ms: dict[str, float]) -> float:
    return sum(times_ms[name] for name in _PATCH_PASSES)


def _listed(times_ms: dict[str, float]) -> str:
    return ", ".join(f"{name} {ms:.2f}" for name, ms in times_ms.items())
