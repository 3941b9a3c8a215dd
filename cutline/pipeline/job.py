"""Stores what the executor makes of a run's shards: each stage's rows, then what each file is."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from cutline.archive.changes import Pending, Scope, changes_table
from cutline.archive.ignored import FORGOTTEN, skipped_kind
from cutline.archive.sources import is_reachable
from cutline.configs.run import RunSettings
from cutline.errors import CutlineError
from cutline.storage.workspace import Workspace

from .executor import Executor
from .keeping_out import admitted
from .reading import Opened
from .stage import Stage

Advance = Callable[[int], None]
Tally = defaultdict[str, float]
"""Counts by name. Each stage has three: `STAGE made`, `STAGE reused` and `STAGE seconds`."""

_SAVE_EVERY_SECONDS = 60


@dataclass(frozen=True)
class Job:
    """What all of a run's shards share."""

    workspace: Workspace = field(compare=False)
    scope: Scope = field(compare=False)
    run: RunSettings = field(compare=False)
    stages: Sequence[Stage] = field(compare=False)
    retry: bool = False
    folders: tuple[str, ...] = field(default=(), compare=False)
    run_id: str | None = None
    token: uuid.UUID = field(default_factory=uuid.uuid4)


class Coordinator:
    """One serves all of a job's shards, and is all that stores them."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.executor = Executor(job.stages, job.run, retry=job.retry)
        self._left_out = 0

    def process(self, files: Sequence[Pending], advance: Advance) -> Tally:
        """Compute a shard in this process, and store it."""
        return self.store(self.executor.batches(files), advance, self.executor.compute)

    def store(
        self,
        batches: Iterable[list[Opened]],
        advance: Advance,
        compute: Callable[[list[Opened]], None] = lambda _: None,
    ) -> Tally:
        """Workers' batches come computed. Whatever stops them, what was finished is stored."""
        self.executor.refresh()
        seen: list[Opened] = []
        saved = time.monotonic()
        tally: Tally = defaultdict(float)
        try:
            for found in batches:
                batch = self.admitted(found)
                seen += (replace(one, data=b"", pictures={}) for one in batch)
                compute(batch)
                advance(sum(one.file.is_photo for one in found))
                if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                    self._save(seen, tally)
                    saved = time.monotonic()
        finally:
            self._save(seen, tally)
        return tally

    def admitted(self, batch: Sequence[Opened]) -> list[Opened]:
        """Leave out the photos that have been forgotten."""
        kept = admitted(self.job.workspace, batch, self.executor.ledgers)
        self._left_out += len(batch) - len(kept)
        return kept

    def _save(self, seen: list[Opened], tally: Tally) -> None:
        seen[:] = self.admitted(seen)
        for name in ("files_skipped", FORGOTTEN) if self._left_out else ():
            tally[name] += self._left_out
        self._left_out = 0
        ledgers = self.executor.ledgers
        broken = [error for ledger in ledgers.values() if (error := ledger.drop_if_broken())]
        sound = []
        for key in (one.sha256 for one in seen if one.sha256):
            failed = [ledger for ledger in ledgers.values() if ledger.failed(key)]
            tally["images_failed"] += bool(failed)
            tally["newly_failed"] += any(ledger.failed_anew(key) for ledger in failed)
            if not failed:
                sound.append(key)
        for name, ledger in ledgers.items():
            tally[f"{name} reused"] += len(sound) - len(ledger.fresh.keys() & sound)
            tally[f"{name} made"] += ledger.save(self.job.run_id)
            tally[f"{name} seconds"] += self.executor.seconds.pop(name, 0)
        self._record(seen, tally)
        seen.clear()
        if broken:
            raise broken[0]

    def _record(self, seen: Sequence[Opened], tally: Tally) -> None:
        unread = [one.file.path for one in seen if one.unread]
        for folder in self.job.folders if unread else ():
            if any(path.startswith(f"{folder}/") for path in unread) and not is_reachable(folder):
                raise CutlineError(
                    f"{folder} became unreachable during the run.\n"
                    "Run this again when it is back: what was finished is kept."
                )
        news = [o for o in seen if (o.sha256, o.reason) != (o.file.sha256, o.file.reason)]
        rows = [
            (o.file.path, o.state, "" if o.unread else o.file.stamp, o.sha256, o.reason)
            for o in news
        ]
        self.job.scope.record(self.job.workspace, self.job.run_id, changes_table(rows))
        tally["images_failed"] += sum(one.state == "failed" for one in seen)
        tally["newly_failed"] += sum(o.state == "failed" and not o.file.reason for o in news)
        for one in seen:
            if one.state == "skipped" and not one.file.is_sidecar:
                tally["files_skipped"] += 1
                tally[skipped_kind(one.file.path)] += 1
