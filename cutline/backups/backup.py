"""Takes a backup: sends what is new, checks that nothing would be lost, then drops what is old."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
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
_DEPTHS = {"memories": 2, "models": 3}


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
        sender = _Sender(target, last.files if last else {})
        erased = known.erased - last.backups.erased if last else 0
        with home.lock("database"):
            restore_shards(home)  # The database may have the only copy of one.
            tables = {f"{OWN_TABLES}/{f.name}": f for f in save_own_tables(home, Path(scratch))}

        # Most is sent before any lock is taken, so that the snapshot is soon over.
        paths = covered_files(home)
        gone = set() if force else sender.last.keys() - set(paths)
        lost = _lost_rows(home, sender, gone, erased)
        sender.send({path: home.root / path for path in paths} | tables)
        for _ in range(_ATTEMPTS):
            taken_at = now()
            with snapshot(home) as (paths, unready):
                files = sender.send({path: home.root / path for path in paths} | tables)
                # A training may have put one model in another's place.
                if all(sender.is_sent(p, home.root / p) for p in paths if not _comes_and_goes(p)):
                    break
        else:
            raise CutlineError(f"Files in {home.root} keep changing. Run this again later.")
        if not force:
            _lost_rows(home, sender, sender.last.keys() - files.keys() - gone, erased - lost)
        earlier = {path: file for path, file in sender.last.items() if target.has(path, file)}
        kept = [] if force else _keep_earlier(files, earlier, unready)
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
    """A file whose size and time are as they were is not read, so rot in it spreads no further."""

    def __init__(self, target: Destination, last: Files) -> None:
        self.target, self.last = target, last
        self.sent: list[int] = []
        self._known = dict(last)

    def send(self, sources: Mapping[str, Path]) -> Files:
        """Return those that are now there. One that goes or changes meanwhile is left out."""
        files = {p: self._known[p] for p, own in sources.items() if self.is_sent(p, own)}
        with progress("Backing up", len(sources) - len(files)) as advance:
            for path in (path for path in sources if path not in files):
                with suppress(Mismatch):
                    files[path] = self._known[path] = self._send(path, sources[path])
                advance(1)
        return dict(sorted(files.items()))

    def is_sent(self, path: str, source: Path) -> bool:
        with suppress(FileNotFoundError):
            if (file := self._known.get(path)) and (stat := source.stat()).st_size == file.size:
                return stat.st_mtime_ns == file.modified_ns and self.target.has(path, file)
        return False

    def _send(self, path: str, source: Path) -> File:
        try:
            stat, stream = source.stat(), source.open("rb")
        except FileNotFoundError:
            raise Mismatch from None
        with stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
            file = File(sha256=sha256, size=stream.tell(), modified_ns=stat.st_mtime_ns)
            if not self.target.has(path, file):
                with suppress(FileNotFoundError):  # It was merged, and the snapshot has its rows.
                    if source.suffix == ".parquet" and not is_sound(source):
                        raise CutlineError(
                            f"{source} is damaged, so the last backup stays as it is. "
                            "Run `cutline doctor --repair`. If that file is still there, delete it."
                        )
                stream.seek(0)
                self.target.put(stored_name(path, file), stream, file)
                self.sent.append(file.size)
        return file


def _is_result(path: str) -> bool:
    return path.startswith(("tables/", "vectors/")) and path.endswith(".parquet")


def _comes_and_goes(path: str) -> bool:
    return path.startswith(
        ("drafts/", "vocabularies/lessons/", "vocabularies/vectors/", "forgetting.")
    )


def _lost_rows(home: Workspace, sender: _Sender, gone: Collection[str], erased: int) -> int:
    """Count the rows of `gone` shards that no merge kept. Refuse more than were `erased`."""
    by_folder, lost = defaultdict(list), {}
    for path in filter(_is_result, gone):
        by_folder[(home.root / path).parent].append(path)
    stores = {store.folder: store for store in result_stores(home)}
    for folder, paths in by_folder.items():
        parts = []
        for path in paths:
            if sender.target.read(path, sender.last[path], data := BytesIO()):
                shard = pq.ParquetFile(pa.BufferReader(data.getvalue()))
                parts.append(shard.read(stores[folder].key if folder in stores else []))
        lost[folder] = stores[folder].lacks(parts) if folder in stores else sum(map(len, parts))
    if (count := sum(lost.values())) > max(erased, 0):
        raise CutlineError(
            f"The backup in {sender.target.place} has {counted(count, 'row')} that this workspace "
            f"lacks, most of them of {max(lost, key=lambda folder: lost[folder])}, so it stays as "
            "it is. Shards were lost here, or a copy of this workspace has backed up there.\n"
            "Run `cutline doctor --repair`, or restore it to another folder. --force replaces it."
        )
    return count


def _keep_earlier(files: Files, last: Files, unready: Collection[str]) -> list[str]:
    """Put back in `files`, and name, each memory, model or other file that has lost something."""
    wholes: dict[str, Files] = defaultdict(dict)
    for path, file in last.items():
        if not (_is_result(path) or _comes_and_goes(path)):
            parts = path.split("/")
            wholes["/".join(parts[: _DEPTHS.get(parts[0])])][path] = file

    def is_same(path: str) -> bool:
        return path in files and files[path].sha256 == last[path].sha256

    kept = []
    for name, own in wholes.items():
        present = [path for path in files if path == name or path.startswith(f"{name}/")]
        # Training again writes a new card. Under the old one, a model's files do not change.
        card, is_intact = f"{name}/{CARD}", all(map(is_same, own))
        is_harmed = card in own and not is_intact and (card not in files or is_same(card))
        is_changing = name in unready and not (is_intact and len(present) == len(own))
        if is_harmed or is_changing or not present:
            for path in present:
                del files[path]
            files |= own
            kept.append(name)
    return kept
