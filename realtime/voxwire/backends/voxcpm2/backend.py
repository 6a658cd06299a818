"""VoxCPM2 behind the backend seam: the host's bookkeeping around the passes in `slots`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from voxwire.audio.pcm import NO_SAMPLES
from voxwire.backends.base import Capabilities, Kind, Options, Patch, Voice, Work
from voxwire.backends.voxcpm2.architecture import read_architecture
from voxwire.backends.voxcpm2.checkpoint import find_checkpoint
from voxwire.backends.voxcpm2.devices import choose_device, choose_dtype
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.prompt import Prompt, build_prompt
from voxwire.backends.voxcpm2.slots import Slots
from voxwire.backends.voxcpm2.tokenizer import TextTokenizer
from voxwire.backends.voxcpm2.transformer import Place
from voxwire.backends.voxcpm2.voice import PIECE_PATCHES, PreparedVoice
from voxwire.config import Config, VoxCPM2Config
from voxwire.text.segments import Segment

_VOICE, _PREFILL = Kind("voice"), Kind("prefill", max_batch=8)
_MIN_PATCHES = 4  # an earlier stop does not count
_WIDTH_BUCKET, _WINDOW_BUCKET = 4, 64  # few shapes, so few kernels to compile


@dataclass(eq=False)
class VoxStream:
    slot: int
    voice: PreparedVoice
    prompt: Prompt
    guidance: float
    patch_work: Work
    generator: torch.Generator
    position: int = 0  # the next that the language models read
    patches: int = 0
    noise: Tensor | None = None  # drawn for the next patch, and kept if that step fails
    next_work: Work = field(init=False)


class VoxCPM2Backend:
    def __init__(
        self, networks: Networks, tokenizer: TextTokenizer, config: VoxCPM2Config, slots: int, name: str
    ) -> None:
        self.networks, self._tokenizer, self._config = networks, tokenizer, config
        self._piece_positions = 256 if networks.device.type == "cuda" else 32  # about as long as a patch takes
        self._slots = Slots(
            networks, slots, _round_up(config.context_positions + self._piece_positions, _WINDOW_BUCKET)
        )
        shape = networks.architecture
        self._patch_s = shape.patch_samples_out / shape.audio_vae_config.out_sample_rate
        self._free = list(range(slots))
        self.capabilities = Capabilities(
            model="voxcpm2",
            description=f"{name} on {networks.device}, {str(networks.dtype).removeprefix('torch.')}",
            sample_rate=shape.audio_vae_config.out_sample_rate,
            slots=slots,
            voices=("default", "random"),
            options=frozenset({"instructions", "cfg_value", "inference_timesteps"}),
            can_clone=True,
            token_s=self._patch_s,
        )

    def steady_work(self, options: Options) -> Work:
        kind = Kind("patch", self.capabilities.slots, options.inference_timesteps or self._config.inference_timesteps)
        return Work(kind, 1, self._patch_s)

    @torch.inference_mode()
    def prepare_voice(self, voice: Voice) -> PreparedVoice:
        return PreparedVoice(voice, self.networks)

    @torch.inference_mode()
    def open(self, segment: Segment, voice: PreparedVoice, options: Options, lead_s: float = 0.0) -> VoxStream:
        prompt = build_prompt(
            segment.spoken, options.instructions, voice, self._tokenizer, self._config.context_positions
        )
        guidance = self._config.cfg_value if options.cfg_value is None else options.cfg_value
        generator = torch.Generator().manual_seed(options.segment_seed(segment))
        stream = VoxStream(self._free[-1], voice, prompt, guidance, self.steady_work(options), generator)
        self.networks.dit.schedule(stream.patch_work.kind.solver_steps)
        self._begin(stream)
        self._free.pop()
        return stream

    @torch.inference_mode()
    def step(self, streams: Sequence[VoxStream]) -> list[Patch]:
        kind = streams[0].next_work.kind
        if kind == _VOICE:
            streams[0].voice.prepare_piece()
            self._begin(streams[0])
        elif kind == _PREFILL:
            self._prefill(streams)
        else:
            return self._speak(streams, kind.solver_steps)
        return [Patch(NO_SAMPLES)] * len(streams)

    @torch.inference_mode()
    def close(self, stream: VoxStream) -> None:
        self._slots.clear(stream.slot, stream.position + self._piece_positions)
        self._free.append(stream.slot)

    def _begin(self, stream: VoxStream) -> None:
        voice = stream.voice
        if not voice.is_ready:
            stream.next_work = Work(_VOICE, PIECE_PATCHES)
            return
        if voice.kv_prefix is not None:
            self._slots.restore_prefix(stream.slot, voice.kv_prefix)
            stream.position = stream.prompt.prefix_positions
        if voice.prompt and voice.vae_state is not None:
            self._slots.continue_from(stream.slot, voice.prompt.latents[-1], voice.vae_state)
        self._plan(stream)

    def _plan(self, stream: VoxStream) -> None:
        unread = len(stream.prompt.tokens) - stream.position
        stream.next_work = Work(_PREFILL, min(unread, self._piece_positions)) if unread > 0 else stream.patch_work

    def _prefill(self, streams: Sequence[VoxStream]) -> None:
        """Short rows are padded. What padding writes to the cache is overwritten before anything attends to it."""
        pieces = [stream.prompt.tokens[stream.position :][: self._piece_positions] for stream in streams]
        width = _round_up(max(map(len, pieces)), _WIDTH_BUCKET)
        embeddings = self.networks.token_embeddings
        audio = embeddings.new_zeros(len(streams), width, embeddings.shape[1])
        is_audio = torch.zeros(len(streams), width, dtype=torch.bool)
        for row, stream in enumerate(streams):
            stream.prompt.write_audio(stream.position, audio[row], is_audio[row])
        tokens = self._to_device([piece + [0] * (width - len(piece)) for piece in pieces])
        last = self._to_device([len(piece) - 1 for piece in pieces])
        self._slots.prefill(tokens, audio, is_audio.to(audio.device), last, self._place(streams, width))
        for stream, piece in zip(streams, pieces, strict=True):
            if stream.voice.kv_prefix is None and 0 < stream.prompt.prefix_positions <= stream.position + len(piece):
                stream.voice.kv_prefix = self._slots.copy_prefix(stream.slot, stream.prompt.prefix_positions)
        for stream, piece in zip(streams, pieces, strict=True):
            stream.position += len(piece)
            self._plan(stream)

    def _speak(self, streams: Sequence[VoxStream], solver_steps: int) -> list[Patch]:
        # The language models hear a patch at the start of the next step, so that it leaves without waiting for them.
        if behind := [stream for stream in streams if stream.position < len(stream.prompt.tokens) + stream.patches]:
            self._slots.advance(self._place(behind, 1))
            for stream in behind:
                stream.position += 1
        made = self._slots.speak(
            self._to_device([stream.slot for stream in streams]),
            torch.cat([self._noise(stream) for stream in streams]).mT.to(self.networks.device),
            self._to_device([float(stream.guidance) for stream in streams]),
            self.networks.dit.schedule(solver_steps),
        )
        patches = []
        for stream, row in zip(streams, made.cpu().numpy(), strict=True):
            stream.noise = None
            stream.patches += 1
            stopped = bool(row[-1]) and stream.patches >= _MIN_PATCHES
            capped = not stopped and stream.patches >= stream.prompt.max_patches
            patches.append(Patch(row[:-1], last=stopped or capped, hit_length_limit=capped))
        return patches

    def _noise(self, stream: VoxStream) -> Tensor:
        """Drawn on the CPU and in the reference package's layout, so that a seed means the same on any device."""
        if stream.noise is None:
            shape = self.networks.architecture
            stream.noise = torch.randn(1, shape.feat_dim, shape.patch_size, generator=stream.generator)
        return stream.noise

    def _place(self, streams: Sequence[VoxStream], width: int) -> Place:
        return Place(
            self._to_device([stream.slot for stream in streams]),
            self._to_device([list(range(stream.position, stream.position + width)) for stream in streams]),
            _round_up(max(stream.position for stream in streams) + width, _WINDOW_BUCKET),
        )

    def _to_device(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values, device=self.networks.device)


def load_voxcpm2(config: Config) -> VoxCPM2Backend:
    device = choose_device(config.device)
    folder = find_checkpoint(config.checkpoint)
    if config.engine.threads:
        torch.set_num_threads(config.engine.threads)
    architecture, tokenizer = read_architecture(folder), TextTokenizer(folder)
    networks = Networks(folder, architecture, device, choose_dtype(config.voxcpm2.dtype, device, architecture.dtype))
    slots = config.engine.slots or (32 if device.type == "cuda" else 8)
    return VoxCPM2Backend(networks, tokenizer, config.voxcpm2, slots, config.checkpoint or "the published weights")


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
