"""Captioning: sources -> listing -> survey -> one task per shard -> a recorded run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..archive.changes import Changes, Scope, find_changes, known_members
from ..archive.departures import CONFIRM
from ..archive.listing import Listing, list_files, list_sources
from ..archive.sources import Source, resolve_sources
from ..captioners.plan import Plan, plan_captioning
from ..configs.load import as_json, load_settings
from ..configs.settings import Settings
from ..errors import CutlineError, UsageError
from ..hashing import digest
from ..pipeline.executor import Job
from ..progress import notice
from ..storage.database import query
from ..storage.runs import Run, close_abandoned, environment, exclusive, find_runs, record_stop
from ..storage.upkeep import maintain
from ..storage.vectors import VectorStore
from ..storage.workspace import Workspace
from .engine.cluster import check_ray
from .engine.runtime import flow, publish_summary
from .engine.shards import work_through

_SHOWN = 20


def caption(
    paths: str | Path | Sequence[str | Path],
    captioner: str | None = None,
    memory: str | Sequence[str] | None = None,
    model: str | Sequence[str] | None = None,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workspace: str | Path | None = None,
    *,
    retry_failed: bool = False,
    confirm_removals: bool = False,
    dry_run: bool = False,
) -> Run:
    """Caption whatever in `paths` has no caption yet, and bring `captions` up to date."""
    home = Workspace.open(workspace)
    settings = load_settings(
        Settings, config, overrides, captioner=captioner, memory=memory, model=model
    )
    sources = check_sources(paths, home, confirm_removals)
    check_ray(settings.run)
    plan = plan_captioning(settings, home)
    names = sorted(map(str, sources))
    scope = Scope(digest(names), archive=True)

    def scan() -> tuple[Listing, Changes]:
        listing = list_sources(sources, known_members(home), exclude=home.root)
        limit = None if confirm_removals else settings.run.large_folder
        found = _changes(home, scope, listing, plan, retry_failed=retry_failed, large_folder=limit)
        if not (listing.files or found.counts["files_removed"]):
            raise _nothing_found(names, listing)
        return listing, found

    if dry_run:
        return _rehearse(_new_run(plan, scope, names), scan()[1])
    with exclusive(home.create(), scope.key, plan.recipe):
        run = _new_run(plan, scope, names)
        listing, found = scan()
        folders = tuple(source.root for source in listing.sources if source.kind == "folder")
        job = Job(home, scope, settings.run, plan.encoder, plan, folders, run.run_id)
        return _caption(run, job, found)


def benchmark_captions(
    paths: Sequence[str | Path], settings: Settings, workspace: Workspace, dataset: str
) -> Run:
    """Caption exactly these files into `run_captions`, leaving `captions` and `failures` alone.

    If a completed run did the same, and no file has changed since, that run is returned.
    """
    plan = plan_captioning(settings, workspace)
    listing = list_files(paths)
    scope = Scope(digest(sorted([*listing.files, *listing.unreadable])), archive=False)
    with exclusive(workspace.create(), scope.key, plan.recipe):
        run = replace(_new_run(plan, scope, []), dataset=dataset)
        found = _changes(workspace, scope, listing, plan)
        if not (len(found.pending) or len(found.changes)) and (same := _earlier(workspace, run)):
            return same
        job = Job(workspace, scope, settings.run, plan.encoder, plan, (), run.run_id)
        return _caption(run, job, found)


@flow("caption")
def _caption(run: Run, job: Job, found: Changes) -> Run:
    """Embed and caption the files that have no caption yet."""
    close_abandoned(job.workspace, run)
    run = _counted(run, found.counts).save(job.workspace)
    try:
        for tally in work_through(job, found, "Captioning"):
            run = _counted(run, tally)
        run = run.ended("completed").save(job.workspace)
    except BaseException as cause:
        record_stop(job.workspace, run, cause)
        raise
    maintain(job.workspace)
    publish_summary("caption-summary", run.summary())
    return run


def check_sources(
    paths: str | Path | Sequence[str | Path], workspace: Workspace, confirm_removals: bool = False
) -> list[Source]:
    """Resolve each PATH. One that is missing is a mistake, or an archive that has gone away."""
    sources = resolve_sources([paths] if isinstance(paths, str | Path) else paths)
    for source in (source for source in sources if source.kind == "missing"):
        held = query(
            workspace,
            "SELECT count(*) AS photos FROM files WHERE state = 'image' "
            "AND (path = $1 OR starts_with(path, $1 || '/') OR starts_with(path, $1 || '!/'))",
            [source.root],
        )["photos"][0].as_py()
        if not held:
            raise UsageError(f"{source} does not exist. Name a folder, a file or a pattern.")
        if not confirm_removals:
            raise CutlineError(
                f"{source} held {held:,} photos and cannot be reached, so nothing was changed.\n"
                f"Check that its drive is mounted. {CONFIRM}"
            )
    return sources


def _changes(
    home: Workspace, scope: Scope, listing: Listing, plan: Plan, **options: Any
) -> Changes:
    vectors = VectorStore.of(home, plan.encoder).shards if plan.encoder else None
    return find_changes(home, scope, listing, plan.recipe, vectors, **options)


def _nothing_found(names: list[str], listing: Listing) -> CutlineError:
    if not listing.unreadable:
        return UsageError(f"There are no files in {', '.join(names[:3])}. Check the path.")
    path, reason = next(iter(listing.unreadable.items()))
    return CutlineError(f"No file of {names[0]} could be found: {path} {reason}.")


def _new_run(plan: Plan, scope: Scope, sources: list[str]) -> Run:
    return Run(
        kind="archive" if scope.archive else "benchmark",
        captioner=plan.settings.captioner,
        recipe=plan.recipe,
        scope=scope.key,
        sources=sources,
        settings=as_json(plan.settings),
        provenance={"ingredients": plan.ingredients, "device": plan.device} | environment(),
        memory=plan.memory_label,
        model=plan.model_label,
    )


def _counted(run: Run, tally: Mapping[str, float]) -> Run:
    sums: dict[str, Any] = {name: getattr(run, name) + more for name, more in tally.items()}
    sums |= {name: int(value) for name, value in sums.items() if not name.endswith("seconds")}
    return replace(run, **sums)


def _earlier(workspace: Workspace, run: Run) -> Run | None:
    done = find_runs(
        workspace,
        "status = 'completed' AND scope = $1 AND recipe = $2 "
        "AND finished_at >= (SELECT max(seen_at) FROM raw.sightings WHERE scope = $1)",
        run.scope,
        run.recipe,
    )
    labels = (run.dataset, run.memory, run.model)
    return next((r for r in done if (r.dataset, r.memory, r.model) == labels), None)


def _rehearse(run: Run, found: Changes) -> Run:
    """Name the first few files of each kind of work, and count them all."""
    for row in found.pending.slice(0, _SHOWN).to_pylist():
        action = "try again" if row["reason"] else "caption" if row["sha256"] else "read"
        notice(f"Would {action} {row['path']}")
    for path in found.removed()[:_SHOWN]:
        notice(f"Would remove {path}")
    return replace(_counted(run, found.counts), status="dry-run", images_new=len(found.pending))
