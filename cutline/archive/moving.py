"""Takes items along when their folder moves, reading only the files whose stamps have changed."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from cutline.formats.locations import Reader, unlabel
from cutline.progress import progress
from cutline.storage.database import query
from cutline.storage.kept_out import KeptOut
from cutline.storage.workspace import Workspace

from .changes import Scope, changes_table, known_members
from .items import described_items, people_lock, place_items, record_gone, record_places
from .listing import list_sources
from .pictures import same_pictures
from .sources import UNDER, Source, resolve_sources

_FILES = f"""WITH seen AS (
    SELECT path, arg_max(stamp, seen_at) FILTER (state <> 'unlisted') AS stamp,
        list(DISTINCT scope) AS scopes
    FROM raw.sightings WHERE archive AND {UNDER} GROUP BY path
)
SELECT path, state, f.sha256, reason, stamp, scopes, p.item, p.displaced, p.withheld
FROM files f JOIN seen USING (path) LEFT JOIN raw.placed p USING (path)
WHERE state <> 'deleted' ORDER BY path"""
_PLACE = ("item", "displaced", "withheld")


@dataclass(frozen=True)
class Moved:
    photos: int
    missing: int
    """Photos that are not at the new place. Their words return if they do."""
    kept_apart: int
    """Photos that were described at both places, and keep what was said at the new one."""

    def __str__(self) -> str:
        missing = f" {self.missing:,} are not there." if self.missing else ""
        both = f" {self.kept_apart:,} were described in both places, and keep the new one's words."
        return f"{self.photos:,} photos moved.{missing}{both * bool(self.kept_apart)}"


def moved_path(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if Source("folder", old).covers(path) else path


def move_items(home: Workspace, old: str, new: str, if_alike: bool = False) -> Moved | None:
    """Record that what lay in `old` is now in `new`. With `if_alike`, most of it must be.

    Return None if it is not there. Stopped midway, it is finished by doing it again.
    """
    place_items(home)
    files = query(home, _FILES, {"under": old}).to_pylist()
    if Source("folder", old).covers(new):  # What lies in the inner folder has not moved.
        files = [file for file in files if not Source("folder", new).covers(file["path"])]
    listing = list_sources(resolve_sources([unlabel(new)]), known_members(home), home.root)
    there = listing.files | {path: stamp for path, (stamp, _) in listing.containers.items()}
    for file in files:
        file["new"] = moved_path(file["path"], old, new)
    photos = [file for file in files if file["item"]]
    found = [file for file in files if file["new"] in there]
    same = {f["new"] for f in found if _kept(f["stamp"]) == _kept(there[f["new"]])}
    if if_alike:
        unsure = [f for f in found if f["item"] and f["new"] not in same]
        sized = [f for f in unsure if _size(f["stamp"]) == _size(there[f["new"]])]
        same |= _unchanged({file["new"]: file["sha256"] for file in sized})
        if 2 * sum(file["new"] in same for file in photos) < len(photos):
            return None
    if not (arrived := [file for file in found if file["item"]]):
        return None

    with people_lock(home):
        KeptOut.of(home).follow(home, ((moved_path(path, new, old), path) for path in there))
        described = described_items(home)
        placed = query(home, "SELECT path, item, sha256 FROM raw.placed WHERE is_placed")
        holders = {row["path"]: row for row in placed.to_pylist()}
        # A run may have been to the new place already, and given its files items of their own.
        met = [(file, holders[file["new"]]) for file in arrived if file["new"] in holders]
        met = [(file, holder) for file, holder in met if holder["item"] != file["item"]]
        alike = same_pictures(home, ((file["sha256"], holder["sha256"]) for file, holder in met))
        others = {f["new"] for f, holder in met if (f["sha256"], holder["sha256"]) not in alike}
        arrived = [file for file in arrived if file["new"] not in others]
        taken = [f for f, holder in met if holder["item"] in described and f["new"] not in others]
        apart = {file["new"] for file in taken}
        places = [
            {name: file[name] for name in _PLACE}
            | {"path": file["new"], "sha256": holders.get(file["new"], file)["sha256"]}
            for file in arrived
            if file["new"] not in apart
        ]
        # The old scopes keep the machine's captions showing until the next run. An empty stamp
        # makes that run read the file, and find whether it is still the same picture.
        by_scope = defaultdict(list)
        for file in (file for file in found if file["new"] not in holders):
            stamp = there[file["new"]] if file["new"] in same else ""
            for scope in file["scopes"]:
                row = (file["new"], file["state"], stamp, file["sha256"], file["reason"])
                by_scope[scope].append(row)
        for scope, rows in by_scope.items():
            Scope(scope, archive=True).record(home, None, changes_table(rows))
        record_places(home, pa.Table.from_pylist(places))
        record_gone(home, {file["path"] for file in files} - {file["new"] for file in found})
    both = sum(file["item"] in described for file in taken)
    return Moved(len(arrived), len(photos) - len(arrived), both)


def _kept(stamp: str) -> str:
    return stamp.partition("/")[0]


def _size(stamp: str) -> str:
    return stamp.partition(":")[0]


def _unchanged(hashes: Mapping[str, str]) -> set[str]:
    found = set()
    with Reader() as reader, progress("Comparing", len(hashes)) as advance:
        for path, sha256 in hashes.items():
            with reader.open(path) as stream:
                if hashlib.sha256(stream.read()).hexdigest() == sha256:
                    found.add(path)
            advance(1)
    return found
