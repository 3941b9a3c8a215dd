"""Small real photos, and the rows that a run would store for them, without running one."""

import csv
import hashlib
import io
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cutline.archive.changes import Scope, changes_table
from cutline.archive.sketches import sketch
from cutline.archive.thumbnails import further_pages
from cutline.formats.locations import label, read_bytes
from cutline.formats.metadata.embedded import picture_hash, read_embedded
from cutline.formats.metadata.xmp import Packet
from cutline.review.catalogues.joining import join_waiting
from cutline.review.sidecars import read_sidecars
from cutline.storage.database import query
from cutline.storage.runs import Run
from cutline.storage.schema.captions import RESULTS
from cutline.storage.schema.described import FACTS, KEYWORD_LISTS, NEAR_COPIES, TEXTS
from cutline.storage.schema.people import EMBEDDED
from cutline.storage.schema.stages import RUN_STAGES
from cutline.storage.workspace import Workspace

PHOTOS = (".jpg", ".png", ".tif")


def exiftool(*arguments):
    command = ["exiftool", "-overwrite_original", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def tags(*files):
    """Each file's tags as exiftool reads them, by group and name."""
    return json.loads(exiftool("-json", "-G1", "-a", "-validate", "-all", *files))


def edit_sheet(path, changes):
    """Change a CSV file's cells, by the photo's file name, and save it as a spreadsheet would."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rows = [row | changes.get(next(iter(row.values())).split("/")[-1], {}) for row in rows]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: 0 for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def facts_of(data):
    small = sketch(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    pages, further = further_pages(data)
    thumbnails = [small.info["thumbnail"], *further]
    return {"sketch": small.tobytes(), "pages": pages, "thumbnails": thumbnails}


@dataclass
class Collection:
    home: Workspace
    folder: Path

    def __truediv__(self, name):
        return self.folder / name

    def draw(self, name, seed=None, **options):
        (path := self / name).parent.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(list(os.fsencode(seed or name)))
        picture = Image.fromarray(random.integers(0, 255, (6, 8, 3), np.uint8))
        picture.resize((64, 48)).save(path, **options)
        return path

    def run(
        self,
        captions,
        captioner="retrieval",
        keywords=None,
        embedded=True,
        rated=True,
        texts=None,
        certainty=1.0,
        **provenance,
    ):
        """Store a run that gave these captions, and found the earlier photos that are gone.

        Photos that do not exist yet are drawn. Confidence rises in the order given. A keyword is
        written with its broader terms, as "animals/dogs".
        """
        run = Run("archive", captioner, os.urandom(8).hex(), "scope", [], {}, {})
        run.provenance.update({"ingredients": {}} | provenance)
        gone = [p for p in self.photos() if "!" not in p and not Path(p).exists()]
        seen, results, inside, terms = [(p, "deleted", "", None, None) for p in gone], [], [], []
        sketches = []
        for place, (name, caption) in enumerate(captions.items(), 1):
            if "!" not in name and not (self / name).exists():
                self.draw(name)
            data = read_bytes(
                path := f"{self.folder}/{name}" if "!" in name else label(self / name)
            )
            row = {"sha256": hashlib.sha256(data).hexdigest(), "run_id": run.run_id}
            status = (self / name.partition("!")[0]).stat()
            stamp = f"{status.st_size}:{status.st_mtime_ns}/{status.st_ctime_ns}"
            seen.append((path, "image", stamp, row["sha256"], None))
            sketches += [row | {"recipe": "facts"} | facts_of(data)] if embedded else []
            others = [{"text": f"another view of {name}", "score": 0.1}]
            result = {
                "caption": caption,
                "confidence": place / 100 if rated else None,
                "alternatives": others,
            }
            results += [row | result | {"recipe": run.recipe}] if caption else []
            found = {"picture": picture_hash(data), **vars(read_embedded(data))}
            inside += [row | found | {"recipe": "embedded"}] if embedded else []
            lineages = [term.split("/") for term in (keywords or {}).get(name, ())]
            given = [{"term": last, "score": 1.0, "broader": rest} for *rest, last in lineages]
            terms.append(row | {"recipe": f"{run.recipe}k", "terms": given})
        Scope("scope", archive=True).record(self.home, run.run_id, changes_table(seen))
        RESULTS.append(self.home, results, run.recipe)
        EMBEDDED.append(self.home, inside, "embedded")
        FACTS.append(self.home, sketches, "facts")
        if keywords is not None:
            stage = {"run_id": run.run_id, "stage": "keywords:own", "recipe": f"{run.recipe}k"}
            RUN_STAGES.append(self.home, [stage])
            KEYWORD_LISTS.append(self.home, terms, stage["recipe"])
        if texts:
            stage = {"run_id": run.run_id, "stage": "text", "recipe": f"{run.recipe}t"}
            RUN_STAGES.append(self.home, [stage])
            sure = stage | {"certainty": certainty}
            read = [sure | {"sha256": self.sha256(n), "text": t} for n, t in texts.items()]
            TEXTS.append(self.home, read, stage["recipe"])
        run.ended("completed").save(self.home)
        read_sidecars(self.home)
        join_waiting(self.home, "scope")
        return run.run_id

    def rerun(self, caption="a wolf", **options):
        """Store a run that gave every photo now in the folder this caption."""
        files = (path for path in sorted(self.folder.rglob("*")) if path.suffix in PHOTOS)
        names = (str(path.relative_to(self.folder)) for path in files)
        return self.run(dict.fromkeys(names, caption), **options)

    def resave(self, name):
        """Change one pixel, and save the file again."""
        picture = Image.open(self / name).convert("RGB")
        picture.putpixel((1, 1), tuple(255 - value for value in picture.getpixel((1, 1))))
        picture.save(self / name, quality=95)

    def describe(self, name, text=None, keywords=None):
        """Edit a sidecar as another program would. An empty text deletes the description."""
        packet = self.sidecar(name)
        if text is not None:
            packet.set_languages("dc:description", {"x-default": text} if text else {})
        if keywords is not None:
            packet.set_bag("dc:subject", keywords)
        (self / name).write_bytes(bytes(packet))

    def sidecar(self, name):
        return Packet((self / name).read_bytes() if (self / name).exists() else b"")

    def described(self, name):
        return next(iter(self.sidecar(name).values("dc:description")), None)

    def group(self, *names):
        """Make these near duplicates of each other."""
        hashes = [self.sha256(name) for name in names]
        NEAR_COPIES.append(self.home, [{"sha256": one, "twin": min(hashes)} for one in hashes])

    def sha256(self, name):
        return hashlib.sha256((self / name).read_bytes()).hexdigest()

    def photos(self):
        if not self.home.marker.exists():
            return []
        return query(self.home, "SELECT path FROM raw.images")["path"].to_pylist()

    def shown(self, columns="caption, source, status"):
        """The view `photos`, by name within the folder."""
        rows = query(self.home, f"SELECT path, {columns} FROM photos ORDER BY path").to_pylist()
        return {r.pop("path").removeprefix(f"{self.folder}/"): tuple(r.values()) for r in rows}
