"""Lists the files of sources, each with a stamp that changes when it does. Reads none of them."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..errors import CutlineError
from ..formats.locations import Reader, cause_of, file_system, is_container, is_url, label, unlabel
from .sources import Source, listed_paths

_LITTER = re.compile(
    r"\._.*|\.ds_store|\.appledouble|\.spotlight-v100|\.fseventsd|\.temporaryitems|__macosx"
    r"|(eh)?thumbs\.db|desktop\.ini|\$recycle\.bin|system volume information"
    r"|@eadir|\.@__thumb|[#@]recycle|[#.~]snapshots?|\.zfs|lost\+found|\.trash(es|-\d+)?"
    r"|\.thumbnails|\.git|\.ipynb_checkpoints|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)

KnownMembers = Callable[[str, str], Sequence[str] | None]
"""Given a container's label and stamp, its members' labels if an earlier scan saw them all."""


@dataclass
class Listing:
    files: dict[str, str] = field(default_factory=dict)
    """Label to stamp, in reading order. What precedes a stamp's "/" survives a move."""
    containers: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Label to stamp and number of members."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Label to reason, for each file, folder or container that could not be listed."""
    sources: list[Source] = field(default_factory=list)
    """The folders and containers that were listed, those named in lists among them."""


def list_sources(
    sources: Iterable[Source],
    known_members: KnownMembers = lambda *_: None,
    exclude: Path | None = None,
) -> Listing:
    """List every source, leaving out system litter and the folder `exclude`."""
    lister = _Lister(known_members, exclude)
    for source in sources:
        if source.kind == "list":
            for path in listed_paths(source):
                lister.add(Source("folder" if os.path.isdir(path) else "file", label(path)))  # noqa: PTH112
        else:
            lister.add(source)
    return lister.listing


def list_files(paths: Iterable[str | Path]) -> Listing:
    """List exactly these local files, as a data set names them."""
    lister = _Lister(lambda *_: None, None)
    for path in paths:
        lister.add_local(os.fspath(Path(path).absolute()))
    return lister.listing


class _Lister:
    def __init__(self, known_members: KnownMembers, exclude: Path | None) -> None:
        self.listing = Listing()
        self._known_members = known_members
        self._exclude = exclude

    def add(self, source: Source) -> None:
        if source.kind != "file" or is_container(source.root):
            self.listing.sources.append(source)
        if source.kind == "missing":
            return
        if is_url(source.root):
            self._add_remote(source)
        elif source.kind == "folder":
            self._walk(source)
        elif not _LITTER.fullmatch(source.root.rpartition("/")[2]):
            self.add_local(unlabel(source.root))

    def add_local(self, path: str, name: str = "", folder: int | None = None) -> None:
        """Given its `name` in an open `folder`, the system need not follow the whole path."""
        try:
            status = os.stat(name or path, dir_fd=folder)
        except (OSError, ValueError) as error:
            self.listing.unreadable[label(path)] = f"cannot be read: {cause_of(error)}"
            return
        if stat.S_ISREG(status.st_mode):
            stamp = f"{status.st_size}:{status.st_mtime_ns}/{status.st_ctime_ns}"
            self._add_file(label(path), stamp)

    def _walk(self, source: Source) -> None:
        """Enter each folder once. Links come last, so that a file keeps its real path."""
        root = unlabel(source.root)
        parts = unlabel(source.pattern).split("/") if source.pattern else []
        fixed = parts[: parts.index("**")] if "**" in parts else parts
        barred = [*Path(root).parents, *filter(None, [self._exclude])]
        seen = {_identity(folder) for folder in barred if os.path.exists(folder)}  # noqa: PTH110
        queue = deque([(root, 0)])
        while queue:
            folder, depth = queue.popleft()
            try:
                if (identity := _identity(folder)) in seen and depth:
                    continue
                seen.add(identity)
                with os.scandir(folder) as found:
                    entries = sorted(found, key=attrgetter("name"))
                opened = os.open(folder, os.O_RDONLY)
            except OSError as error:
                self.listing.unreadable[label(folder)] = f"cannot be listed: {cause_of(error)}"
                continue
            if depth < len(fixed):
                entries = [entry for entry in entries if fnmatchcase(entry.name, fixed[depth])]
            try:
                inner, links = self._add_entries(source, entries, opened)
            finally:
                os.close(opened)
            queue.extendleft((path, depth + 1) for path in reversed(inner))
            queue.extend((path, depth + 1) for path in links)

    def _add_entries(
        self, source: Source, entries: Iterable[os.DirEntry[str]], folder: int
    ) -> tuple[list[str], list[str]]:
        """Add a folder's files. Return its folders, and its links to folders."""
        inner, links = [], []
        for entry in entries:
            name, path = entry.name, entry.path
            if _LITTER.fullmatch(name):
                continue
            if entry.is_dir(follow_symlinks=False):
                inner.append(path)
            elif entry.is_symlink() and os.path.isdir(path):  # noqa: PTH112
                links.append(path)
            elif not source.pattern or source.covers(label(path)):
                self.add_local(path, name, folder)
        return inner, links

    def _add_remote(self, source: Source) -> None:
        system, path = file_system(unlabel(source.root))
        try:
            found = system.find(path, detail=True) if source.kind == "folder" else None
            found = {path: system.info(path)} if found is None else found
        except FileNotFoundError:
            self.listing.unreadable[source.root] = "cannot be read: No such file or directory"
            return
        except Exception as error:  # Half a listing would pass for deletions.
            raise CutlineError(
                f"{source} could not be listed ({cause_of(error)}), so nothing was changed. "
                "Check the connection and your credentials."
            ) from None
        for name, details in sorted(found.items()):
            inside = name.removeprefix(path)
            location = source.root + label(inside)
            if not (name.endswith("/") or _is_litter(inside)) and source.covers(location):
                self._add_file(location, _remote_stamp(details))

    def _add_file(self, location: str, stamp: str) -> None:
        if not is_container(location):
            self.listing.files[location] = stamp
            return
        members, fault = self._known_members(location, stamp), None
        if members is None:
            try:
                with Reader() as reader:
                    container = reader.container(location)
                names, fault = container.members, container.fault
            except Exception as error:  # Each decompressor has errors of its own.
                names, fault = {}, cause_of(error)
            members = [f"{location}!/{name}" for name in names if not _is_litter(name)]
        self.listing.files.update(dict.fromkeys(members, stamp))
        if fault:
            self.listing.unreadable[location] = f"cannot be listed: {fault}"
        else:
            self.listing.containers[location] = stamp, len(members)


def _is_litter(path: str) -> bool:
    return any(map(_LITTER.fullmatch, path.split("/")))


def _identity(folder: str | Path) -> object:
    """Some network file systems give every folder inode 0."""
    status = Path(folder).stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def _remote_stamp(details: dict[str, Any]) -> str:
    marks = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")
    return f"{details.get('size')}:{next(filter(None, map(details.get, marks)), '')}"
