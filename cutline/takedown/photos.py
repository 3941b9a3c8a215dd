"""Works out which photos some PATHs mean, with every hash, item and path that they have had."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from cutline.archive.changes import known_members
from cutline.archive.listing import list_sources
from cutline.archive.pictures import same_pictures
from cutline.archive.sources import Source, listed_paths, resolve_sources
from cutline.configs.run import RunSettings
from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import Reader, is_url, label
from cutline.formats.metadata.embedded import picture_hash
from cutline.formats.signatures import claimed_kind, is_named_as_photo
from cutline.pipeline.decoders import isolated
from cutline.progress import progress
from cutline.storage.database import query
from cutline.storage.workspace import Workspace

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
_HELD = "SELECT path, sha256 FROM raw.images UNION SELECT path, sha256 FROM raw.holders"


@dataclass(frozen=True)
class Found:
    """A file as it now is. One that cannot be read has no hashes."""

    stamp: str
    sha256: str | None = None
    picture: str | None = None


@dataclass(frozen=True)
class Photos:
    named: list[str]
    shown: dict[str, str]
    """By the path at which each last was, why it goes too, or "" if it was named."""
    files: dict[str, Found]
    """Those that are still there, as far as is known."""
    hashes: set[str]
    pictures: set[str]
    items: set[str]
    places: set[str]
    """Every path that they have had."""
    held: set[str]
    """The paths of other photos."""
    others: set[str]
    """What else lies in the named folders."""
    kept_near: list[str]
    """The near duplicates that stay."""


def find_photos(home: Workspace, paths: Sequence[str | Path], near: bool) -> Photos:
    sources, places = _sources(paths), _tuples(home, _PLACES)
    known = {path: rest for path, *rest in _tuples(home, _FILES)}
    unchanged = {path: Found(stamp, sha256) for path, (stamp, _, sha256) in known.items() if sha256}
    files = read_files(home, sources, unchanged)
    named = _covered(sources, {*known, *files, *(path for path, _, _ in places)})
    seeds = {sha256 for path, sha256, is_last in places if is_last and path in named}
    seeds |= {key for one in files.values() for key in (one.sha256, one.picture) if key}
    failed = {path for path in named & known.keys() if known[path][1] == "failed"}
    meant = {*files, *failed, *(path for path, _, is_last in places if is_last and path in named)}
    _check_each(sources, meant, places)

    links = _tuples(home, _LINKS)
    own = _linked(links, seeds)
    alike = _linked(links, own | _near(home, own))
    ids = alike if near else own
    held = {path for path, sha256 in _tuples(home, _HELD) if sha256 not in ids}
    held |= {path for path, found in unchanged.items() if found.sha256 not in ids}
    held -= {path for path, found in unchanged.items() if found.sha256 in ids} | files.keys()
    files = {path: one for path, one in unchanged.items() if one.sha256 in ids} | files
    shown = dict.fromkeys({*files, *failed} & named, "")
    for path, sha256 in ((p, sha256) for p, sha256, is_last in places if is_last and sha256 in ids):
        if path not in files:
            shown[path] = "no longer there"
        elif path not in named:
            shown[path] = "a copy" if sha256 in own else "a near duplicate"
        elif sha256 != files[path].sha256:
            shown[path] = "and the picture that was there before"
    pictures = {key for _, key, kind in links if kind == "picture"}
    pictures = ids & (pictures | {one.picture for one in files.values()})
    items = ids & {key for _, key, kind in links if kind == "item"}
    staying = alike - ids
    return Photos(
        names_of(paths),
        dict(sorted(shown.items())),
        files,
        ids - pictures - items,
        pictures,
        items,
        {*shown, *files, *(path for path, sha256, _ in places if sha256 in ids)},
        held,
        {path for path in named - held if not is_named_as_photo(path)},
        sorted(path for path, one in unchanged.items() if one.sha256 in staying),
    )


def names_of(paths: Sequence[str | Path]) -> list[str]:
    return sorted(map(str, _sources(paths)))


def named_files(home: Workspace, paths: Sequence[str | Path]) -> dict[str, Found]:
    return read_files(home, _sources(paths), {})


def read_files(
    home: Workspace, sources: Sequence[Source], unchanged: dict[str, Found]
) -> dict[str, Found]:
    """Hash the photos that are there now, but for those that a run has seen as they are."""
    files: dict[str, str] = {}
    for source in sources:
        container = Source("file", source.root.partition("!/")[0])
        with suppress(CutlineError):  # What runs saw of it is forgotten even if it is out of reach.
            listed = container if "!/" in source.root else source
            listing = list_sources([listed], known_members(home), home.root)
            files |= {path: stamp for path, stamp in listing.files.items() if source.covers(path)}
    found = {p: unchanged[p] for p in files.keys() & unchanged if unchanged[p].stamp == files[p]}
    unread = [path for path in files if path not in found and is_named_as_photo(path)]
    with Reader() as reader, progress("Reading photos", len(unread)) as advance:
        for path in unread:
            found[path] = _read(reader, path, files[path])
            advance(1)
    return found


def _read(reader: Reader, path: str, stamp: str) -> Found:
    try:
        with reader.open(path) as stream:
            data = stream.read()
    except Exception:  # The system's, a decompressor's or an fsspec back end's.
        return Found(stamp)
    if not data:  # It is like every other empty file.
        return Found(stamp)
    [picture] = isolated([partial(picture_hash, data)], RunSettings().decode_seconds)
    sha256 = hashlib.sha256(data).hexdigest()
    return Found(stamp, sha256, picture if isinstance(picture, str) else None)


def _sources(paths: Sequence[str | Path]) -> list[Source]:
    if not paths:
        raise UsageError("Name a photo or a folder. No takedown is unfinished.")
    sources = []
    for path in paths:
        try:
            found = resolve_sources([path])
        except CutlineError as error:
            if isinstance(error, UsageError) or not is_url(str(path)):
                raise
            found = [Source("missing", label(str(path).rstrip("/")))]
        for source in found:
            if source.kind == "list":
                sources += _sources(list(listed_paths(source)))
            else:  # `label` takes the mark of a member for a part of a name.
                root = source.root.replace("\ufffd21/", "!/") if source.kind == "missing" else ""
                sources.append(Source(source.kind, root or source.root, source.pattern))
    return sources


def _covered(sources: Sequence[Source], paths: set[str]) -> set[str]:
    """The name of a deleted file may look like a pattern."""
    wide = [s for s in sources if s.kind == "folder" or s.pattern or not claimed_kind(s.root)]
    exact = paths.intersection(map(str, sources))
    return exact | {path for path in paths if any(source.covers(path) for source in wide)}


def _check_each(sources: Sequence[Source], meant: set[str], places: list[tuple[str, ...]]) -> None:
    for source in (s for s in sources if s.root not in meant and not _covered([s], meant)):
        earlier = {sha256 for path, sha256, _ in places if source.covers(path)}
        if now := sorted(p for p, sha256, is_last in places if is_last and sha256 in earlier):
            raise UsageError(f"What was at {source} has moved to {now[0]}. Name it there.")
        raise UsageError(
            f"There is no photo at {source}, and the workspace knows of none that was. "
            "Check the path, unless it is forgotten already."
        )


def _linked(links: Iterable[Sequence[str]], seeds: set[str]) -> set[str]:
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
