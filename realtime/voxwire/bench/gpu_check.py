"""Checks the GPU's path and benchmarks the engine, with nothing installed but torch, numpy and safetensors."""

import argparse
import json
from collections.abc import Iterator

import numpy as np
import torch

from voxwire.audio.pcm import Samples, agreement_db
from voxwire.backends.base import Options, Recording, Voice
from voxwire.backends.voxcpm2.backend import VoxCPM2Backend, VoxStream
from voxwire.backends.voxcpm2.devices import choose_device, choose_dtype
from voxwire.backends.voxcpm2.loading import assemble
from voxwire.bench import callers, machine
from voxwire.bench.engine_server import EngineServer, RealClock
from voxwire.bench.figures import HOLD_S, percentile, search_capacity
from voxwire.bench.prompts import PROMPTS
from voxwire.bench.random_model import Size, random_networks, tokenize
from voxwire.errors import SetupError
from voxwire.memory import peak_memory_mb
from voxwire.settings import VoxCPM2Config
from voxwire.text.segments import Segment

_MIN_AGREEMENT_DB = 30.0  # leaves room for TF32; a fault gives about 0
_CHECK_SLOTS, _CHECK_STREAMS, _CHECK_PATCHES = 5, 8, 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="a toy model, to try this command itself")
    parser.add_argument("--compile", action="store_true", help="with torch.compile")
    parser.add_argument("--listeners", type=int, default=64, help="for the figure under load (%(default)s)")
    parser.add_argument("--seconds", type=float, default=HOLD_S, help="that each load is held (%(default)g)")
    parser.add_argument("--no-capacity", action="store_true", help="leave out the search, which is most of the time")
    arguments = parser.parse_args()
    try:
        device = choose_device(arguments.device)
    except SetupError as error:
        parser.exit(1, f"{error}\n")
    print(json.dumps(machine.hardware() | machine.versions() | machine.peak_rates(device)), flush=True)

    config = VoxCPM2Config(compile=arguments.compile)
    size: Size = "tiny" if arguments.tiny else "shallow"
    checked = _load(size, device, torch.float32, config, _CHECK_SLOTS)
    plain = _load(size, torch.device("cpu"), torch.float32, VoxCPM2Config(), _CHECK_SLOTS)
    worst_db, warnings = crowd_agreement_db(checked, plain), checked.capabilities.warnings
    print(
        f"{checked.capabilities.description}: a crowd matches the CPU's lone streams to {worst_db:.0f} dB", flush=True
    )
    del checked, plain

    backend = _load(
        "tiny" if arguments.tiny else "full", device, choose_dtype("auto", device, "bfloat16"), config, None
    )
    print(f"{backend.capabilities.description}: {backend.capabilities.slots} slots", flush=True)
    for line in _benchmark(backend, arguments.listeners, arguments.seconds, not arguments.no_capacity):
        print(line, flush=True)
    failures = [*warnings, *backend.capabilities.warnings]
    if not worst_db >= _MIN_AGREEMENT_DB:
        failures.append(f"the crowd FAILED to match to {_MIN_AGREEMENT_DB:.0f} dB")
    print("\n".join(failures) or "Every check passed.")
    return int(bool(failures))


def crowd_agreement_db(checked: VoxCPM2Backend, plain: VoxCPM2Backend) -> float:
    """The worst of streams that join, share steps and leave, against each alone."""
    clip = Recording(0.1 * np.random.default_rng(0).standard_normal(16000, np.float32), 16000)
    voices = Voice(), Voice(reference=clip), Voice(prompt=clip, prompt_text=PROMPTS[0])
    cases = [(PROMPTS[5 * n % len(PROMPTS)], voices[n % len(voices)], Options(n)) for n in range(_CHECK_STREAMS)]
    together = _speak(checked, cases)
    return min(agreement_db(_speak(plain, [case])[0], audio) for case, audio in zip(cases, together, strict=True))


def _speak(backend: VoxCPM2Backend, cases: list[tuple[str, Voice, Options]]) -> list[Samples]:
    waiting, heard, running = list(cases), {}, list[VoxStream]()
    while waiting or running:
        if waiting and len(running) < backend.capabilities.slots:
            text, voice, options = waiting.pop(0)
            running.append(backend.open(Segment(text), backend.prepare_voice(voice), options))
            heard[running[-1]] = list[Samples]()
        kind = min((stream.next_work for stream in running), key=lambda work: work.audio_s).kind
        batch = [stream for stream in running if stream.next_work.kind == kind][: kind.max_batch]
        for stream, patch in zip(batch, backend.step(batch), strict=True):
            if patch.samples.size:
                heard[stream].append(patch.samples)
            if len(heard[stream]) == _CHECK_PATCHES:
                running.remove(stream)
                backend.close(stream)
    return [np.concatenate(patches) for patches in heard.values()]


def _benchmark(backend: VoxCPM2Backend, listeners: int, hold_s: float, finds_capacity: bool) -> Iterator[str]:
    server = EngineServer(backend, RealClock())
    alone = [callers.burst(server, 1, seed).requests[0] for seed in range(len(PROMPTS))]
    first_s = percentile((request.arrivals_s[0] - request.asked_at_s for request in alone), 50)
    patch_s = percentile((float(np.diff(request.arrivals_s[:10]).mean()) for request in alone), 50)
    yield f"Alone: first packet p50 {1000 * first_s:.1f} ms, then {1000 * patch_s:.1f} ms a patch"
    if not server.engine.realtime:
        yield "That is slower than real time, so it holds no listeners."
        return
    crowd = callers.listeners(server, listeners, hold_s)
    yield (
        f"Among {listeners} listeners: first packet p95 {1000 * crowd.p95_s:.1f} ms; of {len(crowd.requests)} "
        f"sentences, {crowd.stuttered} stuttered and {crowd.refusals} were refused"
    )
    if finds_capacity:
        guess = 2 * listeners if crowd.holds else max(1, listeners // 2)
        yield f"Capacity: {search_capacity(lambda n: callers.listeners(server, n, hold_s).holds, guess)} listeners"
    yield f"Peak memory, MB: {json.dumps(peak_memory_mb())}"


def _load(
    size: Size, device: torch.device, dtype: torch.dtype, config: VoxCPM2Config, slots: int | None
) -> VoxCPM2Backend:
    return assemble(random_networks(size, device, dtype, config), tokenize, config, slots, f"{size} random weights")
