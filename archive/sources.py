"""Works out what each PATH is: a file, a folder, a pattern, a list of paths or a URL."""

# Where os.path answers "no", pathlib raises: on long names, locked folders and "~nobody".
# ruff: noqa: PTH110, PTH111, PTH112, PTH113

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from ..errors import CutlineError, UsageError
from ..formats.locations import cause_of, file_system, is_url, label, unlabel
from ..formats.text import open_text

_LIST_SUFFIXES = (".txt", ".lst", ".list")


@dataclass(frozen=True)
class Source:
    kind: Literal["file", "folder", "list", "missing"]
    root: str
    """A label: absolute, and for a folder with its links resolved."""
    pattern: str = ""
    """A glob that a folder's files, or the folders that hold them, must match."""

    def __str__(self) -> str:
        name = f"{self.root.rstrip('/')}/{self.pattern}" if self.pattern else self.root
        return f"@{name}" if self.kind == "list" else name

    @property
    def prefix(self) -> str:
        return self.root.rstrip("/") + "/"

    def covers(self, path: str) -> bool:
        """Whether a file of this label would be listed, if it existed."""
        if not path.startswith(self.prefix):
            return path == self.root or path.startswith(f"{self.root}!/")
        return not self.pattern or bool(self._matcher.match(path, len(self.prefix)))

    @cached_property
    def _matcher(self) -> re.Pattern[str]:
        from fsspec.utils import glob_translate

        try:
            whole = re.sub(r"\\[Zz]$", "", glob_translate(self.pattern))
        except ValueError:
            raise UsageError(f"In {self}, `**` must stand alone, as in `**/*.jpg`.") from None
        return re.compile(whole + r"(?:!?/|\Z)")


def resolve_sources(paths: Sequence[str | Path]) -> list[Source]:
    """Classify each PATH, without listing any."""
    if not paths or not all(map(str, paths)):
        raise UsageError("A PATH is missing or empty. Name a folder, a file or a pattern.")
    return list(dict.fromkeys(_resolve(os.fspath(path), len(paths) == 1) for path in paths))


def listed_paths(source: Source) -> Iterator[str]:
    """Yield a list's lines as URLs or absolute paths: beside the list, else from here."""
    file = Path(unlabel(source.root))
    with open_text(file) as lines:
        for line in lines:
            if not (written := line.rstrip("\r\n")).strip():
                continue
            if is_url(written):
                yield written.strip().removeprefix("file://")
                continue
            names = dict.fromkeys([written, os.path.expanduser(written.strip().strip('"'))])
            places = [folder / name for name in names for folder in (file.parent, Path.cwd())]
            found = next((place for place in places if os.path.lexists(place)), None)
            if found or not written.startswith("#"):
                yield _settled(found or places[-2])


def is_reachable(folder: str) -> bool:
    """Whether a folder that had files still shows any. An unmounted drive shows none."""
    try:
        if is_url(folder):
            system, path = file_system(unlabel(folder))
            return bool(system.ls(path))
        with os.scandir(unlabel(folder)) as entries:
            return next(entries, None) is not None
    except Exception:  # Each fsspec back end has errors of its own.
        return False


def _resolve(written: str, alone: bool) -> Source:
    written = written.removeprefix("file://")
    if is_url(written):
        return _resolve_url(written.rstrip("/"))
    path = Path(os.path.expanduser(written))
    if os.path.isdir(path):
        return Source("folder", label(path.resolve()))
    if os.path.exists(path):
        as_list = Source("list", label(_settled(path)))
        if path.suffix.lower() in _LIST_SUFFIXES and (alone or _names_files(as_list)):
            return as_list
        return Source("file", as_list.root)
    if written.startswith("@") and (listed := _resolve(written[1:], False)).kind != "missing":
        return Source("list", listed.root)
    root, pattern = _split_pattern(str(path))
    found = pattern and os.path.isdir(root or ".")
    return Source("folder" if found else "missing", label(os.path.realpath(root)), label(pattern))


def _resolve_url(url: str) -> Source:
    root, pattern = (url, "") if url.startswith("http") else _split_pattern(url)
    system, path = file_system(root)
    try:
        is_file = system.info(path)["type"] == "file"
    except FileNotFoundError:
        return Source("missing", label(root), label(pattern))
    except Exception as error:
        raise CutlineError(
            f"{url} cannot be reached ({cause_of(error)}). Check the address and your credentials."
        ) from None
    return Source("file" if is_file else "folder", label(root), label(pattern))


def _split_pattern(path: str) -> tuple[str, str]:
    """Split at the first part with a wildcard, passing over folders with one in their name."""
    parts = path.split("/")
    for at, part in enumerate(parts):
        if glob.has_magic(part) and not os.path.lexists("/".join(parts[: at + 1])):
            return "/".join(parts[:at]) or "/" * path.startswith("/"), "/".join(parts[at:])
    return path, ""


def _names_files(source: Source) -> bool:
    """Tells a list from the notes and sidecars that a shell's `*` brings along."""
    try:
        return any(is_url(p) or os.path.isfile(p) for p in islice(listed_paths(source), 20))
    except CutlineError:
        return False


def _settled(path: Path) -> str:
    """Resolve a file's folder but not the file, to name it as a scan of that folder would."""
    return str(Path(os.path.realpath(path.parent), path.name))
