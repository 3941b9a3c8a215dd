"""Times each command of docs/guides/collection.md, start-up included, on archives of some sizes.

python benchmarks/commands_scale.py 3000 30000

The photos are tiny drawings, 500 to a folder, and the models are the tests' miniatures. So the
times are Cutline's own, and leave out what real models and large files cost. The catalogue has a
row for every photo, and describes a third of them. Half of the photos are approved.
"""

import csv
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import typer
from measuring import alone, hardware

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))

_FOLDER = 500
_SETTINGS = "--config settings.yaml"
_SET_UP = [
    f"memory build scenes scenes.txt {_SETTINGS}",
    "vocabulary build words words.txt",
    f"archive add town town --keywords words {_SETTINGS}",
]
_BEFORE_THE_MOVE = [
    f"trial town --sample 20 --sheet trial.csv {_SETTINGS}",
    "catalogue import catalogue.csv --under town",
    "archive run town",
    "decide town/half-0 --approve",
    "replace dog hound",
    "replace --undo",
    "status",
    "catalogue fill catalogue.csv --output filled.csv --into description --status approved",
    "export xmp --status approved",
    "export embedded --status approved --output described",
    "backup vault",
    "backup vault",
]
_AFTER_THE_MOVE = [
    "restore vault",
    "archive move town town moved",
    "archive run town",
    "forget moved/half-0/roll-0/photo-000.jpg --yes",
    "forget moved/half-0/roll-2 --yes",
    "backup vault",
]


def fill(root: Path, photos: int) -> None:
    """Call it in another process: a command's peak memory starts from its parent's."""
    import miniatures
    from scenes import SENTENCES

    encoders = {"name": miniatures.tiny_siglip, "sentences": miniatures.tiny_sbert}
    encoder = {key: str(make(root / key)) for key, make in encoders.items()}
    settings = {"captioner": "consensus", "memory": "scenes", "encoder": encoder}
    (root / "settings.yaml").write_text(json.dumps(settings))
    (root / "scenes.txt").write_text("\n".join(SENTENCES))
    (root / "words.txt").write_text("\n".join(sorted({*" ".join(SENTENCES).lower().split()})))
    for roll, first in enumerate(range(0, photos, _FOLDER)):
        folder = root / f"town/half-{roll % 2}/roll-{roll}"
        miniatures.write_photos(folder, min(_FOLDER, photos - first), first)
    with (root / "catalogue.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["filename", "title", "description"])
        for number in range(photos):
            note = f"From the files of mine {number}." * (number % 3 == 0)
            table.writerow([f"photo-{number:03}.jpg", f"Photograph {number}", note])


def timed(line: str, root: Path, workspace: str) -> str:
    """Return the seconds that a command took, and the memory of its largest process."""
    command = [sys.executable, "-m", "cutline.cli", *shlex.split(line), "--workspace", workspace]
    began = time.perf_counter()
    with (log := root / "log.txt").open("w") as output:
        process = subprocess.Popen(command, cwd=root, stdout=output, stderr=output)
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, f"{line}\n{log.read_text()[-2000:]}"
    return f"{time.perf_counter() - began:.1f} s, {used.ru_maxrss * 1024 / 1e9:.1f} GB"


def measure(photos: int) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        alone(fill, root := Path(folder), photos)
        for line in _SET_UP:
            timed(line, root, "old")
        yield from ((line, timed(line, root, "old")) for line in _BEFORE_THE_MOVE)
        (root / "town").rename(root / "moved")
        yield from ((line, timed(line, root, "new")) for line in _AFTER_THE_MOVE)


def main(sizes: list[int]) -> None:
    print(hardware())
    for photos in sizes:
        for line, cost in measure(photos):
            print(f"{photos:,} | {line} | {cost}", flush=True)


if __name__ == "__main__":
    typer.run(main)
