"""Chooses the device and the precision that models run in."""

import re
import shutil
from functools import cache

from ..errors import UsageError


@cache
def resolve_device(setting: str) -> str:
    """Turn `auto`, `cpu`, `mps`, `cuda` or `cuda:N` into a device that exists."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", setting):
        raise UsageError(f"Unknown device {setting!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    # Without a driver there is no GPU, and planning a run need not import torch to learn so.
    if setting == "cpu" or (setting == "auto" and not shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    if setting == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if setting == "mps":
        available = torch.backends.mps.is_available()
    else:
        available = int(setting.partition(":")[2] or 0) < torch.cuda.device_count()
    if not available:
        raise UsageError(f"The device {setting!r} is not available here. Use `auto` or `cpu`.")
    return setting


def resolve_precision(setting: str, device: str) -> str:
    """`auto` is half precision on a GPU and full precision on a CPU."""
    if setting != "auto":
        return setting
    return "float16" if device.startswith("cuda") else "float32"


def has_fast_bfloat16(device: str) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Emulating it is slower than float32."""
    import torch

    if device.startswith("cuda"):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
