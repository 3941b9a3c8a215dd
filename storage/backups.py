"""What a workspace knows of its backups: where they are, how old, and what was erased since."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from filelock import Timeout
from pydantic import AwareDatetime, BaseModel, Field

from cutline.credentials import has_credentials
from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import is_url, on_disk, unfolded
from cutline.progress import notice

from .atomic import write_text
from .workspace import Workspace


class Backups(BaseModel):
    """No table, since each backup would then leave something new for the next to send."""

    workspace: str = Field(default_factory=lambda: secrets.token_hex(8), pattern="^[0-9a-f]{16}$")
    """An id, which a restored workspace keeps."""
    destinations: dict[str, AwareDatetime | None] = {}
    """When each one's backup was taken. None if none has finished there."""
    erased: int = 0
    """Rows that were ever removed on purpose. A backup lets go of no more than that."""

    @classmethod
    def of(cls, home: Workspace) -> "Backups":
        try:
            return cls.model_validate(json.loads(home.backups.read_bytes()))
        except FileNotFoundError:
            return cls()
        except ValueError:
            raise CutlineError(
                f"{home.backups} is damaged. Delete it, and back up to a new folder."
            ) from None

    def save(self, home: Workspace) -> None:
        write_text(home.backups, json.dumps(self.model_dump(), indent=2, default=str) + "\n")


def destinations(home: Workspace) -> dict[str, datetime | None]:
    """Name each place that a backup has written to, with the time of the last that finished."""
    return Backups.of(home).destinations


def record_erasure(home: Workspace, rows: int) -> None:
    """Let the next backups drop so many rows. Call it under `backup_lock`, before they go."""
    known = Backups.of(home)
    known.erased += rows
    known.save(home)


@contextmanager
def backup_lock(home: Workspace) -> Iterator[None]:
    """Held by a backup, a restore or an erasure, before any other lock."""
    lock = home.lock("backup")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notice("A backup, a restore or `cutline forget` is at work here. Waiting for it to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def backup_place(given: str | Path, home: Workspace | None = None) -> str:
    """Return a URL, or an absolute path that lies outside the workspace `home`."""
    if not str(given).strip():
        raise UsageError("Name the backup's folder or URL.")
    if has_credentials(url := unfolded(given)):
        raise UsageError(
            f"{url} holds a password. Give it in fsspec's settings, such as $FSSPEC_FTP_PASSWORD."
        )
    scheme, _, rest = url.partition("://")
    if is_url(url) and scheme not in ("file", "local"):
        return url.rstrip("/")
    folder = Path(rest) if is_url(url) else on_disk(given, "or a plain URL such as s3://BUCKET/KEY")
    if home and folder.resolve().is_relative_to(home.root):
        raise UsageError(
            f"{folder} lies in the workspace, and would be lost with it. Name a place outside it, "
            "best on another drive."
        )
    return str(folder.resolve())
