"""Has other processes compute a job's rows. They never see the workspace, nor store anything.

A batch takes two calls. `Worker.read` finds out which images its files hold. The `Dispatcher`
looks those up, and gives `Worker.compute` what is stored of them, which returns the rest.
"""

import hashlib
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from cutline.archive.changes import Pending
from cutline.configs.run import RunSettings
from cutline.errors import PhotoError
from cutline.formats.locations import cause_of, is_url, split_member
from cutline.progress import notice

from .batches import Outcomes
from .executor import Executor
from .job import Coordinator
from .reading import HELD_BYTES, InMemory, Opened, stamped_size
from .stage import Reads, Row, Stage

R = TypeVar("R")
Exchange = Generator[Callable[[Any], Any], Any, R]
"""Yields calls to be made on one worker, and is sent what each returns."""
Prepared = Pending | Opened
"""A file that a worker is to read, or one that has been read for it."""
Work = Callable[[], Exchange[list[Opened]]]
"""Begins one batch's exchange. It is called again if the worker is lost."""

_BYTES_ALONE = {"": Reads(data=True)}
_READERS = 16
_EMPTY_FILE = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Computed:
    files: list[Opened]
    outcomes: dict[str, Outcomes]
    seconds: dict[str, float]
    """Both are by stage."""


class Worker:
    """Threads may bring it batches that share no image, so one is read as another is computed."""

    def __init__(self, stages: Sequence[Stage], run: RunSettings) -> None:
        self.executor = Executor(stages, run, stored=False)
        self._reader = replace(self.executor.loader, wanted=lambda _: _BYTES_ALONE)
        self._held: dict[uuid.UUID, list[Opened]] = {}
        self._models = ThreadPoolExecutor(1)

    def load(self) -> None:
        """Load every stage now, and not when a photo first needs it."""
        self._models.submit(self.executor.warm_up, [Pending("photo.jpg", "")]).result()

    def read(self, batch: uuid.UUID, files: Sequence[Prepared]) -> list[tuple[Opened, bool]]:
        """Read those that were not sent. Say what each file is, and if its bytes are here."""
        read = iter(list(self._reader.load(one for one in files if isinstance(one, Pending))))
        self._held[batch] = [next(read) if isinstance(one, Pending) else one for one in files]
        return [
            (replace(one, data=b""), bool(one.data) or one.sha256 == _EMPTY_FILE)
            for one in self._held[batch]
        ]

    def compute(
        self, batch: uuid.UUID, places: Sequence[int], stored: Mapping[str, Outcomes]
    ) -> Computed:
        """Take the files at these places through the stages that have nothing `stored` of them."""
        held, ledgers = self._held.pop(batch), self.executor.ledgers
        files = [held[at] for at in places]
        keys = {one.sha256 for one in files if one.sha256}
        try:
            for name, ledger in ledgers.items():
                ledger.add(stored[name])
            decoded = list(self.executor.batches(map(_in_memory, files)))
            seconds = self._models.submit(self._compute, decoded).result()
            outcomes: dict[str, Outcomes] = {}
            for name, ledger in ledgers.items():
                made = (key for key in keys if key in ledger.fresh and key not in stored[name])
                outcomes[name] = {key: _portable(ledger.fresh[key]) for key in made}
        finally:
            for ledger in ledgers.values():
                ledger.forget(keys)
        pairs = zip(files, (one for part in decoded for one in part), strict=True)
        found = [replace(new, file=old.file, data=b"", pictures={}) for old, new in pairs]
        return Computed(found, outcomes, seconds)

    def _compute(self, batches: Sequence[Sequence[Opened]]) -> dict[str, float]:
        self.executor.seconds.clear()
        for batch in batches:
            self.executor.compute(batch)
        return dict(self.executor.seconds)


def _in_memory(one: Opened) -> InMemory:
    return InMemory(one.file.path, "", one.sha256, data=one.data, orientation=one.orientation)


def _portable(outcome: Row | Exception) -> Row | Exception:
    """Not every error pickles, and a request's holds its key. Only the kind and the words go."""
    if not isinstance(outcome, Exception):
        return outcome
    kind: type[Exception] = type(type(outcome).__name__, (Exception,), {})
    return (PhotoError if isinstance(outcome, PhotoError) else kind)(cause_of(outcome))


