"""Works out which photos some PATHs mean, with every hash, item and path that they have had."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from cutline.archive.pictures import same_pictures
from cutline.archive.sources import Source
from cutline.errors import UsageError
from cutline.formats.signatures import is_named_as_photo
from cutline.storage.database import query
from cutline.storage.workspace import Workspace

from .named import File, paths_by_source, read_files

NEAR = "a near duplicate"

# Each hash that a path has had. `is_last` if that image has not been seen anywhere else since.
_PLACES = """WITH seen AS (
    SELECT path, sha256, max(seen_at) AS seen_at FROM raw.sightings
    WHERE sha256 IS NOT NULL GROUP BY ALL
),
items AS (
    SELECT path, sha256, entry = max(entry) OVER (PARTITION BY item) AS is_last FROM raw.item_places
)
SELECT path, sha256, bool_or(is_last) AS is_last FROM (
    FROM items
    UNION ALL SELECT path, sha256, true FROM raw.images
    UNION ALL SELECT path, sha256, sha256 NOT IN (SELECT sha256 FROM items)
        AND seen_at = max(seen_at) OVER (PARTITION BY sha256) FROM seen
    UNION ALL SELECT path, sha256, sha256 NOT IN (SELECT sha256 FROM seen) FROM (
        SELECT path, sha256 FROM main.trials UNION SELECT path, sha256 FROM raw.samples
    ) WHERE sha256 IS NOT NULL
) GROUP BY ALL"""
_FILES = """SELECT path, arg_max(stamp, seen_at), arg_max(state, seen_at),
    arg_max_null(sha256, seen_at) FROM raw.sightings WHERE state <> 'unlisted' GROUP BY path"""
# An item's versions are one photo, and so are the files that differ only in their metadata.
_LINKS = """SELECT sha256, item, 'item' FROM raw.item_places
UNION SELECT sha256, item, 'item' FROM raw.placed
UNION SELECT sha256, picture, 'picture' FROM (
    FROM raw.pictures UNION ALL SELECT sha256, picture FROM raw.decisions
    UNION ALL SELECT sha256, picture FROM raw.catalogue_rows
) WHERE picture IS NOT NULL AND sha256 IS NOT NULL"""
# A master and its access copy are compared even if `cutline duplicates` has not run.
_NAMESAKES = """SELECT DISTINCT a.sha256, b.sha256
FROM (FROM raw.images SEMI JOIN asked USING (sha256)) a
JOIN (FROM raw.images ANTI JOIN asked USING (sha256)) b ON raw.stem(a.path) = raw.stem(b.path)"""
_TWINS = """SELECT sha256 FROM raw.twins
WHERE twin IN (SELECT twin FROM raw.twins SEMI JOIN asked USING (sha256))"""
_OCCUPIED = "SELECT path, sha256 FROM raw.images UNION SELECT path, sha256 FROM raw.holders"


@dataclass(frozen=True)
class Photos:
    shown: dict[str, str]
    """By the path at which each last was, why it goes too, or "" if it was named."""
    files: dict[str, File]
    """Those that are still there, as far as is known."""
    hashes: set[str]
    pictures: set[str]
    items: set[str]
    places: set[str]
    """Every path that they have had."""
    named_files: set[str]
    """The files that were named with them, or lie in a named folder, and are no photos."""
    others: set[str]
    """The paths of the photos that stay."""
    near_duplicates: list[str]
    """Those that stay."""


def find_photos(home: Workspace, sources: Sequence[Source], near_duplicates: bool) -> Photos:
    places, logged = _tuples(home, _PLACES), _tuples(home, _FILES)
    last_places = [(path, sha256) for path, sha256, is_last in places if is_last]
    known = {path: File(stamp, sha256) for path, stamp, _, sha256 in logged if sha256}
    failed = {path for path, _, state, _ in logged if state == "failed"}
    read = read_files(home, sources, known)
    by_source = paths_by_source(sources, {*read, *(row[0] for row in (*logged, *places))})
    _check_each(by_source, {*read, *failed, *(path for path, _ in last_places)}, places)
    named = set(chain(*by_source.values()))

    # An id is a file's hash, a picture's hash or an item.
    named_ids = {sha256 for path, sha256 in last_places if path in named}
    named_ids |= {key for file in read.values() for key in (file.sha256, file.picture) if key}
    links = _tuples(home, _LINKS)
    same = _linked(links, named_ids)
    alike = _linked(links, same | _near(home, same))
    ids = alike if near_duplicates else same
    pictures = ids & {key for _, key, kind in links if kind == "picture"}
    pictures |= {file.picture for file in read.values() if file.picture}
    items = ids & {key for _, key, kind in links if kind == "item"}

    files = {path: file for path, file in known.items() if file.sha256 in ids} | read
    shown = dict.fromkeys({*files, *failed} & named, "")
    for path, sha256 in (place for place in last_places if place[1] in ids):
        if path not in files:
            shown[path] = "no longer there"
        elif path not in named:
            shown[path] = "a copy" if sha256 in same else NEAR
        elif sha256 != files[path].sha256:
            shown[path] = "and the picture that was there before"
    others = {path for path, sha256 in _tuples(home, _OCCUPIED) if sha256 not in ids}
    others = (others | known.keys()) - files.keys()
    return Photos(
        shown=dict(sorted(shown.items())),
        files=files,
        hashes=ids - pictures - items,
        pictures=pictures,
        items=items,
        places={*shown, *files, *(path for path, sha256, _ in places if sha256 in ids)},
        named_files={path for path in named - others if not is_named_as_photo(path)},
        others=others,
        near_duplicates=sorted(p for p in known.keys() - files.keys() if known[p].sha256 in alike),
    )


def _check_each(
    by_source: Mapping[Source, set[str]], photos: set[str], places: list[tuple[str, ...]]
) -> None:
    """Each PATH must name a photo, but for the other files that a shell's `*` brings along."""
    wrong = [source for source, paths in by_source.items() if paths.isdisjoint(photos)]
    if len(wrong) < len(by_source):
        wrong = [one for one in wrong if one.kind != "file" or is_named_as_photo(one.root)]
    for source in wrong:
        earlier = {sha256 for path, sha256, _ in places if path in by_source[source]}
        if now := sorted(p for p, sha256, is_last in places if is_last and sha256 in earlier):
            raise UsageError(f"What was at {source} has moved to {now[0]}. Name it there.")
        raise UsageError(
            f"There is no photo at {source}, and the workspace knows of none that was. "
            "Check the path, unless it is forgotten already."
        )


def _linked(links: Iterable[Sequence[str]], seeds: set[str]) -> set[str]:
    """Return the ids that any chain of links joins to the `seeds`."""
    neighbours = defaultdict(list)
    for sha256, other, _ in links:
        neighbours[sha256].append(other)
        neighbours[other].append(sha256)
    found, new = set(seeds), seeds
    while new := {other for key in new for other in neighbours[key]} - found:
        found |= new
    return found


def _near(home: Workspace, ids: set[str]) -> set[str]:
    asked = pa.table({"sha256": pa.array(list(ids), pa.string())})
    same = same_pictures(home, [(a, b) for a, b in _tuples(home, _NAMESAKES, asked=asked)])
    return {other for _, other in same} | {key for (key,) in _tuples(home, _TWINS, asked=asked)}


def _tuples(home: Workspace, sql: str, **tables: pa.Table) -> list[tuple[str, ...]]:
    columns = query(home, sql, **tables).columns
    return list(zip(*(column.to_pylist() for column in columns), strict=True))
