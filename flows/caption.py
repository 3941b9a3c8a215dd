"""Captioning: sources -> what changed -> one task per shard -> a recorded run."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from cutline.archive.changes import Changes, Scope
from cutline.archive.listing import list_files
from cutline.archive.saved import by_choices, list_archives
from cutline.archive.sources import Paths, Source, check_sources, resolve_sources
from cutline.configs.choices import Choices, Names, Overrides
from cutline.configs.settings import Settings
from cutline.errors import UsageError
from cutline.formats.locations import unlabel
from cutline.formats.text_tables import TextTable
from cutline.hashing import digest
from cutline.pipeline.captioning import (
    archive_stages,
    captioning,
    expect_catalogue_rows,
    new_run,
    plan_stages,
)
from cutline.pipeline.choices import remember, reminder, resolve
from cutline.pipeline.forecast import forecast
from cutline.pipeline.job import Job
from cutline.pipeline.runs import (
    RunRecorder,
    changes_of,
    dry_run_of,
    recorded,
    same_earlier,
    scan,
    starting,
)
from cutline.pipeline.stages.keywords import drop_other_vocabularies
from cutline.progress import notice
from cutline.storage.database import query
from cutline.storage.runs import Run, exclusive
from cutline.storage.workspace import Workspace

from .engine.cluster import check_ray
from .engine.display import for_display, name_run, publish
from .engine.runtime import flow
from .engine.server import has_own_server
from .engine.shards import warmed_up, work_through

# Hashes are in no order that matters, so the first ten are a fair sample.
_SAMPLES = """
SELECT parse_filename(min(path)), caption, coalesce(format('{:.2f}', confidence), '-')
FROM (FROM raw.results WHERE run_id = $1 AND caption IS NOT NULL ORDER BY sha256 LIMIT 10)
JOIN raw.sightings USING (sha256) WHERE scope = $2
GROUP BY sha256, caption, confidence ORDER BY 1
"""


def caption(
    paths: Paths,
    captioner: str | None = None,
    memory: Names = None,
    model: Names = None,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
    *,
    retry_failed: bool = False,
    confirm_removals: bool = False,
    dry_run: bool = False,
    limit: int | None = None,
    refresh: bool = False,
    **choices: Any,
) -> Run:
    """Caption whatever in `paths` has no caption yet, and bring `photos` up to date.

    `choices` are the command's other options: `quality`, `style`, `context`, `keywords`, `ocr`,
    `ocr_all`, `stages`, `without`, `exclude` and `reset`. A folder keeps what it was last given.
    `refresh` makes again the captions that an older recipe made.

    Paths that were last given different choices, such as those of two saved archives, get runs of
    their own. The last run is returned.
    """
    given = Choices(captioner, memory, model, config, overrides, **choices)
    options = (retry_failed, confirm_removals, dry_run, limit, refresh)
    return [*caption_runs(paths, given, workspace, *options)][-1]


def caption_runs(
    paths: Paths,
    choices: Choices,
    workspace: str | Path | None,
    retry_failed: bool = False,
    confirm_removals: bool = False,
    dry_run: bool = False,
    limit: int | None = None,
    refresh: bool = False,
    unattended: bool = False,
) -> Iterator[Run]:
    if limit is not None and limit < 1:
        raise UsageError(f"--limit cannot be {limit}. Give the number of photos to caption.")
    home = Workspace.open(workspace)

    def noted(sources: Sequence[Source]) -> AbstractContextManager[None]:
        return nullcontext() if dry_run else starting(home, sources, unattended)

    with noted([]):
        groups = by_choices(
            home, resolve_sources([paths] if isinstance(paths, str | Path) else paths)
        )
    for _, _, sources in groups:
        with noted(sources):
            if missing := [unlabel(source.root) for source in sources if source.kind == "missing"]:
                check_sources(missing, home, confirm_removals)
    for archive, earlier, sources in groups:
        with ExitStack() as held:
            with noted(sources):
                resolved = resolve(choices, earlier)
                if resolved.kept and not archive:
                    notice(reminder(resolved.kept))
                job = _plan(home, sources, resolved.settings, retry_failed, refresh)
                if not dry_run:
                    recipe = captioning(job.stages).recipe
                    held.enter_context(exclusive(home.create(), job.scope.key, recipe))
                run = new_run(job, sources)
                job, found = scan(job, sources, confirm_removals, limit)
                if not dry_run and remember(job.stages, resolved, archive, sources, bool(limit)):
                    drop_other_vocabularies(home, run.run_id, job.stages)
            forecast(job, run, found)
            run = dry_run_of(run, job, found) if dry_run else _carry_out(run, job, found)
        yield run


def _plan(
    home: Workspace, sources: Sequence[Source], settings: Settings, retry: bool, refresh: bool
) -> Job:
    check_ray(settings.run)
    stages = archive_stages(settings, home)
    if refresh:
        captioning(stages).accepted = ()
    scope = Scope(digest(sorted(map(str, sources))), archive=True)
    return Job(home, scope, settings.run, stages, retry)


def benchmark_captions(
    paths: Sequence[str | Path], settings: Settings, workspace: Workspace, dataset: str
) -> Run:
    """Caption exactly these files into `run_captions`, leaving the archive's views alone.

    If a completed run did the same, and no file has changed since, that run is returned.
    """
    stages, listing = plan_stages(settings, workspace), list_files(paths)
    scope = Scope(digest(sorted([*listing.files, *listing.unreadable])), archive=False)
    job = Job(workspace, scope, settings.run, stages, retry=True)
    with exclusive(workspace.create(), scope.key, captioning(stages).recipe):
        run, found = new_run(job, dataset=dataset), changes_of(job, listing)
        if not (len(found.pending) or len(found.changes)) and (
            same := same_earlier(workspace, run)
        ):
            return same
        return _carry_out(run, job, found)


def _carry_out(run: Run, job: Job, found: Changes) -> Run:
    """With nothing to do, Prefect hears of the run only if the user keeps a server."""
    job = replace(job, run_id=run.run_id)
    expect_catalogue_rows(job, found)
    with recorded(job, run, found) as record, warmed_up(job, found):
        if len(found.pending) or has_own_server():
            _caption(record, job, found)
    return record.run


@flow("caption", part_of="run-archive")
def _caption(record: RunRecorder, job: Job, found: Changes) -> None:
    """Take the files that have work left through the stages."""
    _name(record.run, job.workspace)
    for tally in work_through(job, found, "Captioning"):
        record.add(tally)
    _publish(record.run, job.workspace)


@for_display
def _name(run: Run, home: Workspace) -> None:
    saved = [archive.name for archive in list_archives(home.root) if archive.scope == run.scope]
    first, *rest = saved or [Path(source).name for source in run.sources] or [str(run.dataset)]
    subject = f"{first} and {len(rest):,} more" if rest else first
    facts = {"captioner": run.captioner, "quality": run.settings["quality"]}
    facts |= {"device": run.provenance["device"], "archive": "".join(saved)}
    tags = [f"{fact}:{value}" for fact, value in facts.items() if value]
    given = {"paths": run.sources[:100], "workspace": home.root, "settings": run.settings}
    name_run(f"{subject} with {run.captioner}", *tags, **given)


@for_display
def _publish(run: Run, home: Workspace) -> None:
    counts = {
        "Captioned": run.images_new,
        "Reused": run.images_reused,
        "Failed": run.images_failed,
        "Newly failed": run.newly_failed,
        "Skipped": run.files_skipped,
        "Removed": run.files_removed,
    }
    row = [f"{count:,}" for count in counts.values()]
    publish("caption-summary", TextTable(f"Run {run.run_id}", [*counts], [row]))
    if samples := query(home, _SAMPLES, [run.run_id, run.scope]).to_pylist():
        header, rows = ("Photo", "Caption", "Confidence"), [[*one.values()] for one in samples]
        publish("sample-captions", TextTable("Some of the new captions, unreviewed", header, rows))
