"""The task that embeds and captions one shard of files."""

from collections.abc import Sequence

from ..storage.survey import Pending
from .runtime import task
from .worker import Advance, Job, Tally, Worker

_workers: dict[Job, Worker] = {}


@task
def caption_shard(job: Job, files: Sequence[Pending], advance: Advance) -> Tally:
    """The process keeps its worker, and so its models, from one shard of a job to the next."""
    if job not in _workers:
        _workers[job] = Worker(job)
    return _workers[job].process(files, advance)


def release(job: Job) -> None:
    """Let go of a job's models and open files."""
    if worker := _workers.pop(job, None):
        worker.loader.reader.close()
