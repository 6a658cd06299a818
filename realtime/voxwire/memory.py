"""The most memory that this process has held."""

import sys
from pathlib import Path


def peak_memory_mb() -> dict[str, int | None]:
    """`vram` is what torch has reserved, and None without a CUDA GPU in use."""
    torch = sys.modules.get("torch")
    uses_cuda = torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized()
    vram_bytes = (
        sum(map(torch.cuda.max_memory_reserved, range(torch.cuda.device_count()))) if torch and uses_cuda else 0
    )
    return {"ram": round(_peak_resident_bytes() / 1e6), "vram": round(vram_bytes / 1e6) or None}


def _peak_resident_bytes() -> int:
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "linux":  # getrusage would count the parent's peak too.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
