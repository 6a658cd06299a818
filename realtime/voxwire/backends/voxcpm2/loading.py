"""Puts the runtime together for its device."""

from collections.abc import Callable
from dataclasses import replace
from typing import get_args

import torch

from voxwire.backends.voxcpm2 import cuda
from voxwire.backends.voxcpm2.architecture import read_architecture
from voxwire.backends.voxcpm2.backend import DeviceState, VoxCPM2Backend
from voxwire.backends.voxcpm2.checkpoint import find_checkpoint, model_weights, origin_of, vae_weights
from voxwire.backends.voxcpm2.devices import choose_device, choose_dtype
from voxwire.backends.voxcpm2.fast_paths import FastPaths
from voxwire.backends.voxcpm2.linear import has_fbgemm
from voxwire.backends.voxcpm2.link import CudaLink, Link
from voxwire.backends.voxcpm2.lora import Lora
from voxwire.backends.voxcpm2.networks import Networks
from voxwire.backends.voxcpm2.passes import WINDOW_BUCKET, EagerPasses, Passes
from voxwire.backends.voxcpm2.slots import MAX_PIECE_PATCHES, MAX_PIECE_POSITIONS, Slots
from voxwire.backends.voxcpm2.tokenizer import TextTokenizer
from voxwire.base.errors import SetupError
from voxwire.base.model_settings import EngineConfig, FusionName, VoxCPM2Config

_CPU_SLOTS = 8
# Positions of a prompt, and patches of a recording, that take about as long as a step of speech.
_CPU_PIECES, _CUDA_PIECES = (32, 6), (MAX_PIECE_POSITIONS, MAX_PIECE_PATCHES)


def load_voxcpm2(
    checkpoint: str | None, device_name: str, engine: EngineConfig, config: VoxCPM2Config
) -> VoxCPM2Backend:
    device = choose_device(device_name)
    if "int8" in config.presets and not (device.type == "cpu" and has_fbgemm()):
        raise SetupError(
            f"the preset int8 needs an x86 CPU, and the device is {device}: take it out of voxcpm2.presets"
        )
    if not config.lora_path and (config.lora_r or config.lora_alpha):
        raise SetupError("a LoRA's rank or alpha is set, and no LoRA: give --lora-path")
    lora = Lora(config.lora_path, config.lora_r, config.lora_alpha) if config.lora_path else None
    folder = find_checkpoint(checkpoint)
    origin = origin_of(folder)
    if engine.threads:
        torch.set_num_threads(engine.threads)
    architecture, tokenizer = read_architecture(folder), TextTokenizer(folder)
    weights = model_weights(folder, device, choose_dtype(config.dtype, device, architecture.dtype))
    weights.lora = lora
    networks = Networks(architecture, weights, vae_weights(folder, device), config.presets)
    backend = assemble(networks, tokenizer.encode, config, engine.slots, checkpoint or "the published weights")
    backend.capabilities = replace(backend.capabilities, origin=origin)
    if lora:
        backend.capabilities = lora.described(backend.capabilities)
    return backend


@torch.inference_mode()
def assemble(
    networks: Networks, tokenize: Callable[[str], list[int]], config: VoxCPM2Config, count: int | None, name: str
) -> VoxCPM2Backend:
    device, fast_paths = networks.device, FastPaths()
    is_cuda = device.type == "cuda"
    piece_positions, piece_patches = _CUDA_PIECES if is_cuda else _CPU_PIECES
    positions = slot_positions(config, piece_positions)
    networks.kernels.reset()
    if is_cuda:
        torch.cuda.set_device(device.index or 0)
        # The VAE's products then round as the reference package's convolutions do.
        torch.backends.cuda.matmul.allow_tf32 = networks.dtype != torch.float32
        # cuDNN's attention builds a plan for each new shape, while every listener waits.
        torch.backends.cuda.enable_cudnn_sdp(False)
        fast_paths.fuse(networks, [name for name in get_args(FusionName) if name not in config.unfused])
        slot_bytes = sum(view.nbytes for view in Slots(networks, 0, positions).views(0))
        count = cuda.count_slots(cuda.free_bytes(device), slot_bytes, config.memory_share, count)
    if config.compile:
        fast_paths.compile(networks)
    slots = Slots(networks, count or _CPU_SLOTS, positions)
    link = CudaLink(slots.made) if is_cuda else Link(device)
    passes: Passes = EagerPasses(slots, link)
    if is_cuda and config.cuda_graphs:
        passes = fast_paths.record(slots, link, piece_positions, cuda.GraphCapture(device))
        torch.cuda.empty_cache()  # The checks ran each pass eagerly too.
    facts = [f"{name} on {device}", str(networks.dtype).removeprefix("torch."), *fast_paths.summary(), *config.presets]
    runtime = DeviceState(slots, passes, link, piece_positions, piece_patches)
    return VoxCPM2Backend(runtime, tokenize, config, ", ".join(facts), fast_paths)


def slot_positions(config: VoxCPM2Config, piece_positions: int) -> int:
    """The context, and room for the padding of a prompt's last piece."""
    return -(-(config.context_positions + piece_positions) // WINDOW_BUCKET) * WINDOW_BUCKET
