"""Gives photos what the rows of a catalogue say: at once, or when a later run finds them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cutline.archive.items import people_lock
from cutline.archive.sources import UNDER
from cutline.errors import UsageError
from cutline.formats.locations import unlabel
from cutline.progress import notice
from cutline.storage.database import query
from cutline.storage.schema.people import CATALOGUE_ROWS, WAITING_ROWS
from cutline.storage.workspace import Workspace

from .file_columns import Claim, FileColumn
from .matching import Matched, Named, PhotoLookup
from .records import TEXTS, Fields

FILLED_KINDS = {"caption": "catalogue", "alt_text": "catalogue alt text"}
"""The fields that can fill a catalogue's cells, each with its kind in the table `sidecars`."""
_SAID = ("description", "title", "place", "date", "keywords")
_TAKEN = (
    "It describes the picture that {} held before. If it is right for this one too, run "
    "`cutline catalogue forget` and import it again."
)
_FILLED = """WITH filled AS (FROM raw.sidecars WHERE kind = $kind)
FROM raw.exported('filled')"""

_IMPORTS = "SELECT catalogue, under, min(entry) AS entry FROM raw.waiting GROUP BY ALL ORDER BY 3"
_ROWS = """SELECT * EXCLUDE (entry, catalogue, under) FROM raw.waiting
WHERE catalogue = $catalogue AND under = $under ORDER BY entry"""
_REPLACED = """SELECT * EXCLUDE (entry) FROM raw.waiting
WHERE catalogue = $catalogue AND $under IN (under, '') ORDER BY entry"""
_LISTED = "SELECT item FROM raw.catalogued WHERE catalogue = $catalogue"
_UNFINISHED = """SELECT scope FROM runs WHERE kind = 'archive'
GROUP BY scope HAVING arg_max(status, started_at) <> 'completed'"""
_SEEN = f"""SELECT path, item IN (SELECT item FROM raw.item_places WHERE entry < $entry) AS is_old
FROM raw.placed SEMI JOIN (FROM raw.sightings WHERE scope = $scope) USING (path) WHERE {UNDER}"""


@dataclass(frozen=True)
class Join:
    fields: dict[str, Fields] = field(default_factory=dict)
    """By photo."""
    rows: dict[str, int] = field(default_factory=dict)
    """By photo, the first row that names it."""
    overruled: dict[int, str] = field(default_factory=dict)
    """By row, why not all of it counts."""


def join_rows(
    names: Sequence[Sequence[Named]],
    records: Sequence[Fields],
    lookup: PhotoLookup,
    filled: Mapping[str, Collection[str]],
) -> Join:
    """A file's own row comes first. Its folder's fills what that leaves empty."""
    join = Join()
    for at in sorted(range(len(names)), key=lambda at: any(one.is_folder for one in names[at])):
        photos = {path: one for one in names[at] for path in (*one.photos, *one.copies)}
        fields = records[at]
        if any(fields["description"] in filled.get(lookup.items.get(p, ""), ()) for p in photos):
            fields = fields | {"description": None}
        for path, one in photos.items():
            earlier = join.fields.setdefault(path, dict(fields))
            join.rows.setdefault(path, at)
            said = ((earlier[name], value) for name, value in fields.items() if name != "record")
            if one.is_folder:
                earlier["record"] = fields["record"]
            elif any(old and new and old != new for old, new in said):
                join.overruled[at] = f"An earlier row says otherwise of {one.name}, and counts."
            earlier |= {name: value for name, value in fields.items() if not earlier[name]}
    return join


def following(
    matched: Matched, lookup: PhotoLookup, stored: Mapping[str, Fields], records: Sequence[Fields]
) -> tuple[Matched, set[str]]:
    """A row stays with a photo that has been renamed, or has gone, since it was joined.

    If another photo has taken the name, the row stays only while it is unchanged. Also return the
    items that keep a row in this way.
    """
    paths = {item: photo for photo, item in lookup.items.items()}
    named = {
        path: fields
        for row, fields in zip(matched.rows, records, strict=True)
        for one in row
        for path in one.photos
    }
    kept = set()

    def has(item: str, fields: Fields) -> bool:
        return item in stored and all(stored[item][name] == fields.get(name) for name in _SAID)

    def follow(one: Named, fields: Fields) -> Named:
        if not (former := next((item for item in reversed(one.former) if item in stored), None)):
            return one
        path = paths.get(former)
        if one.photos:
            is_listed = path in named and has(former, named[path])
            is_own = any(has(lookup.items[photo], fields) for photo in one.photos)
            if is_listed or is_own or not has(former, fields):
                return one
        kept.add(former)
        if path and (one.photos or path not in named):
            return Named(one.name, [path])
        return Named(one.name, why_not=_TAKEN.format(one.name)) if one.photos else one

    rows = zip(matched.rows, records, strict=True)
    return replace(matched, rows=[[follow(one, own) for one in row] for row, own in rows]), kept


