"""Joins a Ray cluster, and works out how many workers it holds."""

import atexit
import logging
import os
import socket
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from cutline.configs.run import RunSettings
from cutline.errors import CutlineError, UsageError
from cutline.models.devices import run_device

LOCAL = "local"

# On one machine, only rows and the members of zip and tar files pass through Ray's store.
_SMALL = {"object_store_memory": 768 << 20, "include_dashboard": False}
_joined: list[str] = []


def check_ray(run: RunSettings) -> None:
    """Refuse a `run.ray` that cannot work, without importing Ray."""
    if not run.ray:
        return
    if run.ray not in (LOCAL, "auto") and not run.ray.rpartition(":")[2].isdigit():
        raise UsageError(f"run.ray cannot be {run.ray!r}. Give local, auto or HOST:PORT.")
    if not find_spec("ray"):
        raise UsageError("run.ray needs Ray. Install Cutline's `ray` extra.")


def join(address: str) -> Any:
    """Connect this process to a cluster, starting it if it is `local`. Returns Ray's module."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == LOCAL:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system: loopback only.
    import ray

    if ray.is_initialized() and _joined in ([], [address]):  # The caller's own, or ours.
        return ray
    leave()
    quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    try:
        if address == LOCAL:
            # Even when it and statistics are off, the dashboard's process asks clouds' metadata
            # services where it runs. Ray does without that process if its port is taken.
            with socket.create_server(("127.0.0.1", 0)) as taken:
                host, port = taken.getsockname()
                ray.init(LOCAL, dashboard_host=host, dashboard_port=port, **_SMALL, **quiet)
        else:
            ray.init(address, **quiet)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise CutlineError(f"Ray ({address}) cannot be reached: {cause}") from None
    _joined.append(address)
    atexit.register(leave)
    return ray


def leave() -> None:
    """Disconnect from the cluster that `join` chose, and stop it if it is local."""
    if _joined:
        import ray

        _joined.clear()
        ray.shutdown()


def reservation(sizes: Iterable[tuple[float, float]], run: RunSettings) -> tuple[int, float, int]:
    """Return one worker's CPUs and GPUs, and how many fit on nodes of these cores and cards."""
    gpus = run.worker_gpus if run_device(run) == "cuda" else 0.0
    fit = [(cores, cards) for cores, cards in sizes if cores >= 1 and cards >= gpus]
    if not fit:
        lacking = "GPU" if gpus else "CPU"
        raise UsageError(
            f"The Ray cluster has no {lacking}. Add a node with one, or set run.device."
        )
    cpus = int(min(run.worker_cpus, max(cores for cores, _ in fit)))
    fit = [(cores // cpus, cards) for cores, cards in fit if cores >= cpus]
    if gpus:
        # Ray fills a card before it turns to the next, so the shares must be large enough for a
        # node's workers to fill them all. It counts in ten-thousandths.
        to_a_card = max(1, min(workers // cards for workers, cards in fit))
        gpus = max(gpus, 10_000 // to_a_card / 10_000)
    counts = (min(workers, cards * int(1 / gpus)) if gpus else workers for workers, cards in fit)
    return cpus, gpus, int(sum(counts))


def node_sizes(ray: Any) -> list[tuple[float, float]]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes]
