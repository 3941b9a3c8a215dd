"""The tasks that take one shard of files through a job's stages, here or on workers."""

from collections.abc import Iterable, Sequence
from functools import partial

from cutline.archive.changes import Pending
from cutline.pipeline.job import Advance, Coordinator, Job, Tally
from cutline.pipeline.reading import Opened

from .runtime import Opaque, task, tracked

_coordinators: dict[Job, Coordinator] = {}


def coordinator_of(job: Job) -> Coordinator:
    """It is kept, with any models that it has loaded, from one shard of a job to the next."""
    if job not in _coordinators:
        _coordinators[job] = Coordinator(job)
    return _coordinators[job]


@task
def process_shard(job: Job, files: Sequence[Pending], advance: Advance) -> Tally:
    steps: list[int] = []

    def step(count: int) -> None:
        steps.append(count)
        advance(count)

    try:
        return coordinator_of(job).process(files, step)
    except Exception:
        advance(-sum(steps))  # A retry starts the shard again.
        raise


def collect_shard(job: Job, batches: Iterable[list[Opened]], advance: Advance) -> Tally:
    """Prefect must not try this again: workers' batches come once, and have had their retries."""
    once = tracked("collect_shard").with_options(retries=0)
    tally: Tally = once(Opaque(partial(coordinator_of(job).store, batches, advance))).value
    return tally


def release(job: Job) -> None:
    """Let go of a job's models and open files."""
    if coordinator := _coordinators.pop(job, None):
        coordinator.executor.loader.reader.close()
