"""Chooses the device and the precision, and shares out a GPU's memory or a CPU's cores."""

import ctypes
import math
import os
import platform
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from cutline.configs.run import RunSettings
from cutline.errors import CutlineError, UsageError
from cutline.progress import notice

from .sharing import in_model_process

Item = TypeVar("Item")
R = TypeVar("R")

HALF = ("float16", "bfloat16")
_VARIABLE = "CUTLINE_DEVICE"
_CPU_BUILD = "This machine has a GPU driver, but this build of torch is for CPUs only."
_CURE = "Install a build for this GPU (pytorch.org/get-started), or set run.device=cpu."
# These are estimates. What a batch takes beyond them is put right by halving it.
_PROCESS_BYTES = 600 << 20
"""What CUDA itself takes on a card for each process."""
_PHOTO_BYTES = 32 << 20
"""What a photo takes on its way through the largest of the default models."""
_LEAST_WORKERS_BATCH = 64


def resolve_device(setting: str) -> str:
    """Turn `auto`, `cpu`, `mps`, `cuda` or `cuda:N` into a device that exists and works."""
    return _resolved(_wanted(setting))


def run_device(run: RunSettings) -> str:
    """Name the device of a run's workers. A cluster's GPUs need not be in this machine."""
    wanted = _wanted(run.device)
    if not run.ray:
        return _resolved(wanted)
    if wanted.startswith("cuda:"):
        raise UsageError("Ray gives each worker its GPU. Set run.device=cuda, without a number.")
    if wanted == "auto":
        return "cuda" if _resolved(wanted).startswith("cuda") else "cpu"
    return wanted if wanted == "cuda" else _resolved(wanted)


def use_device(device: str, share: float = 1.0) -> None:
    """For a worker of another process's run, whose recipe has settled what `auto` is.

    It keeps to its `share` of a card's memory, which Ray only counts.
    """
    os.environ[_VARIABLE] = device
    if resolve_device(device) == "cuda" and share < 1:
        import torch

        own = share - _PROCESS_BYTES / torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(max(own, share / 2))


