"""What the speed and size benchmarks share: clocks, peak memory and the hardware's name."""

import io
import multiprocessing
import os
import platform
import re
import subprocess
import tarfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def hardware() -> str:
    cpu = Path("/proc/cpuinfo")
    text = cpu.read_text() if cpu.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    units = [flag for flag in ("avx2", "avx512_vnni", "avx512_bf16") if flag in text]
    return f"{os.cpu_count()} cores, {name[1] if name else platform.machine()} ({', '.join(units)})"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def alone(function: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """Call a function in a fresh process. Return its result, and that process's peak in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    return function(*arguments), peak()


def peak() -> float:
    """In GB, on Linux. The resident size counts mapped files, and starts anew with the process."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def unpack(commit: str, folder: Path) -> None:
    """Put a commit's code into `folder`, which then belongs on PYTHONPATH."""
    export = ["git", "archive", "--prefix=cutline/", commit]
    code = subprocess.check_output(export, cwd=Path(__file__).parents[1])
    with tarfile.open(fileobj=io.BytesIO(code)) as packed:
        packed.extractall(folder, filter="data")
