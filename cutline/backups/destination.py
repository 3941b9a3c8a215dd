"""A backup as it lies in a folder or behind a URL: files that never change, and their manifest."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from io import BytesIO
from pathlib import Path, PurePath
from typing import IO

from fsspec.implementations.local import LocalFileSystem
from pydantic import AwareDatetime, BaseModel, Field, field_validator

from cutline.archive.ignored import is_ignored
from cutline.errors import CutlineError, UsageError, hides_interrupt
from cutline.formats.locations import cause_of, file_system, is_url
from cutline.formats.remote import output_path
from cutline.storage.atomic import atomic_path
from cutline.storage.backups import Backups
from cutline.storage.shards import DAMAGED
from cutline.storage.workspace import FORMAT_VERSION

OWN_TABLES = "own-tables"
"""In a manifest, the folder of the user's tables from `results.duckdb`."""
COVERED = (
    *("tables", "vectors", "memories", "vocabularies", "models", "drafts", "corpora"),
    *("blocked.txt", "forgetting.json", "workspace.json"),
)

_LEFT_OUT = re.compile(rf"(memories/[^/]+/index|models/checkpoints)(/|\Z)|.*\{DAMAGED}\Z")
_UNSAFE_TABLE = re.compile(r"tables/(?![a-z][a-z0-9_]*(/|\Z))")  # Its name goes into SQL.
_MARKER = re.compile(r"cutline-backup-([0-9a-f]{16})\.txt")
_MANIFEST = re.compile(r"manifest-(\d{9})-([0-9a-f]{64})\.json")
_OURS = re.compile(
    rf"{_MANIFEST.pattern}|files/[0-9a-f]{{64}}\.[\w.-]+|(files/)?\.[0-9a-f]{{32}}\.tmp"
)
_README = b"""This is a backup of a Cutline workspace. `cutline restore FOLDER` brings it back.

The manifest with the highest number lists each file's path in the workspace, and its SHA-256.
A file lies in files/, under a name that starts with its SHA-256. A manifest's name ends in its own.
"""


def is_covered(path: str) -> bool:
    """Whether a backup takes this path of a workspace. A restore writes no other."""
    parts = tuple(path.split("/"))
    is_plain = PurePath(path).parts == parts and not any(part[0] == "." for part in parts)
    is_ours = parts[0] in COVERED and not (_LEFT_OUT.match(path) or _UNSAFE_TABLE.match(path))
    return is_plain and is_ours and "\0" not in path


class File(BaseModel, frozen=True):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int = Field(ge=0)
    modified_ns: int = Field(gt=-(2**63), lt=2**63)


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    taken_at: AwareDatetime
    root: str
    """Where the workspace was."""
    backups: Backups
    secrets: list[str]
    """The names of the files in `private/`, which are left out."""
    files: dict[str, File]

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, File]) -> dict[str, File]:
        for path in files:
            if not (is_covered(path) or re.fullmatch(rf"{OWN_TABLES}/[\w%~-]+\.[\w%~.-]+", path)):
                raise CutlineError(f"The backup names {path!r}, which is no file of a workspace.")
        return files


class Mismatch(Exception):
    """A file has not the bytes that its checksum stands for."""


def stored_name(path: str, file: File) -> str:
    """Flat, in ASCII and in lower case, so that every file system lists it as it was written."""
    return f"files/{file.sha256}.{re.sub('[^a-z0-9.-]', '_', path.lower())[-100:].rstrip('.')}"


def _copy(source: IO[bytes], target: IO[bytes] | None, file: File) -> None:
    hashed, left = hashlib.sha256(), file.size + 1
    while left > 0 and (data := source.read(min(left, 4 << 20))):
        hashed.update(data)
        left -= len(data)
        if target:
            target.write(data)
    if hashed.hexdigest() != file.sha256:
        raise Mismatch


