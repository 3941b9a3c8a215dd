"""CPU time of `cutline.forget` on synthetic archives, and of a scan before and after it.

python benchmarks/forget_scale.py --sizes 3000 --sizes 30000
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import typer
from measuring import hardware
from synthetic import record_run

import cutline
from cutline.archive.changes import Scope, find_changes
from cutline.archive.items import place_items
from cutline.archive.listing import Listing
from cutline.storage.database import query
from cutline.storage.runs import Run
from cutline.storage.vectors import VectorStore
from cutline.storage.workspace import Workspace


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(home: Workspace, size: int) -> dict[str, float]:
    """The archive has ten boxes. One photo is forgotten, and then a box."""
    paths = [f"/archive/box-{n % 10}/photo-{n}.jpg" for n in range(size)]
    run = Run("archive", "echo", "recipe", "scope", ["/archive"], {}, {"ingredients": {}})
    record_run(home, run, paths, vectors=VectorStore(home.vectors / "recipe"))
    place_items(home)
    listing = Listing(files=dict.fromkeys(paths, "1:1/1"))

    def scan() -> float:
        query(home, "SELECT 1")  # The database is brought up to date first.
        done = lambda hashes: np.zeros((2, len(hashes)), bool)  # noqa: E731
        work = partial(find_changes, home, Scope("scope", archive=True), listing, done)
        assert not len(work().pending)
        return min(cpu_seconds(work) for _ in range(3))

    forget = partial(cutline.forget, workspace=home.root)
    return {
        "scan": scan(),
        "forget one": cpu_seconds(partial(forget, paths[1])),
        "scan then": scan(),
        "forget a tenth": cpu_seconds(partial(forget, "/archive/box-0")),
        "scan after that": scan(),
    }


def main(sizes: list[int] = [3000, 30_000]) -> None:  # noqa: B006
    print(hardware())
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            times = measure(Workspace(Path(folder).resolve()).create(), size)
        print(f"{size:,} photos:", ", ".join(f"{name} {one:.2f} s" for name, one in times.items()))


if __name__ == "__main__":
    typer.run(main)
