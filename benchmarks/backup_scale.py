"""Measures the CPU time of backups and of a restore, on made-up archives of several sizes.

python benchmarks/backup_scale.py 3000 30000

The shards are as a real run leaves them: vectors are 768 wide, and captions have their evidence.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer
from measuring import hardware
from review_scale import fill

import cutline
from cutline.storage.database import refresh
from cutline.storage.upkeep import result_stores
from cutline.storage.workspace import Workspace


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(folder: Path, photos: int) -> str:
    fill(home := Workspace(folder / "home").create(), photos)
    refresh(home)
    backup = partial(cutline.backup, vault := folder / "vault", workspace=home.root)
    times = [cpu_seconds(backup), cpu_seconds(backup)]
    for store in result_stores(home):
        store.compact(2)
    refresh(home)
    times.append(cpu_seconds(backup))
    times.append(cpu_seconds(partial(cutline.restore, vault, dry_run=True)))
    times.append(cpu_seconds(partial(cutline.restore, vault, workspace=folder / "back")))
    return " | ".join([f"{photos:,}", f"{backup().size / 1e6:.1f}", *(f"{t:.2f}" for t in times)])


def main(sizes: list[int]) -> None:
    print(hardware())
    print("photos | MB | first backup | unchanged | after a merge | check | restore (CPU seconds)")
    for number, photos in enumerate([10, *sizes]):
        with tempfile.TemporaryDirectory() as folder:
            row = measure(Path(folder), photos)
        if number:  # The first pays for the imports.
            print(row)


if __name__ == "__main__":
    typer.run(main)
