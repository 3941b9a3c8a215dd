"""Where an export may write: never over a photo, nor in our own or another program's stores."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cutline.archive.ignored import foreign_folder
from cutline.errors import UsageError
from cutline.formats.locations import is_container
from cutline.formats.remote import is_remote
from cutline.formats.signatures import HEAD_BYTES, claimed_kind, image_kind
from cutline.storage.workspace import Workspace

_TEMPORARY = re.compile(r"\.[0-9a-f]{12}4[0-9a-f]{19}\.tmp")


class Refused(Exception):
    """A photo's file cannot be written. The message says why, and what would help."""


def check_file(target: Path) -> None:
    """Check the `--output` of an export that writes one file."""
    if target.is_dir():
        raise UsageError(f"{target} is a folder. Name a file to write.")
    head = b""
    if target.is_file():
        with target.open("rb") as stream:
            head = stream.read(HEAD_BYTES)
    if claimed_kind(target.name) or claimed_kind(target.resolve().name) or image_kind(head):
        raise UsageError(f"{target} names an image, which is never written to. Name another file.")
    if head and (is_container(target.name) or target.suffix.lower() == ".xmp"):
        raise UsageError(f"{target} may hold photos or their metadata. Name another file.")
    _check_owner(target)


def check_folder(target: Path) -> None:
    """Check the `--output` of an export that writes a file for each photo."""
    if target.exists() and not target.is_dir():
        raise UsageError(f"{target} is a file, and one is written for each photo. Name a folder.")
    _check_owner(target)


def check_not_foreign(path: Path) -> None:
    if not is_remote(path) and (owner := foreign_folder(path)):
        raise Refused(f"It lies in {owner}, where nothing is written. Name a folder with --output.")


def sweep(folder: Path, names: Iterable[str]) -> None:
    """Remove what a killed export left half-written. The caller holds the lock `export`."""
    for name in filter(_TEMPORARY.fullmatch, names):
        with suppress(OSError):
            (folder / name).unlink()


def _check_owner(target: Path) -> None:
    if is_remote(target):
        return
    if owner := foreign_folder(target):
        raise UsageError(f"{target} lies in {owner}, where nothing is written. Name another place.")
    real = target.resolve()
    for home in map(Workspace, real.parents):
        # A workspace may be a project's folder, with the user's own files beside its stores.
        stores = {getattr(home, n) for n, v in vars(Workspace).items() if _is_place(n, v)}
        stores |= {home.root / name for name in ("locks", "prefect", f"{home.database.name}.wal")}
        if stores & {real, *real.parents} and home.marker.exists():
            raise UsageError(f"{target} belongs to the workspace {home.root}. Name another place.")


def _is_place(name: str, member: object) -> bool:
    return isinstance(member, property) and not name.startswith(("is_", "version"))
