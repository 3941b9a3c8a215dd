"""Items: each file of a collection has an id that lasts while it is moved or saved again."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from cutline.formats.locations import local_path, split_member
from cutline.hashing import file_sha256
from cutline.progress import notice
from cutline.storage.database import query
from cutline.storage.migration import migrate
from cutline.storage.runs import now
from cutline.storage.schema.people import CATALOGUE_ROWS, ENTRY_ITEMS, ITEM_PLACES
from cutline.storage.tables import new_entries
from cutline.storage.workspace import Workspace

from .changes import Scope, changes_table
from .pairing import File, Pairing
from .pictures import same_pictures
from .saved import list_archives
from .sources import Source, is_gone, is_reachable

if TYPE_CHECKING:
    from filelock import BaseFileLock

_ARRIVED = """SELECT p.item, path, p.sha256, coalesce(picture, p.sha256) AS picture,
    split_part(stamp, '/', 1) AS stamp, seen_at, run_id, displaced
FROM (FROM raw.placed WHERE NOT is_placed) p
JOIN (FROM raw.sightings WHERE archive AND sha256 IS NOT NULL) USING (path, sha256)
LEFT JOIN raw.pictures USING (sha256)
QUALIFY row_number() OVER (PARTITION BY path ORDER BY seen_at DESC) = 1"""
# The items that an arrival might be. One that `is_listed` was in place when it was last looked for.
_RELATED = """WITH places AS (
    SELECT item, path, sha256, coalesce(picture, sha256) AS picture, entry
    FROM raw.item_places LEFT JOIN raw.pictures USING (sha256)
    QUALIFY row_number() OVER (PARTITION BY item ORDER BY entry DESC) = 1
),
related AS (
    SELECT *, item IN (SELECT item FROM raw.placed WHERE is_placed) AS is_listed FROM places
    WHERE picture IN (SELECT picture FROM arrived) OR NOT is_listed
    -- A move may have put an item in the place of a blank one with its picture.
    QUALIFY row_number() OVER (PARTITION BY path, picture ORDER BY entry DESC) = 1
),
stamps AS (
    SELECT item, arg_max(split_part(stamp, '/', 1), seen_at) AS stamp, max(seen_at) AS held_at
    FROM related JOIN raw.sightings USING (path, sha256) WHERE archive GROUP BY item
),
departures AS (
    SELECT item, min(seen_at) AS seen_at, arg_min(run_id, seen_at) AS run_id
    FROM related JOIN stamps USING (item) JOIN raw.sightings USING (path)
    WHERE archive AND state <> 'unlisted' AND seen_at > held_at GROUP BY item
)
SELECT item, path, sha256, picture, coalesce(stamp, '') AS stamp, is_listed,
    coalesce(seen_at, held_at, epoch_ms(0)::TIMESTAMPTZ) AS seen_at,
    coalesce(run_id IN (SELECT run_id FROM arrived), false) AS is_recent
