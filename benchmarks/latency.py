"""Times whole commands on one photo, with the models on disk, and a 24-megapixel JPEG's cost.

python benchmarks/latency.py PHOTOS
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import typer
from measuring import hardware, seconds
from PIL import Image
from throughput import measure

CUTLINE = Path(sys.executable).with_name("cutline")


def command(*arguments: object) -> float:
    line = [CUTLINE, *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def enlarged(photo: Path, seed: int) -> bytes:
    """A synthetic camera file. Its grain makes it as slow to decode as a real one."""
    pixels = np.asarray(Image.open(photo).convert("RGB").resize((6000, 4000)), np.int16)
    grain = np.random.default_rng(seed).integers(-6, 7, (4000, 6000, 1), np.int16)
    data = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(data, "JPEG", quality=92)
    return data.getvalue()


def main(photos: Path) -> None:
    files = sorted(photos.resolve().glob("*.jpg"))[:16]
    print(f"{hardware()}; medians of 3")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "photos")).mkdir()
        home, new = ("--workspace", Path(scratch, "home")), []
        for photo in files[:3]:
            shutil.copy(photo, folder)
            new.append(command("caption", folder, *home))
        print(f"caption, one new photo: {median(new):.1f} s")
        for name, arguments in {
            "caption, nothing new": ("caption", folder, *home),
            "describe": ("describe", files[0]),
            "sql": ("sql", "FROM captions", *home),
            "--help": ("--help",),
        }.items():
            print(f"{name}: {median(command(*arguments) for _ in range(3)):.1f} s", flush=True)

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
