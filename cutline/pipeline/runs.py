"""A run on an archive or a benchmark, as far as Prefect has no part in it: scan it, record it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cutline.archive.changes import Changes, find_changes, known_members
from cutline.archive.listing import Listing, list_sources
from cutline.archive.sources import Source
from cutline.errors import CutlineError, UsageError
from cutline.hashing import digest
from cutline.progress import notice
from cutline.review.catalogues.joining import join_waiting
from cutline.review.sidecars import read_sidecars
from cutline.storage.runs import Run, close_abandoned, counted, environment, find_runs, record_stop
from cutline.storage.schema.stages import ACCEPTED_RECIPES, RUN_STAGES
from cutline.storage.tables import declare
from cutline.storage.upkeep import maintain
from cutline.storage.workspace import Workspace

from .captioning import captioning
from .job import Job
from .ledger import outstanding, undone_by_stage

_SHOWN = 20
_SAMPLED_AMONG = 10_000
"""`--limit` lists about so many files, and so starts as quickly in any archive."""


@contextmanager
def starting(home: Workspace, sources: Sequence[Source], unattended: bool) -> Iterator[None]:
    """Record a run that fails before it starts. A wrong call is no run, if someone sees it."""
    names = sorted(map(str, sources))
    run = Run("archive", "", "", digest(names), names, {}, {})
    try:
        yield
    except Exception as cause:
        if unattended or not isinstance(cause, UsageError):
            record_stop(home, replace(run, provenance=environment()), cause)
        raise


def changes_of(job: Job, listing: Listing, **options: Any) -> Changes:
    undone = partial(outstanding, job.stages, job.retry)
    return find_changes(job.workspace, job.scope, listing, undone, **options)


def scan(
    job: Job, sources: Sequence[Source], confirm_removals: bool, limit: int | None = None
) -> tuple[Job, Changes]:
    """List an archive's files, and find the work that is left, on up to `limit` photos."""
    members, enough = known_members(job.workspace), limit and max(limit, _SAMPLED_AMONG)
    large = None if confirm_removals else job.run.large_folder
    while True:
        listing = list_sources(sources, members, job.workspace.root, job.run.exclude, enough)
        found = changes_of(job, listing, retry_failed=job.retry, large_folder=large)
        if not (limit and listing.cut_short and len(found.photos()) < limit):
            break
        enough = 8 * len(listing.files)  # Those listed so far were done already.
    found = found.sample(limit) if limit else found
    if not (listing.files or listing.excluded or found.counts["files_removed"]):
        names = sorted(map(str, sources))
        for path, reason in listing.unreadable.items():
            raise CutlineError(f"No file of {names[0]} could be found: {path} {reason}.")
        raise UsageError(f"There are no files in {', '.join(names[:3])}. Check the path.")
    return replace(job, folders=tuple(s.root for s in listing.sources if s.kind == "folder")), found


@dataclass
class RunRecorder:
    run: Run

    def add(self, tally: Mapping[str, float]) -> None:
        self.run = self.run.adding(tally)


@contextmanager
def recorded(job: Job, run: Run, found: Changes) -> Iterator[RunRecorder]:
    """Store a run as it starts, and again however it ends."""
    home, record = job.workspace, RunRecorder(run.adding(found.counts))
    close_abandoned(home, run)
    _record_stages(job, run)
    record.run.save(home)
    try:
        yield record
        if job.scope.archive:
            read_sidecars(home, scope=job.scope.key)
            join_waiting(home, job.scope.key)
            remarks = [remark for stage in job.stages if (remark := stage.finish(record.run))]
            record.run = replace(record.run, remarks=[*record.run.remarks, *remarks])
        record.run = record.run.ended("completed").save(home)
    except BaseException as cause:
        record_stop(home, record.run, cause)
        raise
    maintain(home)


def _record_stages(job: Job, run: Run) -> None:
    own, accepted = [], []
    for stage in job.stages:
        if stage.table:
            declare(job.workspace, stage.table)
        common = {"run_id": run.run_id, "stage": stage.name}
        own.append({**common, "recipe": stage.recipe})
        others = enumerate(stage.recipes[1:], 1)
        accepted += [{**common, "accepted": recipe, "rank": rank} for rank, recipe in others]
    RUN_STAGES.append(job.workspace, own)
    ACCEPTED_RECIPES.append(job.workspace, accepted)


def same_earlier(workspace: Workspace, run: Run) -> Run | None:
    """Find a completed run that did the same, if no file has changed since."""
    done = find_runs(
        workspace,
        "status = 'completed' AND scope = $1 AND recipe = $2 "
        "AND finished_at >= (SELECT max(seen_at) FROM raw.sightings WHERE scope = $1)",
        run.scope,
        run.recipe,
    )
    labels = (run.dataset, run.memory, run.model)
    return next((r for r in done if (r.dataset, r.memory, r.model) == labels), None)


def dry_run_of(run: Run, job: Job, found: Changes) -> Run:
    """Name the first few files of each kind of work, and count them all."""
    undone = undone_by_stage(job.stages, found.pending["sha256"])
    uncaptioned = found.pending.filter(undone[captioning(job.stages)])
    for row in uncaptioned.slice(0, _SHOWN).to_pylist():
        action = "try again" if row["reason"] else "caption" if row["sha256"] else "read"
        notice(f"Would {action} {row['path']}")
    if others := len(found.pending) - len(uncaptioned):
        notice(f"Would keep the captions of {counted(others, 'photo')}, and do other work on them.")
    for path in found.removed()[:_SHOWN]:
        notice(f"Would remove {path}")
    run = run.adding(found.counts)
    reused = run.images_reused + others
    return replace(run, status="dry-run", images_new=len(uncaptioned), images_reused=reused)
