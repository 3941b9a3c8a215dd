"""The loop that captioning and embedding share: one task for each shard of pending files."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain

from cutline.archive.changes import Changes
from cutline.models.devices import run_device
from cutline.pipeline.feeders import Feeders, feeder_count
from cutline.pipeline.job import Advance, Job, Tally
from cutline.pipeline.reading import Opened
from cutline.progress import progress
from cutline.tasks.stages import collect_shard, coordinator_of, process_shard, release

from .cluster import LOCAL
from .server import start_early


@contextmanager
def warmed_up(job: Job, found: Changes) -> Iterator[None]:
    """Record what needs no reading, and load the models while Prefect's server starts."""
    job.scope.record(job.workspace, job.run_id, found.changes)
    try:
        if len(found.pending):
            start_early()
            if not (job.run.ray or _feeders(job, found)):
                coordinator_of(job).executor.warm_up(next(found.shards(64)))
        yield
    finally:
        release(job)


def work_through(job: Job, found: Changes, label: str) -> Iterator[Tally]:
    """Yield each shard's tally as it is stored."""
    size = job.run.shard_on(run_device(job.run))
    with progress(label, len(found.photos())) as advance:
        if (job.run.ray or _feeders(job, found)) and len(found.pending):
            yield from _on_workers(job, found, size, advance)
        else:
            yield from (process_shard(job, files, advance) for files in found.shards(size))


def _feeders(job: Job, found: Changes) -> int:
    return feeder_count(job.stages, job.run, len(found.pending))


def _on_workers(job: Job, found: Changes, size: int, advance: Advance) -> Iterator[Tally]:
    from cutline.pipeline.remote import Dispatcher, Worker

    from .workers import Workers

    run, is_over = job.run, False
    batch_size = min(size, run.batch_on(run_device(run)))
    dispatcher = Dispatcher(coordinator_of(job), batch_size, same_disk=run.ray in (None, LOCAL))
    files = chain.from_iterable(found.shards(size))
    most = math.ceil(len(found.pending) / batch_size)
    workers = (
        Workers(partial(Worker, job.stages, run), run, job.workspace, most)
        if run.ray
        else Feeders(job.stages, run, _feeders(job, found))
    )
    with workers, closing(dispatcher.batches(files, workers.spread)) as batches:

        def shard() -> Iterator[list[Opened]]:
            nonlocal is_over
            count = 0
            for batch in batches:
                yield batch
                if (count := count + len(batch)) >= size:
                    return
            is_over = True

        if isinstance(workers, Workers):
            workers.fit_to_cards(Worker.load)
        while not is_over:
            yield collect_shard(job, shard(), advance)
