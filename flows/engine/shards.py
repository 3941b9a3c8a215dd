"""The loop that captioning and embedding share: one task for each shard of pending files."""

from collections.abc import Iterator
from functools import partial

from ...archive.changes import Changes
from ...pipeline.executor import Job, Tally
from ...progress import progress
from ...tasks.caption import caption_remotely, caption_shard, release
from .cluster import spread


def work_through(job: Job, found: Changes, label: str) -> Iterator[Tally]:
    """Record what the survey already knows, then yield each shard's tally as it is stored."""
    job.scope.record(job.workspace, job.run_id, found.changes)
    try:
        with progress(label, len(found.pending)) as advance:
            shards = found.shards(job.run.shard_on(job.device))
            if job.run.ray and len(found.pending):
                for count, tally in spread(
                    (partial(caption_remotely, job, s) for s in shards), job.run
                ):
                    advance(count)
                    yield tally
            else:
                yield from (caption_shard(job, files, advance) for files in shards)
    finally:
        release(job)
