"""Times `cutline.caption` on an unchanged archive of empty, synthetic files, beside a bare walk.

python benchmarks/rescan_scale.py --sizes 100000 --sizes 1000000
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import typer
from measuring import alone, hardware, seconds
from synthetic import record_run

import cutline
from cutline.archive.listing import list_sources
from cutline.archive.sources import resolve_sources
from cutline.captioners.plan import plan_captioning
from cutline.configs.settings import Settings
from cutline.hashing import digest
from cutline.storage.runs import Run
from cutline.storage.upkeep import maintain
from cutline.storage.vectors import VectorStore
from cutline.storage.workspace import Workspace


def make_archive(root: Path, size: int) -> None:
    """Write the files, 500 a folder, and a workspace in which all have been captioned."""
    for number in range(size):
        folder = f"{root}/photos/{number // 50_000}/roll-{number // 500:05}"
        if number % 500 == 0:
            Path(folder).mkdir(parents=True)
        os.close(os.open(f"{folder}/IMG_{number:07}.jpg", os.O_CREAT))
    home = Workspace(root / "home").create()
    plan, sources = plan_captioning(Settings(), home), resolve_sources([root / "photos"])
    files, names = list_sources(sources).files, [str(sources[0])]
    run = Run("archive", plan.settings.captioner, plan.recipe, digest(names), names, {}, {})
    record_run(home, run, [*files], [*files.values()], VectorStore.of(home, plan.encoder))
    maintain(home)


def walk(root: Path) -> None:
    for folder, _, names in os.walk(root):
        for name in names:
            os.stat(f"{folder}/{name}")  # noqa: PTH116


def rescan(root: Path, size: int) -> None:
    run = cutline.caption(root / "photos", workspace=root / "home")
    assert (run.images_reused, run.images_new) == (size, 0), run.summary()
    assert "torch" not in sys.modules


def timed(start: Path, root: Path, size: int) -> tuple[float, float, float]:
    """A rescan of one file pays for the imports and Prefect's server, and is the start-up."""
    start_up = seconds(lambda: rescan(start, 1))
    pairs = [
        (seconds(lambda: walk(root / "photos")), seconds(lambda: rescan(root, size)))
        for _ in range(3)
    ]
    return start_up, *map(median, zip(*pairs, strict=True))


def main(sizes: list[int] = (100_000, 1_000_000), scratch: Path | None = None) -> None:
    print(f"{hardware()}; medians of 3")
    print("| Files | Start-up, s | Walk, s | Rescan, s | Ratio | GB |")
    for size in sizes:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            start, root = Path(folder).resolve() / "start", Path(folder).resolve() / "archive"
            make_archive(start, 1)
            make_archive(root, size)
            (start_up, bare, whole), peak = alone(timed, start, root, size)
            print(
                f"| {size:,} | {start_up:.1f} | {bare:.2f} | {whole:.2f} | {whole / bare:.1f} "
                f"| {peak:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
