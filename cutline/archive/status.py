"""How each run of a saved archive ended, and so how each archive stands."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from cutline.configs.load import load_settings
from cutline.configs.run import RunSettings
from cutline.errors import CutlineError
from cutline.formats.locations import unlabel
from cutline.storage.backups import destinations
from cutline.storage.database import query
from cutline.storage.runs import find_runs, is_live, now, told
from cutline.storage.schema.stages import ARCHIVE_RUNS
from cutline.storage.workspace import Workspace

from .changes import Scope, find_changes, known_members
from .listing import list_sources
from .saved import Archive, list_archives
from .sources import UNDER, Source, check_sources, is_reachable

State = Literal["new", "ok", "running", "warning", "failed", "overdue", "unreachable"]

_GRACE = timedelta(hours=1)
_COUNTS = """
WITH own AS (SELECT path, source, flag FROM photos WHERE archive IS NOT DISTINCT FROM $name)
SELECT (SELECT count(*) FROM own WHERE source = 'machine' OR flag IS NOT NULL) AS unreviewed,
    (SELECT count(*) FROM (
        SELECT path FROM stage_failures SEMI JOIN own USING (path)
        UNION SELECT path FROM failures WHERE $name IS NULL
            OR path IN (SELECT path FROM raw.sightings WHERE scope = $scope)
    )) AS failed
"""
_SETTLED = """
WITH chosen AS (
    SELECT stage, arg_max(recipe, entry) AS recipe FROM raw.archive_recipes WHERE name = $name
    GROUP BY stage
)
SELECT sha256 FROM raw.results WHERE recipe IN (SELECT recipe FROM chosen)
    OR recipe IN (SELECT recipe FROM raw.caption_recipes WHERE own IN (SELECT recipe FROM chosen))
UNION SELECT sha256 FROM stage_failures SEMI JOIN chosen USING (recipe)
"""


@dataclass(frozen=True)
class RunOutcome:
    """A run that was interrupted has none, and so is still due."""

    started_at: datetime
    run_id: str | None = None
    error: str | None = None
    warning: str | None = None
    """What newly went wrong with single photos."""
    refused: int = 0
    """Photos for which an export could write nothing."""
    finished_at: datetime = field(default_factory=now)

    def save(self, home: Workspace, archive: Archive) -> None:
        own = {"archive": archive.name, "created_at": archive.created_at}
        ARCHIVE_RUNS.append(home, [vars(self) | own])


def outcomes(home: Workspace, archive: Archive) -> list[RunOutcome]:
    """Oldest first. One that a wrong clock put in the future would hold up every run till then."""
    log, present = ARCHIVE_RUNS.store(home).read().sort_by("entry").to_pylist(), now()
    return [
        RunOutcome(**{column.name: row[column.name] for column in fields(RunOutcome)})
        for row in log
        if (row["archive"], row["created_at"]) == (archive.name, archive.created_at)
        and row["started_at"] <= present
    ]


def new_trouble(
    newly_failed: int, refused: Sequence[str] = (), earlier: Sequence[RunOutcome] = ()
) -> str | None:
    """The warning of a run that completed. What went wrong before is not told again."""
    warnings = [f"{newly_failed:,} photos newly failed."] if newly_failed else []
    before = [outcome.refused for outcome in earlier if not outcome.error]
    if len(refused) > sum(before[-1:]):
        warnings.append(f"{len(refused):,} photos could not be exported, such as {refused[0]}")
    return " ".join(warnings) or None


def next_run(home: Workspace, archive: Archive) -> datetime | None:
    """When an archive is due. That is in the past if a time was missed."""
    starts = [outcome.started_at for outcome in outcomes(home, archive)]
    return archive.routine.due(max(starts, default=None))


@dataclass(frozen=True)
class Status:
    archive: str | None
    """None stands for all of a workspace that has no saved archive."""
    state: State
    last_success: datetime | None
    next_run: datetime | None
    waiting: int | None
    """Photos that are new, changed or without a caption. None if they were not counted."""
    failed: int
    unreviewed: int
    last_backup: datetime | None
    """When the workspace's latest backup was taken, to any destination."""
    detail: str | None

    @property
    def exit_status(self) -> int:
        return {"failed": 1, "overdue": 1, "unreachable": 1, "warning": 3}.get(self.state, 0)


