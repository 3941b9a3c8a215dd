"""Compares a listing with the workspace, to find the work that is left and what has changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from os.path import commonprefix

import pyarrow as pa
import pyarrow.compute as pc

from ..formats.listing import KnownMembers, Listing
from ..formats.locations import split_member
from .caption_tables import SIGHTINGS
from .database import query
from .departures import Departure, settle_departures
from .runs import now
from .shards import ShardStore
from .tables import TIME
from .workspace import Workspace

_CHANGES = pa.schema([(n, pa.string()) for n in ("path", "state", "stamp", "sha256", "reason")])

# For each path, the last word from anyone, from this scope, and from any archive.
# A failure that has a hash is a captioner's. It stands only for that recipe, and not in benchmarks.
_COMPARISON = """
WITH known AS (
    SELECT path,
        arg_max((state, stamp, sha256, reason), seen_at) FILTER (state <> 'unlisted') AS latest,
        arg_max((state, stamp, sha256, reason), seen_at) FILTER (scope = $scope) AS own,
        arg_max((state, stamp, sha256, reason), seen_at)
            FILTER ($archive AND archive AND state <> 'unlisted') AS shown
    FROM raw.sightings GROUP BY path
),
joined AS (
    SELECT path, l.position, l.stamp, own, shown, l.state IS NOT NULL AS noted,
        CASE WHEN noted THEN (l.state, l.stamp, NULL, l.reason)
            WHEN latest[2] = l.stamp AND latest[1] = 'failed' AND latest[3] IS NOT NULL
                AND NOT ($archive AND contains(latest[4], $recipe))
                THEN ('image', l.stamp, latest[3], NULL)
            WHEN latest[2] = l.stamp OR (latest[1] = 'failed' AND latest[2] = '') THEN latest
        END AS cached
    FROM listing l FULL JOIN known USING (path)
)
SELECT path, stamp, cached[1] AS state, cached[2] AS cached_stamp, cached[3] AS sha256,
    cached[4] AS reason, position IS NOT NULL AS listed, noted,
    coalesce(own[1] NOT IN ('deleted', 'unlisted'), false) AS in_scope,
    shown[1] AS shown_state, shown[2] AS shown_stamp,
    listed AND cached IS NOT NULL AND (
        own IS DISTINCT FROM cached OR ($archive AND shown IS DISTINCT FROM cached)
    ) AS restate,
    coalesce(restate AND cached[1] = 'failed' AND shown IS DISTINCT FROM cached, false) AS news,
    listed AND NOT noted AND CASE
        WHEN cached IS NULL THEN true
        WHEN cached[1] = 'failed' THEN $retry OR cached[2] = ''
        WHEN cached[1] = 'image' THEN ($embeds AND cached[3] NOT IN (FROM embedded)) OR (
            $recipe <> ''
            AND cached[3] NOT IN (SELECT sha256 FROM raw.results WHERE recipe = $recipe)
        )
        ELSE false
    END AS pending
FROM joined
WHERE listed OR in_scope OR (shown[1] <> 'deleted' AND starts_with(path, $within))
ORDER BY position
"""


@dataclass(frozen=True)
class Scope:
    """Whose files these are. Only an archive's are shown in `captions` and `failures`."""

    key: str
    archive: bool

    def record(self, workspace: Workspace, run_id: str | None, changes: pa.Table) -> None:
        """Add rows of path, state, stamp, sha256 and reason to the log of sightings."""
        common = {
            "scope": pa.scalar(self.key),
            "archive": pa.scalar(self.archive),
            "run_id": pa.scalar(run_id, pa.string()),
            "seen_at": pa.scalar(now(), TIME),
        }
        for name, value in common.items():
            changes = changes.append_column(name, pa.repeat(value, len(changes)))
        SIGHTINGS.append(workspace, changes)


@dataclass(frozen=True)
class Pending:
    """A file with work left. If it is unchanged, its hash or the reason it failed is known."""

    path: str
    stamp: str
    sha256: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Survey:
    pending: pa.Table
    changes: pa.Table
    """What can be recorded without reading anything."""
    counts: Counter[str]
    """Of the files with no work left, named as the fields of a `Run`."""

    def removed(self) -> list[str]:
        paths: list[str] = self.changes.filter(pc.field("state") == "deleted")["path"].to_pylist()
        return paths

    def shards(self, size: int) -> Iterator[list[Pending]]:
        for start in range(0, len(self.pending), size):
            yield [Pending(**row) for row in self.pending.slice(start, size).to_pylist()]


