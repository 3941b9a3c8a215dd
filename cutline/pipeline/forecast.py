"""Says how long a long run will take, and what would be quicker."""

import os

from cutline.archive.changes import Changes
from cutline.progress import notice
from cutline.storage.database import query
from cutline.storage.runs import Run

from .captioning import captioning
from .job import Job
from .ledger import undone_by_stage
from .planning import with_inputs

LONG_SECONDS = 120
_CORE_SECONDS = {"fast": 0.35, "good": 3.3, "best": 14.0}
"""For one photo, until the workspace has a run to go by. From docs/results.md.

`best` is an estimate: it reads five views where `good` reads one.
"""
_FEWEST = 16
_MOST_CORES = 16


def forecast(job: Job, run: Run, found: Changes) -> None:
    plan = captioning(job.stages).plan
    local = run.captioner == "meacap-plus" and plan.device == "cpu" and not job.run.ray
    quality = plan.settings.quality or "fast"
    cores = min(os.cpu_count() or 1, _MOST_CORES)
    if len(found.pending) * _CORE_SECONDS["best"] < LONG_SECONDS:
        return
    each = _measured(job, run) or (_CORE_SECONDS[quality] / cores if local else 0)
    if each * len(found.pending) < LONG_SECONDS:
        return
    stage, hashes = captioning(job.stages), found.pending["sha256"].take(found.photos())
    lacking = undone_by_stage(with_inputs(stage), hashes)[stage]
    if (seconds := each * (count := int(lacking.sum()))) < LONG_SECONDS:
        return
    said = f"{count:,} photos will take about {span(seconds)}"
    said += " of one worker's time." if job.run.ray else "."
    if local and quality in ("good", "best"):
        quicker = seconds * _CORE_SECONDS["fast"] / _CORE_SECONDS[quality]
        said += f" --quality fast would take about {span(quicker)}."
    elif plan.picture:
        said += " meacap-plus at --quality fast is quicker."
    notice(f"{said} You can stop at any time, and go on later.")


def _measured(job: Job, run: Run) -> float | None:
    """Seconds for one photo in the last run of this kind on this sort of device."""
    if not job.workspace.marker.exists():
        return None
    rows = query(
        job.workspace,
        "SELECT (embedding_seconds + captioning_seconds) / images_new FROM runs "
        "WHERE captioner = $1 AND model IS NOT DISTINCT FROM $2 AND (provenance ->> 'device') = $3 "
        "AND images_new >= $4 ORDER BY started_at DESC LIMIT 1",
        [run.captioner, run.model, run.provenance["device"], _FEWEST],
    )
    return next(iter(rows[0].to_pylist()), None)


def span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return "a minute"
