"""Takes a backup: sends what is new, checks that nothing would be lost, then drops what is old."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import is_url
from cutline.progress import notice, progress
from cutline.storage.backups import Backups, backup_lock, backup_place
from cutline.storage.database import restore_shards, save_own_tables
from cutline.storage.models import CARD
from cutline.storage.runs import counted, now
from cutline.storage.shards import is_sound
from cutline.storage.upkeep import result_stores
from cutline.storage.workspace import Workspace

from .destination import OWN_TABLES, Destination, File, Manifest, Mismatch, reported, stored_name
from .snapshot import covered_files, snapshot

Files = dict[str, File]
_ATTEMPTS = 3
# A memory or a model is whole or useless. Its folder lies this deep in the workspace.
_FOLDER_DEPTHS = {"memories": 2, "models": 3}
# These are deleted in the course of things, by a takedown too, and a backup does not miss them.
_TRANSIENT = (
    *("corpora/", "drafts/", "vocabularies/lessons/", "vocabularies/vectors/"),
    "forgetting.json",
)


@dataclass(frozen=True)
class BackupSummary:
    destination: str
    files: int
    size: int
    """In bytes, as is `sent_size`."""
    sent: int
    sent_size: int
    kept: list[str]
    """What stays as it was in the last backup, since it is now gone, damaged or in use."""

    def __str__(self) -> str:
        held = f"{counted(self.files, 'file')} ({self.size / 1e6:,.1f} MB)"
        sent = f"{self.sent:,} ({self.sent_size / 1e6:,.1f} MB)"
        return f"The backup in {self.destination} holds {held}. Sent {sent}."


def backup(
    destination: str | Path, *, force: bool = False, workspace: str | Path | None = None
) -> BackupSummary:
    """Bring the backup in a folder or behind a URL up to date.

    `force` drops what the workspace no longer has, and starts again where a backup has gone.
    """
    home = Workspace.open(workspace)
    place = backup_place(destination, home)
    if home.existing().is_outdated:  # Its tables may still hold secrets.
        raise CutlineError(f"{home.root} could not be migrated. Close what has it open.")
    with backup_lock(home), reported(f"The backup to {place}"), TemporaryDirectory() as scratch:
        known = Backups.of(home)
        target = _open(home, place, known, force)
        if not (last := target.latest()) and target.manifests and not force:
            raise CutlineError(f"The manifest in {place} is damaged. --force writes a new one.")
        earlier = last.files if last else {}
        erased = known.erased - last.backups.erased if last else 0
        with home.lock("database"):
            restore_shards(home)  # The database may have the only copy of one.
            tables = {f"{OWN_TABLES}/{f.name}": f for f in save_own_tables(home, Path(scratch))}

        if not force:
            _refuse_lost_rows(home, target, earlier, set(covered_files(home)), erased)
        sender = _Sender(target, earlier)
        taken_at, files, incomplete = _send_snapshot(home, sender, tables)
        kept = []
        if not force:
            _refuse_lost_rows(home, target, earlier, files, erased)  # A first sending takes hours.
            kept = _keep_earlier(files, target, earlier, incomplete)
        if kept and erased > 0:
            raise CutlineError(
                f"The backup's {kept[0]} may hold a photo that was forgotten, and here it is gone, "
                "damaged or in use. Run this again once it is back, or drop it with --force."
            )

        known.destinations[place] = taken_at
        secrets = sorted(path.name for path in home.secrets.parent.glob("[!.]*"))
        target.commit(
            Manifest(
                taken_at=taken_at, root=str(home.root), backups=known, secrets=secrets, files=files
            )
        )
        known.save(home)
    for name in kept:
        notice(
            f"{name} is gone, damaged or in use, so the backup keeps its earlier copy. "
            "If you deleted it, --force drops it there too."
        )
    size = sum(file.size for file in files.values())
    return BackupSummary(place, len(files), size, len(sender.sent), sum(sender.sent), kept)


def _open(home: Workspace, place: str, known: Backups, force: bool) -> Destination:
    if not is_url(place):
        if Path(place).is_file():
            raise UsageError(f"{place} is a file. Name a folder.")
        if not Path(place).parent.is_dir():
            raise CutlineError(f"There is no folder {Path(place).parent}. Is its drive mounted?")
    target = Destination(place)
    if known.destinations.get(place) and not (target.workspaces or force):
        raise CutlineError(
            f"{place} held this workspace's backup, and shows none. Is its drive mounted? "
            "To start a new backup there, pass --force."
        )
    known.save(home)  # Its id, which the claim names.
    target.claim(known.workspace)
    known.destinations.setdefault(place, None)  # Even a killed backup leaves files there.
    known.save(home)
    return target


class _Sender:
    """A file whose size and time are as they were is not read, so damage spreads no further."""

    def __init__(self, target: Destination, earlier: Files) -> None:
        self._target, self._known = target, dict(earlier)
        self.sent: list[int] = []
        """The size of each file that was sent."""

    def send(self, sources: Mapping[str, Path]) -> Files:
        """Return those that are now there. One that goes or changes meanwhile is left out."""
        files = {p: self._known[p] for p, source in sources.items() if self.is_sent(p, source)}
        with progress("Backing up", len(sources) - len(files)) as advance:
            for path in (path for path in sources if path not in files):
                with suppress(Mismatch):
                    files[path] = self._known[path] = self._send(path, sources[path])
                advance(1)
        return dict(sorted(files.items()))

    def is_sent(self, path: str, source: Path) -> bool:
        try:
            file, stat = self._known[path], source.stat()
        except (KeyError, FileNotFoundError):
            return False
        is_unchanged = (stat.st_size, stat.st_mtime_ns) == (file.size, file.modified_ns)
        return is_unchanged and self._target.has(path, file)

    def _send(self, path: str, source: Path) -> File:
        try:
            stat, stream = source.stat(), source.open("rb")
        except FileNotFoundError:
            raise Mismatch from None
        with stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
            file = File(sha256=sha256, size=stream.tell(), modified_ns=stat.st_mtime_ns)
            if not self._target.has(path, file):
                _refuse_damaged(source)
                stream.seek(0)
                self._target.put(stored_name(path, file), stream, file)
                self.sent.append(file.size)
        return file


def _send_snapshot(
    home: Workspace, sender: _Sender, tables: dict[str, Path]
) -> tuple[datetime, Files, set[str]]:
    """Return its time, its files, and the memories that were incomplete in it."""
    # Most is sent before any lock is taken, so that the snapshot is soon over.
    sender.send({path: home.root / path for path in covered_files(home)} | tables)
    for _ in range(_ATTEMPTS):
        taken_at = now()
        with snapshot(home) as (paths, incomplete):
            files = sender.send({path: home.root / path for path in paths} | tables)
            # A training may have put one model in another's place.
            lasting = (path for path in paths if not path.startswith(_TRANSIENT))
            if all(sender.is_sent(path, home.root / path) for path in lasting):
                return taken_at, files, incomplete
    raise CutlineError(f"Files in {home.root} keep changing. Run this again later.")


def _refuse_damaged(source: Path) -> None:
    with suppress(FileNotFoundError):  # It was merged, and the snapshot has its rows.
        if source.suffix == ".parquet" and not is_sound(source):
            raise CutlineError(
                f"{source} is damaged, so the last backup stays as it is. "
                "Run `cutline doctor --repair`. If that file is still there, delete it."
            )


def _is_result(path: str) -> bool:
    return path.startswith(("tables/", "vectors/")) and path.endswith(".parquet")


def _refuse_lost_rows(
    home: Workspace, target: Destination, earlier: Files, present: Collection[str], erased: int
) -> None:
    """Of the shards that have gone, a merge must have kept all rows but the number `erased`."""
    gone = defaultdict(list)
    for path in earlier:
        if _is_result(path) and path not in present:
            gone[(home.root / path).parent].append(path)
    stores, lost = {store.folder: store for store in result_stores(home)}, Counter[Path]()
    for folder, paths in gone.items():
        store, keys = stores.get(folder), []  # A plug-in's table may have gone whole.
        for path in paths:
            if target.read(path, earlier[path], data := BytesIO()):
                shard = pq.ParquetFile(pa.BufferReader(data.getvalue()))
                keys.append(shard.read(store.key if store else []))
        lost[folder] = store.lacks(keys) if store else sum(map(len, keys))
    if lost.total() > max(erased, 0):
        raise CutlineError(
            f"The backup in {target.place} has {counted(lost.total(), 'row')} that this workspace "
            f"lacks, most of them of {lost.most_common()[0][0]}, so it stays as it is. "
            "Shards were lost here, or a copy of this workspace has backed up there.\n"
            "Run `cutline doctor --repair`, or restore it to another folder. --force replaces it."
        )


def _keep_earlier(
    files: Files, target: Destination, earlier: Files, incomplete: Collection[str]
) -> list[str]:
    """Put back in `files`, and name, each memory, model or other file that has lost something."""
    still_there = {path: file for path, file in earlier.items() if target.has(path, file)}
    current, kept = _by_unit(files), []
    for name, before in _by_unit(still_there).items():
        after = current[name]
        changed = {p for p in before if p not in after or after[p].sha256 != before[p].sha256}
        # Training again writes a new card. Under the old one, a model's files do not change.
        card = f"{name}/{CARD}"
        is_retrained = card in after and card in changed
        is_harmed = card in before and changed and not is_retrained
        is_changing = name in incomplete and (changed or len(after) != len(before))
        if is_harmed or is_changing or not after:
            for path in after:
                del files[path]
            files |= before
            kept.append(name)
    return kept


def _by_unit(files: Files) -> defaultdict[str, Files]:
    """Group the files of each memory and model. Any other stands alone, but for the results."""
    units: defaultdict[str, Files] = defaultdict(dict)
    for path, file in files.items():
        if not (_is_result(path) or path.startswith(_TRANSIENT)):
            parts = path.split("/")
            units["/".join(parts[: _FOLDER_DEPTHS.get(parts[0])])][path] = file
    return units
