"""The record of a run: what made it, and how it ended."""

import json
import platform
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from filelock import Timeout

from cutline import __version__
from cutline.credentials import without_credentials
from cutline.errors import CutlineError, hides_interrupt
from cutline.progress import notice

from .database import query
from .schema.captions import RUNS
from .workspace import Workspace

SKIPPED = "skipped: "
"""In a run's counts, starts the name of a kind of skipped file."""

# The stages' counts that have a column in `runs`.
_COLUMNS = {
    "caption made": "images_new",
    "caption reused": "images_reused",
    "caption seconds": "captioning_seconds",
    "embed made": "images_embedded",
    "embed seconds": "embedding_seconds",
}
_PACKAGES = ("torch", "transformers", "sentence-transformers", "faiss-cpu", "pillow", "prefect")


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Run:
    """One row of the `runs` view. Its comment explains the fields."""

    kind: str
    captioner: str
    recipe: str
    """Empty, and null in SQL, if the run failed before it started."""
    scope: str
    sources: list[str]
    settings: dict[str, Any]
    provenance: dict[str, Any]
    dataset: str | None = None
    memory: str | None = None
    model: str | None = None
    run_id: str = field(default_factory=lambda: f"{now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")
    status: str = "running"
    error: str | None = None
    started_at: datetime = field(default_factory=now)
    finished_at: datetime | None = None
    images_new: int = 0
    images_reused: int = 0
    images_failed: int = 0
    newly_failed: int = 0
    images_embedded: int = 0
    files_skipped: int = 0
    files_removed: int = 0
    embedding_seconds: float = 0.0
    captioning_seconds: float = 0.0
    counts: Mapping[str, float] = field(default_factory=dict, compare=False)
    """All that was counted, by stage too. Like `remarks`, it is for the summary, and not stored."""
    remarks: Sequence[str] = field(default=(), compare=False)

    def adding(self, tally: Mapping[str, float]) -> "Run":
        counts, own = Counter(self.counts), dict(vars(self))
        counts.update(tally)
        for name, count in tally.items():
            if (column := _COLUMNS.get(name, name)) in own:
                own[column] += type(own[column])(count)
        return replace(Run(**own), counts=dict(counts))

    def save(self, workspace: Workspace) -> "Run":
        texts = {name: json.dumps(getattr(self, name)) for name in ("settings", "provenance")}
        RUNS.append(workspace, [asdict(self) | texts | {"recipe": self.recipe or None}])
        return self

    def ended(self, status: str, error: str | None = None) -> "Run":
        return replace(self, status=status, error=error, finished_at=now())

    def summary(self) -> str:
        dry = self.status == "dry-run"
        counts = {
            "to read or caption" if dry else "captioned": self.images_new,
            "reused": self.images_reused,
            "failed": self.images_failed,
            "skipped": self.files_skipped,
            "to remove" if dry else "removed": self.files_removed,
        }
        said = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        said = f"{'Dry run' if dry else f'Run {self.run_id}'} ({self.captioner}): {said}."
        skipped = [(n, name) for name, n in self.counts.items() if name.startswith(SKIPPED)]
        skipped.sort(key=lambda kind: (-kind[0], kind[1]))
        if kinds := [counted(int(n), name.removeprefix(SKIPPED)) for n, name in skipped]:
            said += f" Skipped: {', '.join(kinds)}."
        return " ".join([said, *self.remarks])


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def find_runs(workspace: Workspace, condition: str, *parameters: object) -> list[Run]:
    """Return the runs that started and that meet a condition in SQL, oldest first."""
    sql = f"FROM runs WHERE recipe IS NOT NULL AND ({condition}) ORDER BY started_at"
    rows = query(workspace, sql, parameters)
    return [
        Run(**row | {name: json.loads(row[name] or "{}") for name in ("settings", "provenance")})
        for row in rows.to_pylist()
    ]


def environment() -> dict[str, Any]:
    """Describe the software that is running."""
    packages = {"cutline": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            packages[name] = version(name)
    return {"packages": packages, "platform": platform.platform()}


@contextmanager
def exclusive(workspace: Workspace, scope: str, recipe: str) -> Iterator[None]:
    """Wait for any run of the same recipe on the same sources, whose work this one then reuses."""
    lock = workspace.lock(f"run-{scope}-{recipe}")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notice("Another run is doing the same job. Waiting for it to finish.")
        lock.acquire()
    try:
        with workspace.lock("forget"):  # No run starts during a takedown.
            pass
        yield
    finally:
        lock.release()


@contextmanager
def without_runs(workspace: Workspace) -> Iterator[None]:
    """Wait until no run is going on, and let none start."""
    while True:
        with workspace.lock("forget"):
            names = (path.stem for path in workspace.root.glob("locks/run-*.lock"))
            if not (live := next((name for name in names if _is_held(workspace, name)), None)):
                yield
                return
        notice("A run is going on. Waiting for it to end. If you stop it, it can go on later.")
        with workspace.lock(live):
            pass


def close_abandoned(workspace: Workspace, current: Run | None = None) -> None:
    """Mark as interrupted the runs that were killed."""
    for run in find_runs(workspace, "status = 'running'"):
        same = current and (run.scope, run.recipe) == (current.scope, current.recipe)
        if same or not is_live(workspace, run):
            run.ended("interrupted").save(workspace)


def is_live(workspace: Workspace, run: Run) -> bool:
    """Whether a run that has not ended still has a process, which holds its lock."""
    return _is_held(workspace, f"run-{run.scope}-{run.recipe}")


def _is_held(workspace: Workspace, lock: str) -> bool:
    try:
        with workspace.lock(lock).acquire(timeout=0):
            return False
    except (Timeout, PermissionError):
        return True


def told(cause: BaseException) -> str:
    """An error's message, in a form that can be stored."""
    message = without_credentials(str(cause)) or type(cause).__name__
    return message.encode(errors="replace").decode()


def record_stop(workspace: Workspace, run: Run, cause: BaseException) -> None:
    """Record why a run stopped, if the disk allows. Otherwise the next run closes it."""
    failed = isinstance(cause, Exception) and not hides_interrupt(cause)
    ended = run.ended("failed", told(cause)) if failed else run.ended("interrupted")
    with suppress(CutlineError, OSError):
        ended.save(workspace)
