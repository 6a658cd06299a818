"""Describes the benchmark's machine, and measures its best matmul rate and memory bandwidth."""

import contextlib
import os
import platform
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from voxwire import __version__
from voxwire.backends.voxcpm2.linear import linear

_PACKAGES = "torch", "numpy", "triton", "onnxruntime", "piper-tts", "voxcpm"
_ROUNDS, _MEASURE_S = 3, 0.15
_STREAMED_BYTES = 1 << 29  # more than any cache


def hardware() -> dict[str, Any]:
    cpu = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), cpu)
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    ram_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 0
    facts = {"cpu": cpu, "vectors": torch.backends.cpu.get_cpu_capability(), "cores": os.cpu_count()}
    return facts | {"ram_gb": round(ram_bytes / 1e9, 1) or None, "gpus": gpus, "system": platform.system()}


def versions() -> dict[str, str]:
    found = {"voxwire": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def peak_rates(device: torch.device) -> dict[str, float]:
    """The best rate of a large matrix product in each precision, and of reading memory.

    They take turns, because a virtual machine can run at half its speed for a second.
    """
    rounds = [_rates(device) for _ in range(_ROUNDS)]
    return {name: max(rates[name] for rates in rounds) for name in rounds[0]}


def _rates(device: torch.device) -> dict[str, float]:
    size, rates = 8192 if device.type == "cuda" else 1024, {}
    for dtype in ("float32", "bfloat16"):
        matrix = torch.randn(size, size, device=device).to(getattr(torch, dtype))
        products = [partial(torch.matmul, matrix, matrix), partial(linear(matrix), matrix)]
        rates[f"{dtype}_gflops"] = 2 * size**3 / min(_best_s(product, device) for product in products) / 1e9
    streamed = torch.ones(_STREAMED_BYTES // 4, device=device)
    return rates | {"memory_gb_per_s": _STREAMED_BYTES / _best_s(streamed.sum, device) / 1e9}


def _best_s(run: Callable[[], object], device: torch.device) -> float:
    times_s: list[float] = []
    while not times_s or sum(times_s) < _MEASURE_S:  # Without bfloat16, a CPU takes seconds over one product.
        started_s = time.perf_counter()
        run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times_s.append(time.perf_counter() - started_s)
    return min(times_s)
