"""Compares a listing with the workspace, to find the work that is left and what has changed."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress
from os.path import commonprefix
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from cutline.formats.locations import split_member
from cutline.formats.signatures import is_named_as_photo
from cutline.storage.database import query
from cutline.storage.kept_out import KeptOut
from cutline.storage.runs import now
from cutline.storage.schema.captions import FILE_LOG
from cutline.storage.tables import TIME
from cutline.storage.workspace import Workspace

from .departures import Departure, classify_departures
from .ignored import FORGOTTEN, are_sidecars, skipped_kind
from .listing import KnownMembers, Listing

_CHANGES = pa.schema([(n, pa.string()) for n in ("path", "state", "stamp", "sha256", "reason")])

Outstanding = Callable[[pa.ChunkedArray], tuple[ArrayLike, ArrayLike]]
"""Says of each hash whether a stage has work left on it, and whether one has failed."""


@dataclass(frozen=True)
class Scope:
    """Whose files these are. Only an archive's are shown in `captions` and `failures`."""

    key: str
    archive: bool

    def record(self, workspace: Workspace, run_id: str | None, changes: pa.Table) -> None:
        """Add rows of path, state, stamp, sha256 and reason to the log of files."""
        common = {
            "scope": pa.scalar(self.key),
            "archive": pa.scalar(self.archive),
            "run_id": pa.scalar(run_id, pa.string()),
            "seen_at": pa.scalar(now(), TIME),
        }
        for name, value in common.items():
            changes = changes.append_column(name, pa.repeat(value, len(changes)))
        FILE_LOG.append(workspace, changes)


@dataclass(frozen=True)
class Pending:
    """A file with work left. If it is unchanged, its hash or the reason it failed is known."""

    path: str
    stamp: str
    sha256: str | None = None
    reason: str | None = None
    is_sidecar: bool = field(default=False, kw_only=True)

    @property
    def is_photo(self) -> bool:
        """As far as can be told without reading it."""
        return bool(self.sha256) or is_named_as_photo(self.path)


@dataclass(frozen=True)
class Changes:
    pending: pa.Table
    changes: pa.Table
    """What can be recorded without reading anything."""
    counts: Counter[str]
    """Of the files with no work left, named as the fields of a `Run`."""

    def removed(self) -> list[str]:
        paths: list[str] = self.changes.filter(pc.field("state") == "deleted")["path"].to_pylist()
        return paths

    def photos(self) -> list[int]:
        """Return the places in `pending` of photos, as opposed to sidecars and other files."""
        files = (file for shard in self.shards(10_000) for file in shard)
        return [at for at, file in enumerate(files) if file.is_photo]

    def sample(self, count: int) -> "Changes":
        """Keep the work on that many photos, spread over all that wait."""
        if len(photos := self.photos()) <= count:
            return self
        places = sorted(random.Random(0).sample(photos, count))
        return replace(self, pending=self.pending.take(places))

    def shards(self, size: int) -> Iterator[list[Pending]]:
        for start in range(0, len(self.pending), size):
            yield [Pending(**row) for row in self.pending.slice(start, size).to_pylist()]


def changes_table(rows: Sequence[Sequence[str | None]]) -> pa.Table:
    """Make a table from rows of path, state, stamp, sha256 and reason."""
    return pa.table(list(zip(*rows, strict=True)) or [()] * len(_CHANGES), schema=_CHANGES)