def least_share(load: Callable[[], object]) -> float:
    """Load a worker's models, and return the share of the card that leaves room for a batch."""
    before = free_bytes(resolve_device("cuda"))
    load()
    worker = before - free_bytes("cuda") + _PROCESS_BYTES + _LEAST_WORKERS_BATCH * _PHOTO_BYTES
    return 1 / max(1, (before + _PROCESS_BYTES) // worker)


def free_bytes(device: str) -> int:
    """What this process may still take of a card's memory, counting what torch holds unused."""
    import torch

    card = torch.device(device).index or 0
    free, total = torch.cuda.mem_get_info(card)
    allowed = torch.cuda.get_per_process_memory_fraction(card) * total
    within_reach = min(free + torch.cuda.memory_reserved(card), allowed)
    return int(within_reach - torch.cuda.memory_allocated(card))


def batch_that_fits(device: str, most: int, item_bytes: int = _PHOTO_BYTES) -> int:
    """How many items the card has room for beside the models that are loaded."""
    if not device.startswith("cuda"):
        return most
    return max(1, min(most, in_model_process(partial(free_bytes, device)) // item_bytes))


def is_out_of_memory(error: BaseException) -> bool:
    """torch says so in other words, and with other types, for CUDA, MPS and the CPU."""
    signs = ("out of memory", "can't allocate memory", "alloc_failed")
    return isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)


def is_device_error(error: RuntimeError) -> bool:
    """After most of these, all later work on the card fails too, whatever its input."""
    return bool(re.match("(CUDA|HIP|cuDNN) error", str(error)))


@contextmanager
def if_memory_runs_out(doing: str, cure: str) -> Iterator[None]:
    """For work that no smaller batch of photos would make fit."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise CutlineError(
            f"The device ran out of memory {doing}.\nStop other programs that use it, {cure}."
        ) from None


def _wanted(setting: str) -> str:
    """The variable, if it is set, says what `auto` stands for."""
    wanted = os.environ.get(_VARIABLE) or setting if setting == "auto" else setting
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        source = "" if wanted == setting else f" in ${_VARIABLE}"
        raise UsageError(
            f"Unknown device {wanted!r}{source}. Choose from: auto, cpu, cuda, cuda:N, mps."
        )
    return wanted


@cache
def _resolved(wanted: str) -> str:
    # Without a driver there is no GPU, and planning a run need not import torch to learn so.
    if wanted == "cpu" or (wanted == "auto" and not _has_driver()):
        return "cpu"
    return in_model_process(partial(_choose, wanted))


def _choose(wanted: str) -> str:
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # It is read on import.
    import torch

    # cuDNN's attention builds a plan for each shape, and a decoder has a new one at every step.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if native := getattr(torch.backends, "python_native", None):
        native.triton.enabled = False  # Its kernels would need a C compiler as they run.
    faults = _faults()
    if wanted == "auto":
        if None in faults:
            return f"cuda:{card}" if (card := faults.index(None)) else "cuda"
        if faults:
            notice(f"The CPU is used. {faults[0]}")
        return "mps" if torch.backends.mps.is_available() else "cpu"
    card = int(wanted.partition(":")[2] or 0)
    if not (torch.backends.mps.is_available() if wanted == "mps" else card < len(faults)):
        raise UsageError(f"The device {wanted!r} is not available here. Set run.device=cpu.")
    if wanted != "mps" and (fault := faults[card]):
        raise UsageError(fault)
    return wanted


def gpu_faults() -> list[str]:
    """Why `auto` passes over this machine's cards."""
    return list(filter(None, _faults())) if _wanted("auto") == "auto" and _has_driver() else []


def _faults() -> list[str | None]:
    """For each card, why torch cannot use it and the cure, or None."""
    import torch

    faults = [_fault(card) for card in range(torch.cuda.device_count())]
    if not torch.backends.cuda.is_built() and _has_driver() and platform.system() != "Darwin":
        faults = [_CPU_BUILD]
    return [fault and f"{fault} {_CURE}" for fault in faults]


def _has_driver() -> bool:
    system: str = sys.platform
    if system == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if system == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's, which torch also calls `cuda`.
    return True


def _fault(card: int) -> str | None:
    """torch counts every card, even one that its own code or the driver is too new or old for."""
    import torch

    if not torch.cuda.is_available():
        return "This build of torch does not work with the GPU's driver."
    if _has_kernels(torch.cuda.get_device_capability(card), torch.cuda.get_arch_list()):
        return None
    return f"This build of torch does not work with the {torch.cuda.get_device_name(card)}."


def _has_kernels(capability: tuple[int, int], built_for: Iterable[str]) -> bool:
    """Machine code runs on later cards of its generation, and PTX on every later one."""
    for target in built_for:
        if not (found := re.match(r"(sm|compute)_(\d+)(\d)", target)):
            return True  # AMD's are named otherwise.
        least = int(found[2]), int(found[3])
        if least <= capability and (found[1] == "compute" or least[0] == capability[0]):
            return True
    return False


def resolve_precision(setting: str, device: str) -> str:
    """`auto` is half precision on CUDA, and full precision on a CPU or Apple's GPU."""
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
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Give torch this many threads, here and in each thread that is started meanwhile."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def across_cores(
    work: Callable[[Sequence[Item]], R],
    items: Sequence[Item],
    most: int,
    exact: bool = False,
    spread: bool = True,
) -> list[R]:
    """Call `work` on even parts of at most `most` items, and return the results in order.

    Giving each core items of its own is quicker than sharing every matrix product.
    Unless `spread`, as for a GPU, the parts take turns.
    Threads that share a sum round it differently. So if `exact`, no part gets a spare core.
    """
    import torch

    cores = torch.get_num_threads()
    lanes = min(cores, len(items)) if spread else 1
    count = min(len(items), lanes * math.ceil(len(items) / (lanes * most)))
    edges = (len(items) * part // count for part in range(count + 1))
    parts = [items[start:stop] for start, stop in pairwise(edges)]
    with threads(1 if exact else cores // lanes):
        if lanes == 1:
            return [work(part) for part in parts]
        # A new thread takes its share of cores from the setting when it first asks for it.
        with ThreadPoolExecutor(lanes, initializer=torch.get_num_threads) as pool:
            return list(pool.map(work, parts))
