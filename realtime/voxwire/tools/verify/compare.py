"""Gives each of our stages the package's inputs, so that an error shows where it starts; then runs freely."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from voxwire.audio.pcm import Samples, agreement_db
from voxwire.backends.voxcpm2.backend import VoxCPM2Backend, VoxStream
from voxwire.backends.voxcpm2.kernels import Place
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.transformer import Transformer
from voxwire.text.segments import Segment
from voxwire.tools.bench.peers import patches_alone
from voxwire.tools.verify.trace import Trace

# In bfloat16 each side's own rounding leaves 35 to 45 dB, and a fault gives about 0.
_MIN_AGREEMENT_DB = {torch.float32: 60.0, torch.bfloat16: 20.0}


@dataclass(frozen=True)
class Comparison:
    same_tokens: bool
    stages_db: dict[str, float]  # the last is the free run's audio
    patches: int
    reference_patches: int
    dtype: torch.dtype = torch.float32

    @property
    def limit_db(self) -> float:
        return _MIN_AGREEMENT_DB[self.dtype]

    @property
    def passed(self) -> bool:
        if self.dtype != torch.float32:
            # Rounding flips some of FSQ's codes, so two free runs soon part ways. Only the stages can be judged.
            *stages_db, audio_db = self.stages_db.values()
            return self.same_tokens and min(stages_db) >= self.limit_db and audio_db > -np.inf
        agrees = min(self.stages_db.values()) >= self.limit_db
        return agrees and self.same_tokens and self.patches == self.reference_patches


@torch.inference_mode()
def compare(backend: VoxCPM2Backend, trace: Trace) -> Comparison:
    stream, patches = _run_freely(backend, trace)
    stages = _stages(backend.networks, stream, trace)
    stages_db = {name: agreement_db(_flat(expected), _flat(actual)) for name, (expected, actual) in stages.items()}
    audio, dtype = np.concatenate(patches), backend.networks.dtype
    shared = slice(None if dtype == torch.float32 else min(audio.size, trace.audio.size))
    return Comparison(
        same_tokens=stream.prompt.tokens == trace.inputs("_inference")[0][0].tolist(),
        stages_db=stages_db | {"audio": agreement_db(trace.audio[shared], audio[shared])},
        patches=len(patches),
        reference_patches=len(trace.calls["feat_decoder.forward"]),
        dtype=dtype,
    )


def _run_freely(backend: VoxCPM2Backend, trace: Trace) -> tuple[VoxStream, list[Samples]]:
    stream = backend.open(Segment(trace.case.text), backend.prepare_voice(trace.case.voice), trace.case.options)
    with closing(patches_alone(backend, stream)) as patches:
        return stream, list(islice((patch.samples for patch in patches if patch.samples.size), trace.max_patches))


def _stages(networks: Networks, stream: VoxStream, trace: Trace) -> dict[str, tuple[list[Tensor], list[Tensor]]]:
    """The package's outputs and ours, for each stage."""

    def inputs(name: str) -> list[Tensor]:
        return [x.to(networks.device) for x in trace.inputs(name)]

    stages = {}
    if stream.prompt.clips:
        stages["VAE encoder"] = trace.outputs("_encode_wav"), [clip.latents for _, clip in stream.prompt.clips]
    patches = torch.cat(trace.outputs("feat_decoder.forward")).mT.to(networks.device)
    # The package's first call of LocEnc is on the prompt.
    stages["LocEnc"] = trace.outputs("enc_to_lm_proj.forward")[1:], [networks.embed_patches(patches)]
    for stage, name, lm in (
        ("base LM", "base_lm", networks.base_lm),
        ("residual LM", "residual_lm", networks.residual_lm),
    ):
        pieces = inputs(f"{name}.forward") + [x[:, None] for x in inputs(f"{name}.forward_step")]
        stages[stage] = trace.outputs(f"{name}.forward") + trace.outputs(f"{name}.forward_step"), _read(lm, pieces)
    stages["FSQ"] = trace.outputs("fsq_layer.forward"), [networks.quantize(x) for x in inputs("fsq_layer.forward")]
    stages["LocDiT"] = [patches], [_sample(networks, stream, trace)]
    stages["stop head"] = (
        trace.outputs("stop_head.forward"),
        [networks.stop_logits(x) for x in inputs("stop_proj.forward")],
    )

    state, pieces = networks.vae_decoder.new_state(1), []
    for latents in torch.split(inputs("audio_vae.decode")[0].float().mT, networks.architecture.patch_size, dim=1):
        audio, state = networks.vae_decoder(latents, state)
        pieces.append(audio)
    stages["VAE decoder"] = trace.outputs("audio_vae.decode"), pieces
    return stages


def _read(lm: Transformer, pieces: list[Tensor]) -> list[Tensor]:
    device, total = pieces[0].device, sum(piece.shape[1] for piece in pieces)
    cache, slots = lm.new_cache(1, total), torch.zeros(1, dtype=torch.long, device=device)
    positions = torch.split(torch.arange(total, device=device)[None], [piece.shape[1] for piece in pieces], dim=1)
    return [lm.causal(piece, cache, Place(slots, at, total)) for piece, at in zip(pieces, positions, strict=True)]


def _sample(networks: Networks, stream: VoxStream, trace: Trace) -> Tensor:
    calls = trace.calls["feat_decoder.forward"]
    previous = torch.cat([call.named["cond"] for call in calls]).float()
    intent = torch.cat([call.named["mu"] for call in calls]).view(len(calls), 2, -1)
    generator = torch.Generator().manual_seed(trace.case.options.seed)
    noise = torch.stack([torch.randn(previous.shape[1:], generator=generator) for _ in calls])
    guidance = torch.full([len(calls)], float(stream.guidance))
    patch, previous, intent, guidance = (x.to(networks.device) for x in (noise.mT, previous.mT, intent, guidance))
    schedule, slope = networks.solver.schedule(stream.patch_work.kind.solver_steps), torch.zeros_like(patch)
    for row in torch.arange(schedule.evaluations, device=networks.device) + schedule.first_row:
        patch, slope = networks.solver.evaluate(row.expand(len(calls)), patch, slope, previous, intent, guidance)
    return patch


def _flat(tensors: list[Tensor]) -> Samples:
    return torch.cat([tensor.flatten().float().cpu() for tensor in tensors]).numpy()
