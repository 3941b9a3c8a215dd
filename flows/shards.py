"""The loop that captioning and embedding share: one task for each shard of pending files."""

from collections.abc import Iterator

from ..progress import progress
from ..storage.survey import Survey
from ..tasks.caption import caption_shard, release
from ..tasks.worker import Job, Tally


def work_through(job: Job, found: Survey, label: str) -> Iterator[Tally]:
    """Record what the survey already knows, then yield each shard's tally as it is stored."""
    job.scope.record(job.workspace, job.run_id, found.changes)
    try:
        with progress(label, len(found.pending)) as advance:
            for files in found.shards(job.run.shard_size):
                yield caption_shard(job, files, advance)
    finally:
        release(job)
