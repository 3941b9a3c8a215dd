"""Finds the files that some PATHs name, as a run would, though they may have been deleted."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from cutline.archive.changes import known_members
from cutline.archive.listing import list_sources
from cutline.archive.sources import Paths, Source, listed_paths, resolve_sources
from cutline.configs.run import RunSettings
from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import Reader, is_url, label
from cutline.formats.metadata.embedded import picture_hash
from cutline.formats.signatures import is_named_as_photo
from cutline.pipeline.decoders import isolated
from cutline.progress import progress
from cutline.storage.workspace import Workspace


@dataclass(frozen=True)
class File:
    """A photo's file as it now is. One that cannot be read has no hashes."""

    stamp: str
    sha256: str | None = None
    picture: str | None = None


def named_sources(paths: Paths) -> list[Source]:
    """A list is replaced by what it lists."""
    paths = [paths] if isinstance(paths, str | Path) else paths
    if not paths:
        raise UsageError("Name a photo or a folder. No takedown is unfinished.")
    sources = [source for path in paths if is_url(str(path)) for source in _at_url(str(path))]
    local = [path for path in paths if not is_url(str(path))]
    # Together, so that a sidecar that a shell's `*` brought along is not read as a list.
    for source in resolve_sources(local) if local else ():
        sources += named_sources([*listed_paths(source)]) if source.kind == "list" else [source]
    return [_as_member(source) if source.kind == "missing" else source for source in sources]


def _as_member(source: Source) -> Source:
    """`label` takes the `!/` before a zip file's member for a part of a name, and escapes it."""
    return replace(source, root=source.root.replace("\ufffd21/", "!/"))


def _at_url(url: str) -> list[Source]:
    try:
        return resolve_sources([url])
    except UsageError:
        raise
    except CutlineError:  # What runs saw there is forgotten even if it is out of reach.
        return [Source("missing", label(url.rstrip("/")))]


def paths_by_source(sources: Sequence[Source], paths: Iterable[str]) -> dict[Source, set[str]]:
    found: dict[Source, set[str]] = {source: set() for source in sources}
    by_root = defaultdict(list)
    for source in found:
        by_root[source.root.rstrip("/")].append(source)
    for path in paths:
        above = (path[: end.start()] for end in re.finditer(r"(?=!?/|\Z)", path))
        for source in (source for root in above for source in by_root.get(root, ())):
            # The name of a deleted file may look like a pattern.
            if source.covers(path) or path == str(source):
                found[source].add(path)
    return found


def read_files(
    home: Workspace, sources: Sequence[Source], known: Mapping[str, File]
) -> dict[str, File]:
    """Hash the photos that are there now, but for those that are `known` as they are."""
    stamps, members = dict[str, str](), known_members(home)
    for source in set(map(_or_its_container, sources)):
        with suppress(CutlineError):
            stamps |= list_sources([source], members, home.root).files
    named = set(chain(*paths_by_source(sources, stamps).values()))
    files = {p: known[p] for p in named if p in known and known[p].stamp == stamps[p]}
    unread = sorted(path for path in named if path not in files and is_named_as_photo(path))
    with Reader() as reader, progress("Reading photos", len(unread)) as advance:
        for path in unread:
            files[path] = _read(reader, path, stamps[path])
            advance(1)
    return files


def _or_its_container(source: Source) -> Source:
    container, is_member, _ = source.root.partition("!/")
    return Source("file", container) if is_member else source


def _read(reader: Reader, path: str, stamp: str) -> File:
    try:
        with reader.open(path) as stream:
            data = stream.read()
    except Exception:  # The system's, a decompressor's or an fsspec back end's.
        return File(stamp)
    if not data:  # Its hash is that of every other empty file.
        return File(stamp)
    [picture] = isolated([partial(picture_hash, data)], RunSettings().decode_seconds)
    sha256 = hashlib.sha256(data).hexdigest()
    return File(stamp, sha256, picture if isinstance(picture, str) else None)
