"""Brings a backup back, into a workspace that holds nothing."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.compute as pc

from cutline.archive.saved import list_archives
from cutline.archive.sources import is_gone
from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import is_url
from cutline.hashing import file_sha256
from cutline.memory.derive import derive, memory_lock
from cutline.progress import notice, progress
from cutline.storage.atomic import atomic_path, write_text
from cutline.storage.backups import backup_lock, backup_place
from cutline.storage.database import load_own_table, query, refresh
from cutline.storage.memories import MANIFEST, open_memory
from cutline.storage.private import is_withheld
from cutline.storage.runs import close_abandoned, counted
from cutline.storage.schema.stages import ARCHIVES, FOLDERS, RECIPES
from cutline.storage.workspace import Workspace

from .destination import (
    COVERED,
    OWN_TABLES,
    Destination,
    File,
    Manifest,
    Mismatch,
    reported,
    stored_name,
)
from .snapshot import covered_files

_FIRST_PHOTOS = "SELECT archive, min(path) FROM photos GROUP BY ALL ORDER BY ALL"


@dataclass(frozen=True)
class RestoreSummary:
    workspace: Path | None
    """None if the backup was only checked."""
    taken_at: datetime
    files: int
    damaged: list[str]
    """Files that were left out, by their paths in the workspace."""
    steps: list[str]
    """What is left for the user to do."""

    def __str__(self) -> str:
        done = f"Restored to {self.workspace}" if self.workspace else "Checked"
        taken = f"the backup of {self.taken_at.astimezone():%Y-%m-%d %H:%M}"
        return f"{done}: {counted(self.files, 'sound file')}, from {taken}."


def restore(
    source: str | Path,
    *,
    dry_run: bool = False,
    skip_damaged: bool = False,
    workspace: str | Path | None = None,
) -> RestoreSummary:
    """Check every byte of a backup, and make `workspace` of it. `dry_run` only checks.

    A damaged file stops it, unless `skip_damaged`.
    """
    home = Workspace.open(workspace, to_restore=True)
    place = backup_place(source)
    with reported(f"Restoring from {place}"):
        origin = Destination(place)
        if not (manifest := origin.latest()):
            if origin.manifests:
                raise CutlineError(f"The manifest in {place} is damaged. Restore another backup.")
            raise UsageError(f"{place} holds no finished backup. Check the name, and the drive.")
        if dry_run:
            damaged = _fetch("Checking", origin, manifest, origin.read, skip_damaged)
            return RestoreSummary(None, manifest.taken_at, len(manifest.files), damaged, [])
        if not is_url(place) and home.root.is_relative_to(place):
            raise UsageError(f"{home.root} lies in the backup. Name another --workspace.")
        _check_empty(home)
        with backup_lock(home):
            _check_empty(home)
            write_text(home.restoring, "")
            _clear(home, manifest)
            with TemporaryDirectory(".tmp", ".", home.root / "locks") as scratch:
                copy = partial(_copy, origin, home, Path(scratch))
                damaged = _fetch("Restoring", origin, manifest, copy, skip_damaged)
                for file in Path(scratch, OWN_TABLES).glob("*"):
                    load_own_table(home, file)
            manifest.backups.destinations[place] = manifest.taken_at
            manifest.backups.save(home.create())
            _follow_models(home, Path(manifest.root))
            _derive(home)
            home.restoring.unlink()
    steps = [*_steps(Workspace.open(home.root), manifest)]
    files = len(manifest.files) - len(damaged)
    return RestoreSummary(home.root, manifest.taken_at, files, damaged, steps)


def _check_empty(home: Workspace) -> None:
    """A workspace may be a project's folder, so other files may lie beside what is restored."""
    if home.restoring.exists():
        return
    tops = [home.root / top for top in (*COVERED, "private") if top != home.marker.name]
    for top in (*tops, home.database):
        if top.is_file() or any(not path.is_dir() for path in top.rglob("*")):
            raise UsageError(
                f"{home.root} holds a workspace already ({top.name}), and nothing is written over. "
                "Name a new folder with --workspace, or move that one away."
            )


