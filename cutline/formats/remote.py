"""Lets a user give a URL for a file: an input is copied here, and an output is written there."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from platformdirs import user_cache_path

from cutline.credentials import without_credentials
from cutline.errors import COPIED_FROM, CutlineError, UsageError
from cutline.hashing import digest
from cutline.progress import progress

from .locations import as_url, cause_of, file_system, label, remote_stamp

_THREADS = 16
_CURE = "Check the address and the credentials."


def local_copy(location: str | Path) -> Path:
    """Return a path as it is, or a copy of the file or folder at a URL.

    A file's copy lasts as long as this process. A folder's stays in the user's cache, so that
    only what has changed is fetched again.
    """
    if isinstance(url := _path_or_url(location), Path):
        return url
    system, path = file_system(url)
    try:
        if not url.startswith("http") and system.isdir(path):
            copy = _place(user_cache_path("cutline") / "downloads", url)
            _mirror(system, path.rstrip("/"), copy)
        else:
            _fetch(system, path, copy := _place(Path(_scratch().name), url))
    except FileNotFoundError:
        raise UsageError(f"{url} does not exist. Check the address.") from None
    except CutlineError:
        raise
    except Exception as error:  # Each back end has errors of its own.
        raise CutlineError(f"{url} cannot be read: {cause_of(error)}. {_CURE}") from None
    COPIED_FROM[str(copy)] = without_credentials(url).rstrip("/")
    return copy


def origin(location: str | Path) -> str:
    """Return the label by which an input is known: its URL, or else its real path."""
    found = _path_or_url(COPIED_FROM.get(str(location), location))
    return label(found.resolve() if isinstance(found, Path) else without_credentials(found))


def output_path(location: str | Path) -> Path:
    """Return where to write. A URL gives a `UPath`, which has the methods of a `Path`."""
    if isinstance(url := _path_or_url(location), Path):
        return url
    from upath import UPath

    system, path = file_system(url)
    if url.startswith(("http", "zip:", "tar:")):
        raise UsageError(f"{url} can only be read. Name a path, or a URL such as s3://BUCKET/NAME.")
    try:
        system.info(top := path.split("/")[0] or "/")
    except FileNotFoundError:
        raise UsageError(f"{url} cannot be written: {top} does not exist. Make it first.") from None
    except Exception as error:  # As above.
        raise CutlineError(f"{url} cannot be reached: {cause_of(error)}. {_CURE}") from None
    return cast(Path, UPath(url, use_listings_cache=False))


def is_remote(path: Path) -> bool:
    return not isinstance(path, os.PathLike)


def upload(file: Path, target: Any) -> None:
    """Put a file at a remote `output_path`, whole or not at all."""
    try:
        if target.fs.async_impl:  # An object store shows nothing until it has all.
            target.fs.put_file(str(file), target.path)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        target.fs.put_file(str(file), partial := target.with_name(file.name).path)
        target.fs.mv(partial, target.path)
    except Exception as error:  # As above.
        raise CutlineError(f"{target} cannot be written: {cause_of(error)}. {_CURE}") from None


def _path_or_url(location: str | Path) -> Path | str:
    if (url := as_url(location)) and url.startswith("file://"):
        return Path(file_system(url)[1])
    return url or Path(location).expanduser()


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="cutline-")


def _place(root: Path, url: str) -> Path:
    """Copies keep their names, and neighbours stay neighbours."""
    address = url.partition("?")[0] if url.startswith("http") else url
    folder, _, name = address.rstrip("/").rpartition("/")
    return root / digest(folder) / (name if name.strip(".") else "download")


def _fetch(system: Any, path: str, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    partial = copy.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        system.get_file(path, str(partial))
        partial.replace(copy)
    finally:
        partial.unlink(missing_ok=True)


def _mirror(system: Any, path: str, copy: Path) -> None:
    """A copy's time of change is made from its original's stamp, so that no list need be kept."""
    from filelock import FileLock

    wanted = {
        copy.joinpath(*parts): (name, int(digest(remote_stamp(details)), 16) % 10**9)
        for name, details in system.find(path, detail=True).items()
        if not {"", ".."} & {*(parts := name[len(path) + 1 :].replace("\\", "/").split("/"))}
    }

    def fetch(file: Path) -> None:
        name, mark = wanted[file]
        _fetch(system, name, file)
        os.utime(file, (mark, mark))

    copy.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{copy}.lock"):
        held = {file: file.stat().st_mtime for file in copy.rglob("*") if file.is_file()}
        for file in held.keys() - wanted.keys():
            file.unlink()
        stale = [file for file, (_, mark) in wanted.items() if held.get(file) != mark]
        with progress("Fetching", len(stale)) as advance, ThreadPoolExecutor(_THREADS) as pool:
            for _ in pool.map(fetch, stale):
                advance(1)
