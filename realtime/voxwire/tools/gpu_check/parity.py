"""Compares a crowd of streams on the device, through every fast path, with lone streams in float32 on the CPU."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from voxwire.audio.pcm import Samples, agreement_db
from voxwire.backends.base import Options, Voice
from voxwire.backends.voxcpm2.backend import VoxCPM2Backend, VoxStream
from voxwire.backends.voxcpm2.loading import assemble
from voxwire.base.model_settings import VoxCPM2Config
from voxwire.text.segments import Segment
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.bench.random_model import Size, random_networks, tokenize
from voxwire.tools.gpu_check.model import Subject, noise_clip, start_up_findings
from voxwire.tools.gpu_check.runner import Finding

# float32's limit leaves room for TF32. On a CPU, bfloat16 gives 25 to 29 dB, and a mixed-up cache about 5.
MIN_AGREEMENT_DB = {torch.float32: 30.0, torch.bfloat16: 18.0}
_SLOTS, _STREAMS, _PATCHES = 5, 8, 3


def check_parity(subject: Subject, dtype: torch.dtype, deadline_s: float) -> Iterator[Finding]:
    size: Size = "tiny" if subject.is_tiny else "shallow"
    networks = random_networks(size, subject.device, dtype, subject.config)
    checked = assemble(networks, tokenize, subject.config, _SLOTS, f"{size} random weights")
    yield from start_up_findings(checked)
    worst_db, limit_db = crowd_agreement_db(checked, size, subject.config), MIN_AGREEMENT_DB[dtype]
    yield Finding(
        f"A crowd matches the CPU's lone streams in float32 to {worst_db:.0f} dB, and must to {limit_db:.0f}",
        {"agreement_db": worst_db},
        failed=not worst_db >= limit_db,
    )


def crowd_agreement_db(checked: VoxCPM2Backend, size: Size, config: VoxCPM2Config) -> float:
    """The worst of streams that join, share steps and leave, against each alone on the plain path."""
    config = replace(config, compile=False)
    networks = random_networks(size, torch.device("cpu"), torch.float32, config)
    if checked.networks.dtype != torch.float32:
        networks.solver.take_times_of(checked.networks.solver)  # They are rounded on purpose, as in training.
    plain, clip = assemble(networks, tokenize, config, 1, "reference"), noise_clip(1.0)
    voices = Voice(), Voice(reference=clip), Voice(prompt=clip, prompt_text=PROMPTS[0])
    cases = [(PROMPTS[5 * n % len(PROMPTS)], voices[n % len(voices)], Options(n)) for n in range(_STREAMS)]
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
            if len(heard[stream]) == _PATCHES:
                running.remove(stream)
                backend.close(stream)
    return [np.concatenate(patches) for patches in heard.values()]