def find_changes(
    workspace: Workspace,
    scope: Scope,
    listing: Listing,
    outstanding: Outstanding,
    *,
    retry_failed: bool = False,
    large_folder: int | None = None,
) -> Changes:
    """Find the files that are new or changed, or on which some stage has work left.

    Raises if a folder of `large_folder` photos has been emptied; None accepts any loss.
    """
    listed, field = _as_table(listing), pc.field
    same = query(workspace, _sql("unchanged"), {"scope": scope.key}, listing=listed)
    # While shards are being merged, an entry can be there twice.
    same = same.take(np.unique(same["position"].to_numpy(), return_index=True)[1])
    is_same = np.zeros(len(listed), bool)
    is_same[same["position"].to_numpy()] = True
    for name in ("path", "stamp"):
        same = same.append_column(name, listed[name].filter(is_same))
    roots = [source.root for source in listing.sources]
    parameters = {
        "scope": scope.key,
        "archive": scope.archive,
        "retry": retry_failed,
        "within": commonprefix(roots) if roots else None,  # noqa: RUF071  Only a coarse filter.
    }
    unknown, forgotten = _without_forgotten(workspace, listed.filter(~is_same))
    rows = query(workspace, _sql("changed"), parameters, listing=unknown, unchanged=same)
    rows = rows.sort_by("position")

    absent = rows.filter(~field("listed") | (field("noted") & (field("shown_state") == "image")))
    departures = [
        Departure(*row.values())
        for row in absent.select(["path", "in_scope", "shown_state", "shown_stamp"]).to_pylist()
    ]
    others = rows.filter(field("listed")).select([*same.column_names, "reason", "noted", "unread"])
    found = pa.concat_tables([same, others], promote_options="permissive")
    columns = ["path", "stamp", "state"]
    present = pa.concat_tables(
        [same.select(columns), others.filter(~field("noted")).select(columns)]
    )
    gone = classify_departures(
        departures, listing, present, large_folder if scope.archive else None
    )

    is_image = pc.fill_null(pc.equal(found["state"], "image"), False).to_numpy()
    is_pending, has_failed = (np.asarray(mask) & is_image for mask in outstanding(found["sha256"]))
    is_pending |= pc.fill_null(found["unread"], False).to_numpy()
    settled = found["state"].filter(~is_pending).value_counts().to_pylist()
    states = Counter({entry["values"]: entry["counts"] for entry in settled})
    failed = int((has_failed & ~is_pending).sum())
    counts = Counter(
        images_reused=states["image"] - failed,
        images_failed=states["failed"] + failed,
        newly_failed=len(rows.filter(field("news"))),
        files_removed=sum(d.state == "image" and state == "deleted" for d, state in gone),
    )
    found = found.append_column("is_sidecar", are_sidecars(found["path"]))
    skipped = found.select(["path", "state", "is_sidecar"]).filter(~is_pending)
    skipped = skipped.filter((field("state") == "skipped") & ~field("is_sidecar"))
    counts.update(map(skipped_kind, skipped["path"].to_pylist()), files_skipped=len(skipped))
    counts.update({FORGOTTEN: forgotten, "files_skipped": forgotten} if forgotten else {})
    restated = rows.filter(field("restate"))
    restated = restated.select(["path", "state", "cached_stamp", "sha256", "reason"])
    changes = [
        restated.rename_columns(_CHANGES.names).cast(_CHANGES),
        changes_table([(departure.path, state, "", None, None) for departure, state in gone]),
    ]
    pending = found.filter(is_pending).sort_by("position")
    pending = pending.select(["path", "stamp", "sha256", "reason", "is_sidecar"])
    return Changes(pending, pa.concat_tables(changes), counts)


def _without_forgotten(workspace: Workspace, files: pa.Table) -> tuple[pa.Table, int]:
    """Also count the photos among them. They are in no log, so a file that is need not be asked."""
    if not (kept_out := KeptOut.of(workspace)):
        return files, 0
    paths, stamps = files["path"].to_pylist(), files["stamp"].to_pylist()
    is_out = np.fromiter(map(kept_out.skips, paths, stamps), bool)
    return files.filter(~is_out), sum(map(is_named_as_photo, compress(paths, is_out)))


def _sql(name: str) -> str:
    return (Path(__file__).parent / "queries" / f"{name}.sql").read_text(encoding="utf-8")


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
    return table.append_column("position", pa.array(np.arange(len(table))))
