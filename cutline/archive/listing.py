"""Lists the files of sources, each with a stamp that changes when it does. Reads none of them."""

import os
import random
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path

from cutline.errors import CutlineError
from cutline.formats.locations import (
    Reader,
    cause_of,
    file_system,
    is_container,
    is_url,
    label,
    remote_stamp,
    unlabel,
)
from cutline.formats.signatures import is_named_as_photo
from cutline.progress import notice

from .ignored import Exclusions, foreign_folder, foreign_part, has_ignored_part, is_ignored
from .sources import Source, listed_paths

_NESTED = "a zip or tar file inside another is not opened; unpack the outer one"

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
    foreign: set[str] = field(default_factory=set)
    """The files and folders that were passed over as another program's."""
    excluded: set[str] = field(default_factory=set)
    """Those that the user's globs left out."""
    limited: bool = False
    """Whether it is for `--limit`, in which a file's absence means nothing."""
    cut_short: bool = False
    """Whether a limited listing did stop before its end."""


def list_sources(
    sources: Iterable[Source],
    known_members: KnownMembers = lambda *_: None,
    exclude: Path | None = None,
    globs: Sequence[str] = (),
    enough: int | None = None,
) -> Listing:
    """List every source, less other programs' files, the folder `exclude` and what `globs` match.

    It may stop once it has `enough` files that are named as photos.
    """
    named: list[Source] = []
    for source in sources:
        if source.kind == "list":
            for path in listed_paths(source):
                named.append(Source("folder" if os.path.isdir(path) else "file", label(path)))  # noqa: PTH112
        else:
            named.append(source)
    exclusions = Exclusions(globs, [source.root for source in named])
    lister = _Lister(known_members, exclude, exclusions, enough)
    with suppress(_Enough):
        for source in named:
            lister.add(source)
    if passed := [source for source in named if source.root in lister.listing.foreign]:
        where = foreign_part(passed[0].root) or foreign_folder(unlabel(passed[0].root))
        if where:
            more = f", and {len(passed) - 1:,} more" * (len(passed) > 1)
            notice(f"Left out {passed[0].root}{more}: it lies in {where}. Copy photos out of it.")
    return lister.listing


def list_files(paths: Iterable[str | Path]) -> Listing:
    """List exactly these local files, as a data set names them."""
    lister = _Lister(lambda *_: None, None, Exclusions((), ()), None)
    for path in paths:
        lister.add_local(os.fspath(Path(path).absolute()))
    return lister.listing


class _Enough(Exception):
    pass


class _Lister:
    def __init__(
        self,
        known_members: KnownMembers,
        exclude: Path | None,
        exclusions: Exclusions,
        enough: int | None,
    ) -> None:
        self.listing = Listing(limited=enough is not None)
        self._known_members = known_members
        self._exclude, self._exclusions = exclude, exclusions
        self._wanted = enough

    def add(self, source: Source) -> None:
        root = source.root
        if source.kind != "file" or is_container(root):
            self.listing.sources.append(source)
        if source.kind == "missing":
            return
        if foreign_part(root) or (source.kind == "file" and is_ignored(*root.rsplit("/", 1))):
            self.listing.foreign.add(root)
        elif self._exclusions.covers(root):
            self.listing.excluded.add(root)
        elif is_url(root):
            self._add_remote(source)
        elif source.kind == "folder":
            self._walk(source)
        else:
            self.add_local(unlabel(root))

    def add_local(self, path: str, name: str = "", folder: int | None = None) -> None:
        """Given its `name` in an open `folder`, the system need not follow the whole path."""
        try:
            status = os.stat(path if folder is None else name, dir_fd=folder)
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
                opened = os.open(folder, os.O_RDONLY) if os.stat in os.supports_dir_fd else None
            except OSError as error:
                self.listing.unreadable[label(folder)] = f"cannot be listed: {cause_of(error)}"
                continue
            try:
                if depth and any(entry.name == "CACHEDIR.TAG" for entry in entries):
                    self.listing.foreign.add(label(folder))
                    continue
                if depth < len(fixed):
                    entries = [entry for entry in entries if fnmatchcase(entry.name, fixed[depth])]
                inner, links = self._add_entries(source, folder, entries, opened)
            finally:
                if opened is not None:
                    os.close(opened)
            if self.listing.limited:  # A sample should not always come from the first folders.
                random.Random(0).shuffle(inner)
            queue.extendleft((path, depth + 1) for path in reversed(inner))
            queue.extend((path, depth + 1) for path in links)

    def _add_entries(
        self, source: Source, folder: str, entries: Iterable[os.DirEntry[str]], opened: int | None
    ) -> tuple[list[str], list[str]]:
        """Add a folder's files. Return its folders, and its links to folders."""
        inner, links = [], []
        for entry in entries:
            name, path = entry.name, entry.path
            if is_ignored(folder, name) or (entry.is_symlink() and foreign_folder(path)):
                self.listing.foreign.add(label(path))
            elif self._exclusions and self._exclusions.names(label(path)):
                self.listing.excluded.add(label(path))
            elif entry.is_dir(follow_symlinks=False):
                inner.append(path)
            elif entry.is_symlink() and os.path.isdir(path):  # noqa: PTH112
                links.append(path)
            elif not source.pattern or source.covers(label(path)):
                self.add_local(path, name, opened)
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
        folders = {name[:at] for name in found for at in _slashes(name)}
        for name, details in sorted(found.items()):
            inside = name.removeprefix(path)
            location = source.root + label(inside)
            marker = not details.get("size") and (name in folders or name.endswith("_$folder$"))
            if marker or name.endswith("/") or not source.covers(location):
                continue
            if self._keeps(location, inside):
                self._add_file(location, remote_stamp(details))

    def _keeps(self, location: str, inside: str) -> bool:
        """Judge a whole path at once, in a bucket or a container, which have no folders to skip."""
        if has_ignored_part(inside):
            self.listing.foreign.add(location)
        elif self._exclusions.covers(location):
            self.listing.excluded.add(location)
        else:
            return True
        return False

    def _add_file(self, location: str, stamp: str) -> None:
        if self._wanted is not None and self._wanted <= 0:
            self.listing.cut_short = True
            raise _Enough
        added = self._members(location, stamp) if is_container(location) else (location,)
        for path in added:
            self.listing.files[path] = stamp
        if self._wanted is not None:
            self._wanted -= sum(map(is_named_as_photo, added))

    def _members(self, location: str, stamp: str) -> list[str]:
        members, fault = self._known_members(location, stamp), None
        if members is None:
            try:
                with Reader() as reader:
                    container = reader.container(location)
                names, fault = container.members, container.fault
            except Exception as error:  # Each decompressor has errors of its own.
                names, fault = {}, cause_of(error)
            members = [f"{location}!/{name}" for name in names if not has_ignored_part(name)]
        if fault:
            self.listing.unreadable[location] = f"cannot be listed: {fault}"
        else:
            self.listing.containers[location] = stamp, len(members)
        kept = [member for member in members if self._keeps(member, member[len(location) + 2 :])]
        self.listing.unreadable |= dict.fromkeys(filter(is_container, kept), _NESTED)
        return [member for member in kept if not is_container(member)]


def _slashes(name: str) -> Iterator[int]:
    at = -1
    while (at := name.find("/", at + 1)) >= 0:
        yield at


def _identity(folder: str | Path) -> object:
    """Some network file systems give every folder inode 0."""
    status = Path(folder).stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)