def _clear(home: Workspace, manifest: Manifest) -> None:
    """Remove what a stopped restore left, but for the files that this backup has too."""
    for name in set(covered_files(home)) - manifest.files.keys():
        (home.root / name).unlink()
    for top in (*COVERED, "locks"):
        for path in [*(home.root / top).rglob(".*.tmp")]:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    for path in (home.database, Path(f"{home.database}.wal")):
        path.unlink(missing_ok=True)


def _fetch(
    title: str,
    origin: Destination,
    manifest: Manifest,
    fetch: Callable[[str, File], bool],
    skip_damaged: bool,
) -> list[str]:
    """Name the damaged files: those for which `fetch` returns False."""
    damaged = []
    with progress(title, len(manifest.files)) as advance:
        for path, file in manifest.files.items():
            if not fetch(path, file):
                damaged.append(path)
            advance(1)
    if damaged and Destination(origin.place).manifests != origin.manifests:
        raise CutlineError(f"A newer backup has just come to {origin.place}. Run this again.")
    for path in damaged:
        name = stored_name(path, manifest.files[path])
        notice(f"The backup's copy of {path} is damaged or gone: {origin.place}/{name}")
    if damaged and not skip_damaged:
        raise CutlineError(
            f"{counted(len(damaged), 'file')} of {origin.place} cannot be restored. If you still "
            "have the workspace, delete those copies and back up again. If not, restore "
            "another backup, or the rest of this one with --skip-damaged."
        )
    return damaged


def _copy(origin: Destination, home: Workspace, scratch: Path, path: str, file: File) -> bool:
    target = (scratch if path.startswith(OWN_TABLES) else home.root) / path
    if not (target.is_file() and file_sha256(target) == file.sha256):
        target.unlink(missing_ok=True)
        try:
            with atomic_path(target) as temporary, temporary.open("wb") as stream:
                if not origin.read(path, file, stream):
                    raise Mismatch
        except Mismatch:
            return False
    with suppress(OSError):  # The time spares a shard its check, and the next backup a reading.
        os.utime(target, ns=(file.modified_ns, file.modified_ns))
    return True


def _follow_models(home: Workspace, before: Path) -> None:
    """A setting may name a model of the workspace, such as a parser, by its whole path."""
    old, new = (json.dumps(f"{one}{os.sep}")[:-1] for one in (before / "models", home.models))
    for table, column in ((ARCHIVES, "settings"), (FOLDERS, "settings"), (RECIPES, "chosen")):
        store = table.store(home)
        for path in store.paths():
            if rows := store.read_shard(path):
                moved = pc.replace_substring(rows[column], old, new)
                if not moved.equals(rows[column]):
                    store.write(rows.drop_columns(column).append_column(column, moved), path)
                    path.unlink()


def _derive(home: Workspace) -> None:
    """Make again what a backup leaves out, and end the runs that were going when it was taken."""
    for found in sorted(home.memories.glob(f"*/{MANIFEST}")):
        with suppress(CutlineError):  # `doctor` tells of it, and the rest is whole without it.
            memory = open_memory(found.parent.name, found.parent)
            if memory.manifest.fingerprint:
                with memory_lock(memory):
                    derive(memory)
    if not home.is_outdated:
        close_abandoned(home)
        refresh(home)


def _steps(home: Workspace, manifest: Manifest) -> Iterator[str]:
    for name, path in zip(*query(home, _FIRST_PHOTOS).to_pydict().values(), strict=True):
        if is_gone(path):
            cure = f"cutline archive move {name} OLD NEW" if name else "cutline caption NEW"
            yield (
                f"{path} is not there. Mount its drive, or say where its folder is now, and "
                f"nothing is captioned again: {cure}"
            )
    archives = list_archives(home.root)
    for archive in archives:
        if any(map(is_withheld, archive.routine.notify)):
            yield (
                f"A backup holds no secrets. Give the addresses that {archive.name} notifies "
                f"again: cutline archive set {archive.name} --notify URL"
            )
    for name in (name for name in manifest.secrets if name != home.secrets.name):
        yield f"A backup holds no secrets. Write {home.secrets.parent}/{name} again."
    if any(archive.routine.cron for archive in archives):
        yield "To keep the schedules on this machine: cutline archive service --install"
