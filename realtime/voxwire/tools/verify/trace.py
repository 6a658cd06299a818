"""Runs the package, and records what goes into and comes out of each of its stages."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from voxwire.audio.pcm import Samples
from voxwire.audio.wav import wav_bytes
from voxwire.backends.base import Recording
from voxwire.tools.verify.cases import Case

# Attribute paths from the package's model.
_WATCHED = (
    "_inference",
    "_encode_wav",
    "enc_to_lm_proj.forward",
    "base_lm.forward",
    "base_lm.forward_step",
    "fsq_layer.forward",
    "residual_lm.forward",
    "residual_lm.forward_step",
    "feat_decoder.forward",
    "stop_proj.forward",
    "stop_head.forward",
    "audio_vae.decode",
)


@dataclass(frozen=True)
class TracedCall:
    inputs: list[Any]  # positional, then named
    named: dict[str, Any]
    output: Any


@dataclass(frozen=True)
class Trace:
    case: Case
    max_patches: int
    audio: Samples
    calls: dict[str, list[TracedCall]]

    def inputs(self, name: str) -> list[Tensor]:
        return [call.inputs[0] for call in self.calls[name]]

    def outputs(self, name: str) -> list[Tensor]:
        return [call.output[0] if isinstance(call.output, tuple) else call.output for call in self.calls[name]]


def trace_reference(model: Any, case: Case, max_patches: int) -> Trace:
    calls: dict[str, list[TracedCall]] = defaultdict(list)

    def recording(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def record(*positional: Any, **named: Any) -> Any:
            output = function(*positional, **named)
            calls[name].append(
                TracedCall([*positional, *named.values()], named, None if name == "_inference" else output)
            )
            return output

        return record

    options = case.options
    with ExitStack() as stack:
        for name in _WATCHED:
            path, _, attribute = name.rpartition(".")
            owner = model.get_submodule(path)
            stack.enter_context(patch.object(owner, attribute, recording(name, getattr(owner, attribute))))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(patch("torch.randn", partial(_drawn_in_float32, torch.randn)))
        torch.manual_seed(options.seed)
        audio = model.generate(
            target_text=f"({options.instructions}){case.text}" if options.instructions else case.text,
            prompt_text=case.voice.prompt_text,
            prompt_wav_path=_saved(case.voice.prompt, scratch / "prompt.wav"),
            reference_wav_path=_saved(case.voice.reference, scratch / "reference.wav"),
            max_len=max_patches,
            inference_timesteps=options.inference_timesteps or 10,
            cfg_value=2.0 if options.cfg_value is None else options.cfg_value,
            retry_badcase=False,
        )
    return Trace(case, max_patches, audio[0].float().numpy(), calls)


def _drawn_in_float32(
    randn: Callable[..., Tensor], *size: Any, dtype: torch.dtype | None = None, **named: Any
) -> Tensor:
    """In bfloat16 the package would draw other noise from the same seed."""
    return randn(*size, **named).to(dtype)


def _saved(recording: Recording | None, file: Path) -> str:
    if recording is None:
        return ""
    file.write_bytes(wav_bytes(np.rint(recording.samples * 32768).astype("<i2").tobytes(), recording.sample_rate))
    return str(file)
