"""Runs a flow's tasks on a Ray cluster, through prefect-ray."""

import atexit
import logging
import os
import socket
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from cutline.configs.run import RunSettings
from cutline.errors import CutlineError, UsageError
from cutline.models.devices import on_device, run_device
from cutline.tasks.runtime import Opaque, tracked

from .server import is_private

R = TypeVar("R")

LOCAL = "local"

_RESTARTS = 3
# Arguments and results are small: photos, vectors and captions go through the workspace.
_SMALL = {"object_store_memory": 256 << 20, "include_dashboard": False}
_joined: list[str] = []


def check_ray(run: RunSettings) -> None:
    """Refuse a `run.ray` that cannot work, without importing Ray."""
    if not run.ray:
        return
    if run.ray not in (LOCAL, "auto") and not run.ray.rpartition(":")[2].isdigit():
        raise UsageError(f"run.ray cannot be {run.ray!r}. Give local, auto or HOST:PORT.")
    if not find_spec("prefect_ray"):
        raise UsageError("run.ray needs Ray. Install Cutline's `ray` extra.")


def spread(calls: Iterable["partial[R]"], run: RunSettings) -> Iterator[R]:
    """Yield the results of task calls as they finish. Ray repeats one whose worker dies."""
    check_ray(run)
    assert run.ray
    ray = join(run.ray)
    from prefect_ray import RayTaskRunner
    from prefect_ray.context import remote_options

    cpus, gpus, workers = reservation(_node_sizes(ray), run)
    waiting: dict[Any, Any] = {}

    def finished() -> R:
        done = ray.wait(list(waiting))[0][0]
        try:
            result: R = waiting.pop(done).result().value
        except ray.exceptions.RayError as error:
            raise CutlineError(
                f"Ray could not finish a shard ({str(error).strip().splitlines()[-1][:200]}).\n"
                "Check the workers' memory and packages, then run again: finished shards are kept."
            ) from None
        return result

    # Without max_calls, Ray would start a new process, and load the models, for every GPU task.
    options = remote_options(num_cpus=cpus, num_gpus=gpus, max_calls=0, max_retries=_RESTARTS)
    with RayTaskRunner() as runner, options:
        try:
            for call in calls:
                work = Opaque(partial(on_device, run_device(run), call))
                future = runner.submit(tracked(call.func.__name__), {"work": work})
                waiting[future.wrapped_future] = future
                if len(waiting) > 2 * workers:
                    yield finished()
            while waiting:
                yield finished()
        finally:
            for unfinished in waiting:
                ray.cancel(unfinished, force=True)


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


def _node_sizes(ray: Any) -> list[tuple[float, float]]:
    private = is_private()
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if private and {n["NodeManagerAddress"] for n in nodes} - {ray.util.get_node_ip_address()}:
        raise UsageError(
            "Workers on other machines cannot reach this command's own Prefect server. "
            "Set PREFECT_API_URL to one that they can."
        )
    return [(n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0)) for n in nodes]