def status(workspace: str | Path | None = None, *, scan: bool = True) -> list[Status]:
    """Report on each saved archive. With `scan`, list its files to count those that wait."""
    home = Workspace.open(workspace).existing()
    live = {r.run_id for r in find_runs(home, "status = 'running'") if is_live(home, r)}
    archives: list[Archive | None] = [*list_archives(home.root)]
    return [_status(home, archive, live, scan) for archive in archives or [None]]


def _status(home: Workspace, archive: Archive | None, live: set[str], scan: bool) -> Status:
    own = {"name": archive.name if archive else None, "scope": archive.scope if archive else None}
    runs = query(
        home,
        "SELECT run_id, status, error, started_at, finished_at, newly_failed, sources FROM runs "
        "WHERE kind = 'archive' AND ($1 IS NULL OR scope = $1) ORDER BY started_at",
        [own["scope"]],
    ).to_pylist()
    ended = outcomes(home, archive) if archive else []
    # Without these, `cutline caption` does all of its work.
    if not (archive and (archive.routine.exports or archive.routine.backup)):
        since = max((outcome.finished_at for outcome in ended), default=None)
        later = (run for run in runs if not since or run["started_at"] > since)
        ended += [_as_outcome(run) for run in later if run["status"] in ("completed", "failed")]
    due, last = next_run(home, archive) if archive else None, ended[-1] if ended else None
    state: State
    if any(run["run_id"] in live for run in runs):
        state, detail = "running", None
    elif last and last.error:
        state, detail = "failed", last.error
    elif runs and runs[-1]["status"] == "running":
        state, detail = "failed", "The last run was killed. Run it again: its work is kept."
    elif due and now() - due > _GRACE and not live:
        state, detail = "overdue", "Its time has passed. Is `cutline archive serve` running?"
    else:
        state, detail = (
            ("warning" if last.warning else "ok", last.warning) if last else ("new", None)
        )
    waiting = None
    try:
        paths = archive.paths if archive else runs[-1]["sources"] if runs else []
        sources = _reach(home, paths) if paths else []
        waiting = _waiting(home, archive, sources) if archive and scan else None
    except (CutlineError, OSError) as error:
        if state in ("new", "ok", "warning"):
            state, detail = "unreachable", told(error)
    success = max((outcome.finished_at for outcome in ended if not outcome.error), default=None)
    [counts] = query(home, _COUNTS, own).to_pylist()
    counts["last_backup"] = max(filter(None, destinations(home).values()), default=None)
    return Status(
        archive.name if archive else None, state, success, due, waiting, detail=detail, **counts
    )


def _as_outcome(run: dict[str, Any]) -> RunOutcome:
    warning = new_trouble(run["newly_failed"])
    return RunOutcome(
        run["started_at"], run["run_id"], run["error"], warning, 0, run["finished_at"]
    )


def _reach(home: Workspace, paths: list[str]) -> list[Source]:
    """A drive that is away leaves no folder, or an empty one where it was mounted."""
    sources = check_sources([unlabel(path) for path in paths], home)
    for root in (source.root for source in sources if source.kind == "folder"):
        held = f"SELECT path FROM photos WHERE {UNDER} LIMIT 1"
        if not is_reachable(root) and len(query(home, held, {"under": root})):
            raise CutlineError(f"{root} held photos, and shows none. Is its drive mounted?")
    return sources


def _waiting(home: Workspace, archive: Archive, sources: list[Source]) -> int:
    """As a dry run counts them, but from the recipes last chosen, so that no model is needed."""
    run = load_settings(RunSettings, None, archive.settings.get("run", {}))
    listing = list_sources(sources, known_members(home), home.root, run.exclude)
    settled = query(home, _SETTLED, {"name": archive.name})["sha256"].cast(pa.string())

    def outstanding(sha256: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        return pc.invert(pc.is_in(sha256, settled)), pc.is_in(sha256, settled[:0])

    scope = Scope(archive.scope, archive=True)
    found = find_changes(home, scope, listing, outstanding, large_folder=run.large_folder)
    return len(found.photos())
