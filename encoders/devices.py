"""Chooses the device and the precision that models run in."""

import re
import shutil
from functools import cache

from ..configs.run import RunSettings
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


def run_device(run: RunSettings) -> str:
    """Name the device of a run's workers. A cluster's GPUs need not be in this machine."""
    if run.ray and run.device.startswith("cuda:"):
        raise UsageError("Ray gives each worker its GPU. Set run.device=cuda, without a number.")
    return "cuda" if run.ray and run.device == "cuda" else resolve_device(run.device)


def resolve_precision(setting: str, device: str) -> str:
    """`auto` is half precision on a GPU and full precision on a CPU."""
    if setting != "auto":
        return setting
    return "float16" if device.startswith("cuda") else "float32"


def float_type(precision: str) -> str:
    """Name the type that models compute in. Under `int8` only the image tower is quantised."""
    return "float32" if precision == "int8" else precision


def has_fast_bfloat16(device: str) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Emulating it is slower than float32."""
    import torch

    if device.startswith("cuda"):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
