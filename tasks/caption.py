"""The task that embeds and captions one shard of files."""

from collections.abc import Sequence

from ..archive.changes import Pending
from ..pipeline.executor import Advance, Job, Tally, Worker
from .runtime import task

_workers: dict[Job, Worker] = {}


@task
def caption_shard(job: Job, files: Sequence[Pending], advance: Advance) -> Tally:
    """The process keeps its worker, and so its models, from one shard of a job to the next."""
    if job not in _workers:
        _workers[job] = Worker(job)
    steps: list[int] = []

    def step(count: int) -> None:
        steps.append(count)
        advance(count)

    try:
        return _workers[job].process(files, step)
    except Exception:
        advance(-sum(steps))  # A retry starts the shard again.
        raise


@task
def caption_remotely(job: Job, files: Sequence[Pending]) -> tuple[int, Tally]:
    """On a cluster, where no progress bar is in reach and no flow says when a job is over."""
    for earlier in [other for other in _workers if other != job]:
        release(earlier)
    return len(files), caption_shard(job, files, lambda _: None)


def release(job: Job) -> None:
    """Let go of a job's models and open files."""
    if worker := _workers.pop(job, None):
        worker.loader.reader.close()