class Destination:
    def __init__(self, place: str) -> None:
        self.place = place
        self._system, self._root = (
            file_system(place) if is_url(place) else (LocalFileSystem(), place)
        )
        self.sizes = self._listed()
        """By name, what it holds."""

    def _listed(self) -> dict[str, int]:
        sizes = {}
        for folder in ("", "files/"):
            with suppress(FileNotFoundError):
                for entry in self._system.ls(f"{self._root}/{folder}".rstrip("/") or "/", True):
                    name = folder + entry["name"].rstrip("/").rpartition("/")[2]
                    sizes[name] = entry["size"] if entry["type"] != "directory" else -1
        return sizes

    @cached_property
    def _folder(self) -> Path:
        return output_path(self.place)

    @property
    def workspaces(self) -> set[str]:
        """The ids of those that have claimed it."""
        return {found[1] for found in map(_MARKER.fullmatch, self.sizes) if found}

    @property
    def manifests(self) -> list[str]:
        return sorted(filter(_MANIFEST.fullmatch, self.sizes), reverse=True)

    def claim(self, workspace: str) -> None:
        """Mark an empty place as a workspace's. Of two that do so at once, one at most goes on."""
        marker = f"cutline-backup-{workspace}.txt"
        if not self.workspaces:
            others = (name for name in self.sizes if name[0] != "." and not is_ignored("", name))
            if other := next(others, None):
                raise UsageError(
                    f"{self.place} holds other files, such as {other}. Name an empty or new "
                    f"folder, such as {self.place}/cutline."
                )
            self._put_bytes(marker, _README)
            self.sizes = self._listed()
            if self.workspaces != {workspace}:
                self._remove(marker)
        if self.workspaces != {workspace}:
            raise UsageError(
                f"{self.place} holds the backup of another workspace. Name another place. If this "
                "workspace has been lost or emptied, bring it back with `cutline restore`."
            )

    def latest(self) -> Manifest | None:
        """Pass over a manifest that is torn or lacks files, while the one before it is whole."""
        found = []
        for name in self.manifests:
            with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
                data = self._system.cat_file(f"{self._root}/{name}")
                if hashlib.sha256(data).hexdigest() in name:
                    if (fields := json.loads(data))["format"] > FORMAT_VERSION:
                        raise CutlineError(f"A newer Cutline wrote {self.place}. Upgrade Cutline.")
                    found.append(Manifest.model_validate(fields))
        whole = (one for one in found if all(self.has(*file) for file in one.files.items()))
        return next(whole, found[0] if found else None)

    def has(self, path: str, file: File) -> bool:
        return self.sizes.get(stored_name(path, file)) == file.size

    def read(self, path: str, file: File, target: IO[bytes] | None = None) -> bool:
        """Check every byte of a file, while copying it. Return False if it is damaged or gone."""
        with suppress(FileNotFoundError, Mismatch):
            if self.has(path, file):
                with self._system.open(f"{self._root}/{stored_name(path, file)}", "rb") as source:
                    _copy(source, target, file)
                return True
        return False

    def put(self, name: str, source: IO[bytes], file: File) -> None:
        with atomic_path(self._folder / name) as temporary, temporary.open("wb") as target:
            _copy(source, target, file)
        self.sizes[name] = file.size

    def _put_bytes(self, name: str, data: bytes) -> None:
        file = File(sha256=hashlib.sha256(data).hexdigest(), size=len(data), modified_ns=0)
        self.put(name, BytesIO(data), file)

    def commit(self, manifest: Manifest) -> None:
        """Make `manifest` the backup, and only then delete what it does not name."""
        before = self.manifests
        data = json.dumps(manifest.model_dump(), indent=1, default=str).encode()
        number = int(before[0].split("-")[1]) + 1 if before else 1
        name = f"manifest-{number:09d}-{hashlib.sha256(data).hexdigest()}.json"
        self._put_bytes(name, data)
        # No lock reaches another machine. Of two that write and then look, one sees the other.
        self.sizes = self._listed()
        is_whole = all(self.has(*file) for file in manifest.files.items())
        if not is_whole or set(self.manifests) - set(before) != {name}:
            self._remove(name)
            raise CutlineError(
                f"{self.place} changed during the backup. If a copy of this workspace backs up "
                "there too, give it another place. Then run this again."
            )
        if self._system.cat_file(f"{self._root}/{name}") != data:
            raise CutlineError(f"{self.place} does not return what is written. Check its drive.")
        named = {name, *(stored_name(*file) for file in manifest.files.items())}
        for other in sorted(filter(_OURS.fullmatch, self.sizes.keys() - named), reverse=True):
            self._remove(other)

    def _remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._system.rm_file(f"{self._root}/{name}")
        self.sizes.pop(name, None)


@contextmanager
def reported(work: str) -> Iterator[None]:
    """Tell any failure in a line. Each of fsspec's file systems has errors of its own."""
    try:
        yield
    except Exception as error:
        if isinstance(error, CutlineError) or hides_interrupt(error):
            raise
        where = f"{name}: " if (name := getattr(error, "filename", None)) else ""
        raise CutlineError(
            f"{work} failed: {where}{cause_of(error).rstrip('.')}. Mend that, and run this again: "
            "it goes on where it stopped."
        ) from error