def filled_texts(home: Workspace, field: str = "caption") -> dict[str, list[str]]:
    """By item, the texts that `catalogue fill` put among people's own."""
    found = query(home, _FILLED, {"kind": FILLED_KINDS[field]})
    return dict(zip(*found.to_pydict().values(), strict=True))


def keep_waiting(
    home: Workspace,
    catalogue: str,
    under: str,
    columns: Sequence[FileColumn],
    records: dict[int, Fields],
) -> None:
    """Replace the rows that wait. Each keeps its cells of the columns that may name its photos."""
    key = {"catalogue": catalogue, "under": under}
    waiting = [
        fields
        | {"names": [{"column": c.name, "claim": c.claim, "cell": c.cells[at]} for c in columns]}
        for at, fields in records.items()
    ]
    if (rows := [key | row for row in waiting]) != query(home, _REPLACED, key).to_pylist():
        WAITING_ROWS.append(home, [key, *rows])


def join_waiting(home: Workspace, scope: str) -> None:
    """Store the rows of the photos that a run on `scope` has found."""
    if not (found := list(arrivals(home, scope))):
        return
    with people_lock(home):
        CATALOGUE_ROWS.append(home, found)
    for catalogue, count in Counter(row["catalogue"] for row in found).items():
        notice(f"{count:,} new photos joined their rows of {catalogue}.")


def join_ahead(home: Workspace) -> None:
    """Join for the runs that are going on or were stopped, since their photos can be reviewed."""
    if WAITING_ROWS.store(home).names():
        for scope in query(home, _UNFINISHED)["scope"].to_pylist():
            join_waiting(home, scope)


def arrivals(home: Workspace, scope: str, unread: Collection[str] = ()) -> Iterator[Fields]:
    """Yield a row of `catalogue_rows` for each photo that came after the row that names it."""
    if not WAITING_ROWS.store(home).names():
        return
    for one in query(home, _IMPORTS).to_pylist():
        try:
            yield from _arrivals(home, scope, unread, **one)
        except UsageError as doubt:
            if not unread:
                notice(f"{doubt}\nIts rows wait until it is imported again.")


def _arrivals(
    home: Workspace, scope: str, unread: Collection[str], catalogue: str, under: str, entry: str
) -> Iterator[Fields]:
    seen = query(home, _SEEN, {"scope": scope, "under": under, "entry": entry}).to_pydict()
    is_old = dict(zip(*seen.values(), strict=True))
    within = (f"{under}/", f"{under}!/") if under else ("",)
    is_old = {path: False for path in unread if path.startswith(within)} | is_old
    if all(is_old.values()):
        return
    lookup = PhotoLookup.of(home, unlabel(under) or None)
    lookup = replace(lookup, photos=dict.fromkeys(is_old, "") | dict(lookup.photos))
    listed = set(query(home, _LISTED, {"catalogue": catalogue})["item"].to_pylist())
    has_row = {path for path in is_old if lookup.items.get(path) in listed}
    if not (new := {path for path, old in is_old.items() if not old} - has_row):
        return
    rows = query(home, _ROWS, {"catalogue": catalogue, "under": under}).to_pylist()
    columns = [
        FileColumn(
            [first["column"]], Claim(first["claim"]), [row["names"][at]["cell"] for row in rows]
        )
        for at, first in enumerate(rows[0]["names"])
    ]
    if not (matched := lookup.match(Path(unlabel(catalogue)), columns)):
        return
    # A row that has had its photo stays with it, whatever takes that name.
    named = [[one for one in row if listed.isdisjoint(one.former)] for row in matched.rows]
    fields = [{name: row[name] for name in (*TEXTS, "keywords", "record")} for row in rows]
    joined = join_rows(named, fields, lookup, filled_texts(home)).fields
    # An unrelated folder may have a 001.jpg too.
    if under or has_row or not listed or len(new & joined.keys()) >= len(new) / 2:
        for path in sorted(new & joined.keys()):
            photo = {
                "path": path,
                "item": lookup.items.get(path),
                "sha256": lookup.photos[path],
            }
            yield {"catalogue": catalogue, **photo, **joined[path]}