def changes_table(rows: Sequence[Sequence[str | None]]) -> pa.Table:
    """Make a table from rows of path, state, stamp, sha256 and reason."""
    return pa.table(list(zip(*rows, strict=True)) or [()] * len(_CHANGES), schema=_CHANGES)


def survey(
    workspace: Workspace,
    scope: Scope,
    listing: Listing,
    recipe: str,
    vectors: ShardStore | None,
    *,
    retry_failed: bool = False,
    large_folder: int | None = None,
) -> Survey:
    """Find the files that lack a caption of `recipe` (if any), or a vector among `vectors`.

    Raises if a folder of `large_folder` photos has been emptied; None accepts any loss.
    """
    hashes = [pa.schema([("sha256", pa.string())]).empty_table()]
    hashes += vectors.scan(["sha256"]) if vectors else ()
    roots = [source.root for source in listing.sources]
    parameters = {
        "scope": scope.key,
        "archive": scope.archive,
        "recipe": recipe,
        "embeds": vectors is not None,
        "retry": retry_failed,
        "within": commonprefix(roots) if roots else None,  # noqa: RUF071  Only a coarse filter.
    }
    tables = {"listing": _as_table(listing), "embedded": pa.concat_tables(hashes)}
    rows = query(workspace, _COMPARISON, parameters, **tables)

    field = pc.field
    absent = rows.filter(~field("listed") | (field("noted") & (field("shown_state") == "image")))
    departures = [
        Departure(*row.values())
        for row in absent.select(["path", "in_scope", "shown_state", "shown_stamp"]).to_pylist()
    ]
    present = rows.filter(field("listed") & ~field("noted")).select(["path", "stamp", "state"])
    gone = settle_departures(departures, listing, present, large_folder if scope.archive else None)

    settled = rows.filter(field("listed") & ~field("pending"))
    states = Counter(
        {c["values"]: c["counts"] for c in settled["state"].value_counts().to_pylist()}
    )
    counts = Counter(
        images_reused=states["image"],
        images_failed=states["failed"],
        files_skipped=states["skipped"],
        newly_failed=len(rows.filter(field("news"))),
        files_removed=sum(d.state == "image" and state == "deleted" for d, state in gone),
    )
    restated = rows.filter(field("restate"))
    restated = restated.select(["path", "state", "cached_stamp", "sha256", "reason"])
    changes = [
        restated.rename_columns(_CHANGES.names).cast(_CHANGES),
        changes_table([(departure.path, state, "", None, None) for departure, state in gone]),
    ]
    pending = rows.filter(field("pending")).select(["path", "stamp", "sha256", "reason"])
    return Survey(pending, pa.concat_tables(changes), counts)


def known_members(workspace: Workspace) -> KnownMembers:
    """Look containers up in the log, so that an unchanged one need not be opened."""

    @cache
    def load() -> tuple[dict[tuple[str, str], str], dict[tuple[str, str], list[str]]]:
        rows = query(
            workspace,
            "SELECT path, stamp, any_value(reason) FILTER (state = 'container') AS holds "
            "FROM raw.sightings WHERE state = 'container' OR contains(path, '!/') "
            "GROUP BY ALL ORDER BY min(seen_at), path",
        )
        sizes, members = {}, defaultdict(list)
        for path, stamp, holds in zip(*rows.to_pydict().values(), strict=True):
            if holds:
                sizes[path, stamp] = holds
            else:
                members[split_member(path)[0], stamp].append(path)
        return sizes, members

    def look_up(container: str, stamp: str) -> list[str] | None:
        sizes, members = load()
        found = members[container, stamp]
        return found if sizes.get((container, stamp)) == _holds(len(found)) else None

    return look_up


def _holds(count: int) -> str:
    return f"holds {count} files"


def _as_table(listing: Listing) -> pa.Table:
    """Files have no state yet; containers and what could not be listed have theirs."""
    noted = [(path, "failed", "", None, reason) for path, reason in listing.unreadable.items()]
    noted += [
        (p, "container", stamp, None, _holds(n)) for p, (stamp, n) in listing.containers.items()
    ]
    files = pa.table(
        {
            "path": pa.array(listing.files.keys(), pa.string()),
            "stamp": pa.array(listing.files.values(), pa.string()),
        }
    )
    table = pa.concat_tables([files, changes_table(noted)], promote_options="default")
    return table.append_column("position", pa.array(range(len(table)), pa.int64()))
