"""Times whole commands on one photo, with the models on disk, and a 24-megapixel JPEG's cost.

python benchmarks/latency.py PHOTOS --beside COMMIT

The starter captions. With `--beside`, each command alternates with that commit's.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import typer
from measuring import hardware, seconds, unpack
from PIL import Image
from throughput import measure

CUTLINE = (sys.executable, "-P", "-c", "from cutline.cli.app import main; main()")
STARTER = ("--model", "starter")


def commands(scratch: Path, files: list[Path], commit: str | None) -> Iterator[dict[str, float]]:
    """Yield rounds of timings for the installed code, or for a commit's."""
    (folder := scratch / "photos").mkdir(parents=True)
    environment = os.environ | {"PREFECT_HOME": str(scratch / "prefect")}
    if commit:
        unpack(commit, scratch)
        environment["PYTHONPATH"] = str(scratch)

    def command(*arguments: object) -> float:
        line = [*CUTLINE, *map(str, arguments)]
        return seconds(
            lambda: subprocess.run(line, check=True, capture_output=True, env=environment)
        )

    home = ("--workspace", scratch / "home")
    for photo in files:
        shutil.copy(photo, folder)
        yield {
            "caption, one new photo": command("caption", folder, *STARTER, *home),
            "caption, nothing new": command("caption", folder, *STARTER, *home),
            "describe": command("describe", photo, *STARTER, *home),
            "sql": command("sql", "FROM captions", *home),
            "--help": command("--help"),
        }


def enlarged(photo: Path, seed: int) -> bytes:
    """A synthetic camera file. Its grain makes it as slow to decode as a real one."""
    pixels = np.asarray(Image.open(photo).convert("RGB").resize((6000, 4000)), np.int16)
    grain = np.random.default_rng(seed).integers(-6, 7, (4000, 6000, 1), np.int16)
    data = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(data, "JPEG", quality=92)
    return data.getvalue()


def main(photos: Path, beside: str | None = None, rounds: int = 3, large_too: bool = True) -> None:
    files = sorted(photos.resolve().glob("*.jpg"))[:16]
    print(f"{hardware()}; medians of {rounds}, after one round that fills the caches")
    with tempfile.TemporaryDirectory() as scratch:
        commits = [None, beside] if beside else [None]
        each = (commands(Path(scratch, str(c)), files[: rounds + 1], c) for c in commits)
        _, *timed = zip(*each, strict=True)
        for name in timed[0][0]:
            own, *other = (median(t[name] for t in column) for column in zip(*timed, strict=True))
            ratio = "".join(f" ({own / took:.2f} of {beside}'s {took:.1f} s)" for took in other)
            print(f"{name}: {own:.1f} s{ratio}", flush=True)
        if not large_too:
            return

        large = [Path(scratch, photo.name) for photo in files]
        for seed, (photo, copy) in enumerate(zip(files, large, strict=True)):
            copy.write_bytes(enlarged(photo, seed))
        rates = [
            [measure("meacap-plus", one, "auto", 1)[0] for one in (files, large)] for _ in range(3)
        ]
        megabytes = median(copy.stat().st_size for copy in large) / 1e6
        cost = median(small / big for small, big in rates)
        print(f"24 megapixels ({megabytes:.1f} MB) cost {cost:.2f} times a small photo")


if __name__ == "__main__":
    typer.run(main)
