"""The model that the stages check and measure: VoxCPM2 with random weights, made to end its sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from voxwire.backends.base import Options, Recording
from voxwire.backends.voxcpm2.backend import VoxCPM2Backend, VoxStream
from voxwire.backends.voxcpm2.devices import choose_device, choose_dtype
from voxwire.backends.voxcpm2.fast_paths import FastPaths
from voxwire.backends.voxcpm2.loading import assemble
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.passes import Passes
from voxwire.backends.voxcpm2.voice import PreparedVoice
from voxwire.base.model_settings import VoxCPM2Config
from voxwire.text.segments import Segment
from voxwire.tools.bench.callers import patches_of
from voxwire.tools.bench.random_model import random_networks, tokenize
from voxwire.tools.gpu_check.runner import Finding

_REHEARSAL_SLOTS = 2
_CLIP_RATE = 16000  # the encoder's own, so that no resampler is needed


@dataclass(frozen=True)
class Subject:
    """The device and the model that the command line chose."""

    device_name: str
    is_tiny: bool
    config: VoxCPM2Config

    @property
    def device(self) -> torch.device:
        return choose_device(self.device_name)

    @property
    def is_rehearsal(self) -> bool:
        """The toy on a CPU only tries the command itself, so it does as little of everything as it can."""
        return self.is_tiny and self.device_name == "cpu"

    @property
    def slots(self) -> int | None:
        """None is as many as a server would take."""
        return _REHEARSAL_SLOTS if self.is_rehearsal else None

    def networks(self) -> Networks:
        """At full size, in the precision that the published weights are served in."""
        dtype = torch.float32 if self.is_rehearsal else choose_dtype("auto", self.device, "bfloat16")
        return random_networks("tiny" if self.is_tiny else "full", self.device, dtype, self.config, self.device)

    def as_served(self) -> VoxCPM2Backend:
        return assemble(self.networks(), tokenize, self.config, self.slots, "random weights")


class SpeechLengthBackend(VoxCPM2Backend):
    """Random weights never stop, so this ends each sentence at the length that speech would have."""

    def __init__(self, backend: VoxCPM2Backend, config: VoxCPM2Config, passes: Passes | None = None) -> None:
        runtime = replace(backend.runtime, passes=passes or backend.runtime.passes)
        super().__init__(runtime, tokenize, config, "", FastPaths())
        self.capabilities = backend.capabilities

    def open(self, segment: Segment, voice: PreparedVoice, options: Options, lead_s: float = 0.0) -> VoxStream:
        stream = super().open(segment, voice, options, lead_s)
        stream.prompt = replace(stream.prompt, max_patches=patches_of(segment.spoken))
        return stream


def start_up_findings(backend: VoxCPM2Backend) -> Iterator[Finding]:
    """What was loaded, and each fast path that failed its check."""
    facts = backend.capabilities
    yield Finding(f"{facts.description}: {facts.slots} slots", {"slots": facts.slots, "fast_paths": facts.fast_paths})
    for warning in facts.warnings:
        yield Finding(warning, failed=True)


def noise_clip(duration_s: float, seed: int = 0) -> Recording:
    samples = np.random.default_rng(seed).standard_normal(round(duration_s * _CLIP_RATE), np.float32)
    return Recording(np.float32(0.1) * samples, _CLIP_RATE)
