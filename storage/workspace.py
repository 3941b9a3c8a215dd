"""The folder that holds everything Cutline stores."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import on_disk

from .atomic import write_text

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT_VERSION = 3
_NOT_REMOTE = (
    "give that as --workspace or $CUTLINE_HOME: a workspace needs locks and renames. "
    "Photos, inputs and --output may be URLs, and `cutline backup URL` keeps a copy there"
)


@dataclass(frozen=True)
class Workspace:
    """A workspace's location. Opening one brings an older format up to date, and makes nothing."""

    root: Path

    @classmethod
    def open(cls, folder: str | Path | None = None, to_restore: bool = False) -> "Workspace":
        """Find `folder`, else $CUTLINE_HOME, else the user's data folder, and check its format."""
        chosen = folder or os.environ.get("CUTLINE_HOME") or user_data_path("cutline")
        workspace = cls(on_disk(chosen, _NOT_REMOTE).resolve())
        if workspace.root.exists() and not workspace.root.is_dir():
            raise UsageError(f"{workspace.root} is a file. Name a folder as the workspace.")
        if to_restore:
            return workspace
        if workspace.restoring.exists():
            raise CutlineError(
                f"The restore to {workspace.root} has not finished. Run `cutline restore` again."
            )
        if (version := workspace.version) > FORMAT_VERSION:
            raise CutlineError(
                f"{workspace.root} has format version {version}, and this Cutline reads up to "
                f"{FORMAT_VERSION}. Upgrade Cutline to open it."
            )
        if version < FORMAT_VERSION:
            from .migration import migrate

            with suppress(OSError, CutlineError):  # If it cannot be written, it is read as it is.
                migrate(workspace)
        return workspace

    def create(self) -> "Workspace":
        """Make the folder and its format marker, if they are missing."""
        if not self.marker.exists():
            write_text(self.marker, json.dumps({"format": FORMAT_VERSION}))
        return self

    def existing(self) -> "Workspace":
        if not self.marker.exists():
            raise CutlineError(f"There is no workspace at {self.root}. Is its drive mounted?")
        return self

    @property
    def version(self) -> int:
        """Its format. Without its marker it may be an old one, and migrating again does no harm."""
        try:
            return int(json.loads(self.marker.read_bytes())["format"])
        except FileNotFoundError:
            return 2 if (self.tables / "runs").is_dir() else FORMAT_VERSION
        except (ValueError, TypeError, KeyError):
            raise CutlineError(
                f"{self.marker} is damaged. Delete it, and the next run writes it again."
            ) from None

    @property
    def is_outdated(self) -> bool:
        return self.version < FORMAT_VERSION

    @property
    def marker(self) -> Path:
        return self.root / "workspace.json"

    @property
    def memories(self) -> Path:
        return self.root / "memories"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def tables(self) -> Path:
        return self.root / "tables"

    @property
    def vectors(self) -> Path:
        return self.root / "vectors"

    @property
    def database(self) -> Path:
        return self.root / "results.duckdb"

    @property
    def secrets(self) -> Path:
        return self.root / "private" / "secrets.json"

    @property
    def backups(self) -> Path:
        return self.root / "backups.json"

    @property
    def restoring(self) -> Path:
        """It is there from the start of a restore to its end."""
        return self.root / ".restoring"

    def lock(self, name: str) -> "BaseFileLock":
        """Return a lock between processes, which the system releases if its holder dies."""
        from filelock import FileLock

        return FileLock(self.root / "locks" / f"{name}.lock")


def check_name(kind: str, name: str) -> str:
    """Return the name of a new memory, model or archive, if it is safe as a folder's name."""
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise UsageError(
            f"{name!r} cannot name a {kind}. Use up to 80 letters, digits, '.', '_' and '-'."
        )
    if name.lower() == "starter" and kind in ("memory", "model"):
        raise UsageError(f"The name 'starter' belongs to the bundled {kind}. Choose another.")
    return name
