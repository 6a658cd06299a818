"""The sections of the configuration that the engine and the models read.

Plain dataclasses, so that those run where only torch is installed. `config` checks them against each field's metadata.
"""

from dataclasses import dataclass, field
from typing import Literal

MIN_SOLVER_STEPS, MAX_SOLVER_STEPS = 2, 50

Preset = Literal["second_order", "few_steps", "quick_start", "int8"]
# VoxCPM2's fused kernels, which `backends.voxcpm2.fusions` describes.
FusionName = Literal[
    "add_norm",
    "rope_cache",
    "attention",
    "short_attention",
    "silu_product",
    "solver_step",
    "vae_depthwise",
    "vae_windows",
]


@dataclass(frozen=True)
class EngineConfig:
    queue_timeout_s: float = field(default=3.0, metadata={"gt": 0})
    read_timeout_s: float = field(default=30.0, metadata={"gt": 0})
    stuck_timeout_s: float = field(default=30.0, metadata={"gt": 0})
    max_lead_s: float = field(default=10.0, metadata={"ge": 1})
    max_load: float = field(default=0.8, metadata={"gt": 0, "le": 1})
    max_waiting: int = field(default=1024, metadata={"ge": 1})
    slots: int | None = field(default=None, metadata={"ge": 1})
    threads: int | None = field(default=None, metadata={"ge": 1})
    trim_silence: bool = True


@dataclass(frozen=True)
class VoxCPM2Config:
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    cfg_value: float = field(default=2.0, metadata={"ge": 0, "le": 10})
    inference_timesteps: int = field(default=10, metadata={"ge": MIN_SOLVER_STEPS, "le": MAX_SOLVER_STEPS})
    context_positions: int = field(default=1536, metadata={"ge": 128, "le": 8192})
    presets: list[Preset] = field(default_factory=list)
    memory_share: float = field(default=0.8, metadata={"gt": 0, "le": 1})
    cuda_graphs: bool = True
    compile: bool = False
    lora_path: str | None = field(default=None, metadata={"min_length": 1})
    lora_r: int | None = field(default=None, metadata={"ge": 1})
    lora_alpha: float | None = field(default=None, metadata={"gt": 0})
    unfused: list[FusionName] = field(default_factory=list)