FROM related LEFT JOIN stamps USING (item) LEFT JOIN departures USING (item)
WHERE is_recent OR picture IN (SELECT picture FROM arrived) OR path IN (SELECT path FROM arrived)"""
# A departure that no run saw has no run's id.
_RETURNED = """SELECT n.item, h.item AS former, min(later.entry) AS moved_at
FROM new n JOIN raw.holders h USING (path, sha256)
JOIN raw.item_places later ON later.item = h.item AND later.entry > h.entry
JOIN (FROM raw.sightings WHERE archive AND state = 'deleted') s ON s.path = n.path
GROUP BY ALL HAVING arg_max_null(s.run_id, s.seen_at) IS NULL"""
_EARLIER_ENTRIES = """SELECT entry, r.item, sha256, keywords, texts
FROM returned r JOIN raw.assigned a ON a.item = r.former AND a.entry < r.moved_at"""
_ITS_ROWS = """SELECT c.* EXCLUDE (entry) REPLACE (r.item AS item)
FROM returned r JOIN raw.catalogued c ON c.item = r.former ORDER BY c.entry"""
_DESCRIBED = """SELECT item FROM raw.decided
WHERE coalesce(decision, alt_decision, added[1], removed[1]) IS NOT NULL
UNION SELECT item FROM raw.catalogued"""
_BESIDE = """SELECT path, flatten(list(list_concat(descriptions, keywords))) AS texts
FROM (SELECT path, unnest([raw.folded(path), raw.stem(path)]) AS name FROM asked)
JOIN raw.readings USING (name) GROUP BY path"""


def people_lock(home: Workspace) -> "BaseFileLock":
    """Held from reading the state of items to recording what changes it."""
    return home.lock("decisions")


def place_items(home: Workspace) -> None:
    """Give an item to each file that runs have found new or changed: the one it was, if any."""
    if not len(query(home, "FROM raw.placed WHERE NOT is_placed LIMIT 1")):
        return
    with people_lock(home):
        arrived = query(home, _ARRIVED)
        pairs = _pairs(home, arrived)
        is_new = ~pc.field("path").isin(pa.array(list(pairs), "str"))
        follows = pc.field("displaced").is_valid()
        follows &= ~pc.field("item").isin(_given_back(home, arrived.filter(is_new & follows)))
        holders = {row["path"]: row["displaced"] for row in arrived.filter(follows).to_pylist()}
        is_plain = is_new & ~follows
        others = arrived.filter(~is_plain).select(["item", "path", "sha256"]).to_pylist()
        rows = pa.Table.from_pylist(_entries(home, others, pairs, holders), ITEM_PLACES.schema)
        plain = arrived.filter(is_plain).select(["item", "path", "sha256"])
        record_places(home, pa.concat_tables([rows, plain], promote_options="permissive"))


def record_places(home: Workspace, rows: pa.Table) -> None:
    """Log where items now are. The caller holds `people_lock`."""
    if home.is_outdated:  # The first of these rows would pass for a finished migration.
        migrate(home)
    last = query(home, "SELECT max(entry) AS entry FROM raw.item_places")["entry"][0].as_py()
    rows = rows.select([name for name in rows.column_names if name != "entry"])
    entries = pa.array(new_entries(len(rows), last or ""), pa.string())
    if len(rows):
        ITEM_PLACES.store(home).write(rows.append_column("entry", entries))


def described_items(home: Workspace) -> set[str]:
    """Those that have a decision or a catalogue's row."""
    return set(query(home, _DESCRIBED)["item"].to_pylist())


def record_gone(home: Workspace, paths: Iterable[str]) -> None:
    """Note that files have left paths where no run may look again."""
    scopes = query(
        home,
        "SELECT scope, list(DISTINCT path) FROM raw.sightings SEMI JOIN asked USING (path) "
        "WHERE archive GROUP BY scope",
        asked=pa.table({"path": pa.array(list(paths), pa.string())}),
    )
    for scope, own in zip(*scopes.to_pydict().values(), strict=True):
        rows = changes_table([(path, "deleted", "", None, None) for path in own])
        Scope(scope, archive=True).record(home, None, rows)


def _pairs(home: Workspace, arrived: pa.Table) -> dict[str, File]:
    """By the path at which it has arrived, each item that moved or was saved again."""
    related = query(home, _RELATED, arrived=arrived.select(["path", "picture", "run_id"]))
    if not len(related):
        return {}
    arrivals = [File(**row) for row in arrived.drop(["run_id", "displaced"]).to_pylist()]
    vacated = set(arrived.filter(pc.field("displaced").is_valid())["sha256"].to_pylist())
    files = [(row.pop("is_listed"), File(**row)) for row in related.to_pylist()]
    listed = [file for is_listed, file in files if is_listed]
    unnoticed, moment = _departed(home, listed, vacated), now()
    left = [file for is_listed, file in files if not is_listed]
    left += [replace(f, seen_at=moment, is_recent=True) for f in listed if f.item in unnoticed]
    common = {file.picture for file in listed if file.item not in unnoticed}
    pairs = Pairing(left, arrivals, common, partial(same_pictures, home)).pairs
    if gone := [item.path for item in pairs.values() if item.item in unnoticed]:
        record_gone(home, gone)
    return {file.path: item for file, item in pairs.items()}


