"""The one flow that runs an archive: caption -> export -> back up -> notify -> record the end.

`archive run`, `archive serve`, `schedule` and the deployments only trigger it.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cutline.archive.routine import find_zone, no_schedule, send
from cutline.archive.saved import Archive, find_archive, list_archives
from cutline.archive.service import serve
from cutline.archive.sources import Paths, check_sources, resolve_sources
from cutline.archive.status import RunOutcome, new_trouble, outcomes
from cutline.backups.backup import backup
from cutline.configs.choices import Choices, Names, Overrides
from cutline.errors import CutlineError, UsageError, hides_interrupt
from cutline.exports.export import export
from cutline.formats.locations import unlabel
from cutline.formats.text import named_encoding
from cutline.hashing import digest
from cutline.progress import notice
from cutline.storage.runs import Run, now, told
from cutline.storage.workspace import Workspace

from .caption import caption_runs
from .engine.display import publish
from .engine.runtime import connected, notify_block
from .engine.server import start_early, without_analytics

_MOST_PARAMETER_BYTES = 512 << 10


def run_archive(name: str, workspace: str | Path | None = None, **options: Any) -> Run:
    """Caption a saved archive its own way, make its exports, back up, and tell of any failure.

    `options` are `retry_failed`, `confirm_removals`, `refresh`, `limit` and `dry_run`.
    """
    home = Workspace.open(workspace)
    return _run(home, find_archive(home, name), Choices(), options)


def run_archives(
    names: Sequence[str], workspace: str | Path | None, **options: Any
) -> Iterator[Run]:
    """Run those that are named, or all. One that fails does not hold up the others."""
    if not (names := names or [archive.name for archive in list_archives(workspace)]):
        raise UsageError("There is no saved archive. `cutline archive add` saves one.")
    errors = []
    for name in names:
        try:
            yield run_archive(name, workspace, **options)
        except CutlineError as error:
            errors.append(error)
    if errors:
        worst, *others = sorted(errors, key=lambda error: error.exit_status)
        for other in others:
            notice(f"Error: {other}")
        raise worst


def run_paths(
    paths: Sequence[str], choices: Choices, home: Workspace, **options: Any
) -> Iterator[Run]:
    """Run each saved archive that `paths` name in full. Any other path is only captioned."""
    labels = list(paths)
    with suppress(CutlineError, OSError):  # The run meets this again, and records it.
        labels = [str(source) for source in resolve_sources([*map(unlabel, paths)])]
    for archive in list_archives(home.root):
        if set(archive.paths) <= set(labels):
            labels = [label for label in labels if label not in archive.paths]
            yield _run(home, archive, choices, options)
    if labels or not paths:
        rest = [*map(unlabel, labels)]
        yield from caption_runs(rest, choices, home.root, unattended=True, **options)


def _run(home: Workspace, archive: Archive, choices: Choices, options: dict[str, Any]) -> Run:
    started, paths, run = now(), [*map(unlabel, archive.paths)], None
    runs = caption_runs(paths, choices, home.root, unattended=True, **options)
    if options.get("dry_run"):
        return [*runs][-1]
    try:
        *_, run = runs
        refused = list(_export(home, archive)) if run.images_new + run.images_reused else []
    except Exception as error:
        if not hides_interrupt(error):
            # People go on deciding while the photos' drive is away.
            faults = "\n".join(filter(None, [told(error), _back_up(home, archive)]))
            conclude(home, archive, RunOutcome(started, run.run_id if run else None, faults))
        raise
    warning = new_trouble(run.newly_failed, refused, outcomes(home, archive))
    fault = _back_up(home, archive)
    conclude(home, archive, RunOutcome(started, run.run_id, fault, warning, len(refused)))
    if fault:
        notice(run.summary())
        raise CutlineError(fault)
    return run


def _back_up(home: Workspace, archive: Archive) -> str | None:
    """Return what went wrong, if anything."""
    try:
        if archive.routine.backup:
            notice(str(backup(archive.routine.backup, workspace=home.root)))
    except (CutlineError, OSError) as error:
        return f"No backup was made. {told(error)}"
    return None


def _export(home: Workspace, archive: Archive) -> Iterator[str]:
    """Yield each photo that an export refused, with the reason."""
    folder = unlabel(archive.folder or "")
    for wanted in archive.routine.exports:
        kind, _, output = wanted.partition("=")
        done = export(
            kind,
            output or None,
            under=None if Path(folder).is_file() else folder or None,
            status=archive.routine.export_status,
            allow_empty=archive.routine.export_status is not None,
            archive=archive.name,
            naming=archive.routine.naming,
            workspace=home.root,
        )
        counts = {"unchanged": done.unchanged, "kept": len(done.kept), "refused": len(done.refused)}
        rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        notice(summary := f"Export of {archive.name} as {kind}: {done.written:,} written{rest}.")
        publish("export-summary", summary)
        yield from (f"{path}: {reason}" for path, reason in done.refused.items())


def conclude(home: Workspace, archive: Archive, outcome: RunOutcome) -> None:
    """A full disk does not keep the news from being told, nor does a service that is down."""
    faults = []
    if trouble := outcome.error or outcome.warning:
        news = f"{archive.name} {'failed' if outcome.error else 'has new failures'}"
        body = f"{trouble}\nSee `cutline status`."
        faults = send(archive.routine.notify, news, body, notify_block)
    for fault in faults:
        notice(fault)
    warning = " ".join(filter(None, [outcome.warning, *faults])) or None
    with suppress(CutlineError, OSError):
        replace(outcome, warning=warning).save(home, archive)


def notify(name: str, workspace: str | Path | None = None) -> None:
    """Send a test message to those whom a saved archive tells of its failures."""
    if not (targets := find_archive(Workspace.open(workspace), name).routine.notify):
        raise UsageError(f"{name} notifies nobody. Add --notify with `cutline archive set`.")
    news, body = f"{name} sends a trial", "Its failures will be told here."
    if faults := send(targets, news, body, notify_block):
        raise CutlineError("\n".join(faults))


def serve_archives(workspace: str | Path | None = None, *, once: bool = False) -> None:
    """Run the archives that have a schedule, one at a time. With `once`, only those due now."""
    serve(Workspace.open(workspace), conclude, once)


def schedule(
    paths: Paths,
    cron: str,
    timezone: str | None = None,
    captioner: str | None = None,
    memory: Names = None,
    model: Names = None,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
    **more: Any,
) -> None:
    """Serve a Prefect deployment that captions `paths` at the times `cron` gives, until stopped.

    The paths of a saved archive also get its exports and notifications.
    """
    home, zone = Workspace.open(workspace), find_zone(timezone or None).key
    times = _first_times(cron, zone)
    choices = Choices(captioner, memory, model, config, overrides, **more)
    given = {name: value for name, value in asdict(choices).items() if value}
    given |= {"paths": [*map(str, check_sources(paths, home))], "workspace": home.root}
    parameters = _as_parameters(given | {"encoding": named_encoding()})
    for run in caption_runs(paths, choices, home.root, dry_run=True):  # A mistake shows now.
        notice(run.summary())

    start_early(scheduler=True)
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from .deployments import caption

    # Each run is a process of its own, which reports through its summary and its errors.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with connected(scheduler=True):
        notice(f"Captioning at {times} ({zone}), and so on. Ctrl-C stops.")
        caption.serve(
            name=f"schedule-{digest(parameters)[:8]}",
            schedule=Cron(cron, timezone=zone),
            parameters=parameters,
            limit=1,
            print_starting_message=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


def _as_parameters(given: dict[str, Any]) -> dict[str, Any]:
    if len(text := json.dumps(given, default=os.fspath)) > _MOST_PARAMETER_BYTES:
        raise UsageError(
            f"These paths and settings take {len(text) >> 10:,} KB, and Prefect stores 512. Name "
            "their folder, a quoted pattern or a list of them, or use `cutline archive add --cron`."
        )
    return dict(json.loads(text))


def _first_times(cron: str, zone: str) -> str:
    """Cron has dialects. Prefect keeps this schedule, so the user is shown Prefect's reading."""
    without_analytics()
    from prefect.server.schemas.schedules import CronSchedule
    from prefect.utilities.asyncutils import run_coro_as_sync

    if len(cron.split()) != 5:
        raise no_schedule(cron, "it needs five fields")
    try:
        times: Any = run_coro_as_sync(CronSchedule(cron=cron, timezone=zone).get_dates(3))
    except ValueError:
        raise no_schedule(cron, "Prefect cannot read it, or it never comes") from None
    return ", ".join(f"{time:%a %Y-%m-%d %H:%M}" for time in times)