class Dispatcher:
    """Fills a coordinator's ledgers from workers, and loads no stage itself."""

    def __init__(self, coordinator: Coordinator, size: int, same_disk: bool) -> None:
        self._executor, self._admitted = coordinator.executor, coordinator.admitted
        self._size, self._same_disk = size, same_disk
        self._reader = replace(self._executor.loader, wanted=self._bytes_wanted, threads=_READERS)
        self._workers_read = True
        self._claimed: set[str] = set()
        self._postponed: list[Pending] = []

    def batches(
        self, files: Iterable[Pending], spread: Callable[[Iterable[Work]], Iterator[list[Opened]]]
    ) -> Generator[list[Opened], None, None]:
        """Yield what the files are, in any order, once their outcomes are in the ledgers."""
        yield from spread(self._works(files))
        self._workers_read = False
        while files := self._postponed:
            self._postponed = []
            yield from spread(self._works(files))
            if len(self._postponed) == len(files):
                raise OSError("Stored rows turned out to be damaged, and must be made again.")

    def _works(self, files: Iterable[Pending]) -> Iterator[Work]:
        for batch in self._batched(self._prepared(files)):
            listed = [one if isinstance(one, Pending) else one.file for one in batch]
            yield partial(self._exchange, listed, batch)

    def _batched(self, files: Iterable[Prepared]) -> Iterator[list[Prepared]]:
        batch, size = list[Prepared](), 0
        for one in files:
            batch.append(one)
            size += stamped_size(one) if isinstance(one, Pending) else len(one.data)
            if len(batch) >= self._size or size > HELD_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _prepared(self, files: Iterable[Pending]) -> Iterator[Prepared]:
        for is_theirs, group in groupby(files, self._is_theirs):
            yield from (iter if is_theirs else self._reader.load)(group)

    def _is_theirs(self, file: Pending) -> bool:
        """Members are read here, since a compressed tar file can only be read from its start."""
        in_reach = (self._same_disk or is_url(file.path)) and split_member(file.path)[1] is None
        is_needed = not file.sha256 or self._bytes_wanted(file.sha256)
        return bool(self._workers_read and in_reach and is_needed)

    def _bytes_wanted(self, sha256: str) -> Mapping[str, Reads]:
        wanted = self._executor.wanted(sha256).values()
        return _BYTES_ALONE if any(reads.data or reads.picture for reads in wanted) else {}

    def _exchange(self, files: list[Pending], batch: list[Prepared]) -> Exchange[list[Opened]]:
        name, batch = uuid.uuid4(), batch or list(self._prepared(files))
        theirs = [one for one in batch if isinstance(one, Pending)]
        batch[:] = [*theirs, *self._admitted([one for one in batch if isinstance(one, Opened)])]
        try:
            read = yield partial(Worker.read, batch=name, files=batch)
        finally:
            batch.clear()  # The bytes are not kept, so another try reads them again.
        there = [one for one, _ in read[: len(theirs)]]
        self._note_refusal(there)
        later = [one.file for one in there if one.unread]
        kept = {one.file for one in self._admitted([one for one in there if not one.unread])}
        free = {one.sha256 for one, _ in read if one.sha256} - self._claimed
        stored = self._stored(list(filter(self._executor.wanted, free)))
        settled, due = [], {}
        for at, (one, has_bytes) in enumerate(read):
            if at < len(theirs) and one.file not in kept:
                continue
            if not (one.sha256 and self._executor.wanted(one.sha256)):
                settled.append(one)
            elif one.sha256 in free and (has_bytes or not self._bytes_wanted(one.sha256)):
                due[at] = one.sha256
            else:  # Another batch has a copy of it, or a stored row has turned out damaged.
                later.append(one.file)
        self._claimed.update(due.values())
        try:
            computed = yield partial(Worker.compute, batch=name, places=[*due], stored=stored)
        finally:
            self._claimed.difference_update(due.values())
        for stage, ledger in self._executor.ledgers.items():
            ledger.add(computed.outcomes[stage])
            self._executor.seconds[stage] += computed.seconds.get(stage, 0)
        self._postponed += later
        return [*settled, *computed.files]

    def _note_refusal(self, read: Sequence[Opened]) -> None:
        """A worker that can read nothing may lack the credentials, or a route."""
        if self._workers_read and read and all(one.unread for one in read):
            self._workers_read = False
            notice(
                f"A worker says that {read[0].file.path} {read[0].reason}. "
                "From now on this machine reads the photos and sends them, which may be slower."
            )

    def _stored(self, keys: Sequence[str]) -> dict[str, Outcomes]:
        """By stage, its rows and failures. A row that no other stage reads is sent empty."""
        ledgers = self._executor.ledgers
        inputs = {other.name for ledger in ledgers.values() for other in ledger.stage.inputs}
        stored: dict[str, Outcomes] = {}
        for name, ledger in ledgers.items():
            rows = ledger.sound_rows(keys) if name in inputs else {}
            stored[name] = {
                key: rows.get(key, {}) if ledger.has(key) else PhotoError(ledger.failures[key])
                for key in keys
                if ledger.has(key) or ledger.failed(key)
            }
        return stored
