"""Run by `test_graphs`, in a process of its own."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tests.backends.driving import patches_of
from voxwire.audio.pcm import agreement_db
from voxwire.backends.voxcpm2 import fused_attention, kernels
from voxwire.backends.voxcpm2.fast_paths import FastPaths
from voxwire.backends.voxcpm2.loading import load_voxcpm2
from voxwire.settings import EngineConfig, VoxCPM2Config


def agrees(checkpoint):
    """In Triton's interpreter: at the published head shapes, and then inside the model."""
    torch.manual_seed(0)
    slots, start = torch.tensor([3, 0, 2]), torch.tensor([0, 63, 130])
    for time in (1, 2, 11):
        keys, values = torch.randn(2, 4, 2, 192, 128)
        q = torch.randn(3, time, 20, 128)[:, :, :16]
        place = kernels.Place(slots, start[:, None] + torch.arange(time), 192)
        expected = kernels.attend_cached(q, keys, values, place)
        # Whatever it should not read would spoil the result.
        keys[1] = values[1] = torch.nan
        for slot, used in zip(slots, start + time, strict=True):
            keys[slot, :, used:] = values[slot, :, used:] = torch.nan
        assert agreement_db(expected.numpy(), fused_attention.attend_cached(q, keys, values, place).numpy()) > 100

    backend, fast_paths = load_voxcpm2(checkpoint, "cpu", EngineConfig(slots=1), VoxCPM2Config()), FastPaths()
    plain = patches_of(backend, "Sure")
    fast_paths.fuse_attention(backend.networks)
    assert backend.networks.kernels.attend_cached is fused_attention.attend_cached, fast_paths.warnings
    for expected, actual in zip(plain, patches_of(backend, "Sure"), strict=True):
        assert agreement_db(expected.samples, actual.samples) > 100


def compiles(_):
    """For an H100, which needs none to be present."""
    for queries in (16, 64):
        constants = {"kv_heads": 2, "group": 8, "dim": 128, "queries_per_block": queries, "keys_per_block": 64}
        types = [*["*bf16"] * 3, "*i64", "*i64", "*bf16", *["i32"] * 5, "fp32", *["constexpr"] * len(constants)]
        signature = dict(zip(fused_attention.kernel.arg_names, types, strict=True))
        compiled = triton.compile(ASTSource(fused_attention.kernel, signature, constants), GPUTarget("cuda", 90, 32))
        assert "mma" in compiled.asm["ptx"]
        assert compiled.metadata.shared < 99 * 1024  # what the smallest Ampere has


if __name__ == "__main__":
    {"agrees": agrees, "compiles": compiles}[sys.argv[1]](sys.argv[2])