def _departed(home: Workspace, listed: Sequence[File], vacated: Collection[str]) -> set[str]:
    """Find the items that have left, though no run has looked. A drive may only be away."""
    gone = [f for f in listed if is_gone(f.path) or (f.sha256 in vacated and _is_overwritten(f))]
    if not gone:
        return set()
    reachable = cache(is_reachable)
    roots = [Source("folder", root) for one in list_archives(home.root) for root in one.roots]
    away = [root for root in roots if not reachable(root.root)]
    held = Counter(map(_folder, query(home, "SELECT path FROM raw.images")[0].to_pylist()))
    found = Counter(_folder(file.path) for file in gone)
    moved = {
        folder for folder, count in found.items() if reachable(folder) or 2 * count > held[folder]
    }
    return {
        file.item
        for file in gone
        if _folder(file.path) in moved and not any(root.covers(file.path) for root in away)
    }


def _folder(path: str) -> str:
    return split_member(path)[0].rpartition("/")[0]


def _is_overwritten(file: File) -> bool:
    """In a run that is still going, or was cut short, some renumbered files are not read yet."""
    try:
        return (local := local_path(file.path)) is not None and file_sha256(local) != file.sha256
    except OSError:
        return False


def _given_back(home: Workspace, new: pa.Table) -> pa.Array:
    """A file that was taken to have moved, and is there after all, keeps what was said of it."""
    returned = query(home, _RETURNED, new=new) if len(new) else new
    if len(returned):
        ENTRY_ITEMS.append(home, query(home, _EARLIER_ENTRIES, returned=returned))
        CATALOGUE_ROWS.append(home, query(home, _ITS_ROWS, returned=returned).to_pylist())
    return returned["item"].combine_chunks()


def _entries(
    home: Workspace,
    arrivals: Sequence[Mapping[str, Any]],
    pairs: Mapping[str, File],
    holders: Mapping[str, str],
) -> list[dict[str, Any]]:
    """Keep what was said of a path's earlier item away from the one that has taken its place."""
    if not arrivals:
        return []
    paths = {row["path"] for row in arrivals} | {item.path for item in pairs.values()}
    found = query(home, _BESIDE, asked=pa.table({"path": list(paths)})).to_pydict()
    beside = defaultdict(list, zip(*found.values(), strict=True))
    doubts = "SELECT item, displaced, withheld FROM raw.holders WHERE is_there AND "
    earlier = query(home, f"{doubts} (displaced IS NOT NULL OR len(withheld) > 0)").to_pylist()
    doubted = {row["item"]: row for row in earlier}
    described, moved = described_items(home), {item.item for item in pairs.values()}
    rows, displacing = [], []
    for row in arrivals:
        item, holder = pairs.get(row["path"]), holders.get(row["path"])
        entry = {**row, **(doubted.get(item.item, {"item": item.item}) if item else {})}
        if holder and not (item and item.item == holder):
            brought = beside[item.path] if item else []
            entry["withheld"] = [text for text in beside[row["path"]] if text not in brought]
            # A picture that is put back, or whose words come with it, is in no doubt.
            is_known = item and (
                item.path == row["path"] or item.item in described or not entry["withheld"]
            )
            if (
                (holder in described and holder not in moved) or entry["withheld"]
            ) and not is_known:
                entry["displaced"] = holder
                displacing.append(row["path"])
        rows.append(entry)
    if displacing:
        notice(
            f"Flagged for review, as another picture has taken a described one's path: "
            f"{len(displacing):,}, such as {min(displacing)}."
        )
    return rows
