"""Names and opens a file wherever it lies: on disk, behind a URL, or inside a zip or tar file.

A *label* is the text that stands for a file in SQL: its path or URL, or `CONTAINER!/MEMBER`. A
byte that would make it ambiguous, or no valid UTF-8, is written as U+FFFD and two hex digits.
"""

import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from cutline.credentials import without_credentials
from cutline.errors import UsageError

_CONTAINERS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_BOUNDARY = re.compile(f"({'|'.join(map(re.escape, _CONTAINERS))})!(?=/|\\Z)", re.IGNORECASE)
_UNSAFE = re.compile("[\ufffd\udc80-\udcff]")
_ESCAPE = re.compile("\ufffd([0-9A-F]{2})".encode())
_URL = re.compile(r"[a-z][a-z0-9+]+://")
_FOLDED_URL = re.compile(r"\A((?:\w+::)*[A-Za-z][A-Za-z0-9+.-]+):/(?!/)")
_CHAINED = re.compile(f"::{_URL.pattern}")
_PATH_START = r"""(?:(?<![^\s"'(=,\[])|(?<=[a-z]:)(?!//))(?:~?/|[A-Za-z]:[/\\]|\\\\)"""
# A folder's name may hold spaces, but no file name or sentence ends in it, and no path starts.
_FOLDER = r"""[^\s/\\"](?:(?![.,:;)] |\.\w{2,8}'? )[^\n/\\"])*(?<![\s,:'=(])[/\\]"""
_FOLDERS = re.compile(rf"{_PATH_START}(?:{_FOLDER})+")


def label(path: str | Path) -> str:
    """Return the label of a path or URL."""
    text = str(path).replace(os.sep, "/")
    if not text.isascii():
        text = _UNSAFE.sub(lambda m: "".join(f"\ufffd{b:02X}" for b in _bytes(m[0])), text)
    return _BOUNDARY.sub("\\1\ufffd21", text) if "!" in text else text


def unlabel(text: str) -> str:
    """Undo `label`."""
    if "\ufffd" not in text:
        return text
    raw = _ESCAPE.sub(lambda match: bytes.fromhex(match[1].decode()), _bytes(text))
    return raw.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def unfolded(path: str | Path) -> str:
    """Give a URL back the slash that pathlib takes: it makes `s3:/bucket` of `s3://bucket`."""
    text = re.sub(r"\Afile:/(?!/)", "file:///", str(path).replace(os.sep, "/"))
    return _FOLDED_URL.sub(r"\1://", text)


def as_url(path: str | Path) -> str | None:
    """Return what the user gave for a path, if it is a URL."""
    url = unfolded(path)
    return url if re.match(r"(\w+::)*[A-Za-z][A-Za-z0-9+.-]+://", url) else None


def on_disk(path: str | Path, cure: str) -> Path:
    """Return a path that the user gave, and that must be local. A URL is refused."""
    if url := as_url(path):
        raise UsageError(f"{url} is a URL. Name a path on a local or mounted drive, and {cure}.")
    return Path(path).expanduser()


def is_container(location: str) -> bool:
    """By name, since many documents are zip files too."""
    return location[-8:].lower().endswith(_CONTAINERS)


def split_member(location: str) -> tuple[str, str | None]:
    """Split a label into that of a file, and that of a member if it names one."""
    found = _BOUNDARY.search(location) if "!" in location else None
    return (location[: found.end(1)], location[found.end() + 1 :]) if found else (location, None)


def local_path(location: str) -> Path | None:
    """Return the file on disk that a label names; None for a URL or a container's member."""
    plain = not is_url(location) and split_member(location)[1] is None
    return Path(unlabel(location)) if plain else None


def file_system(url: str) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and the path within it."""
    from fsspec.core import url_to_fs

    try:
        # To fsspec, any `::` chains file systems. In a key, it is just two colons.
        in_key = "::" in url and not _CHAINED.search(url) and "::" not in url.split("/")[2]
        system, path = url_to_fs(
            url.replace("::", "\0") if in_key else url, use_listings_cache=False
        )
    except ImportError as error:
        cure = "Run `pip install 'cutline[s3]'`." if url.startswith("s3") else error
        raise UsageError(f"{url} needs a package that is not installed. {cure}") from None
    except ValueError as error:
        raise UsageError(f"{url} is no address that can be read: {error}.") from None
    return system, path.replace("\0", "::")


def remote_stamp(details: dict[str, Any]) -> str:
    """Return what changes when a file does, from fsspec's details of it."""
    marks = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")
    return f"{details.get('size')}:{next(filter(None, map(details.get, marks)), '')}"


def cause_of(error: BaseException) -> str:
    """Say in a few words why a file could not be read."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return " ".join(without_credentials(str(error)).split())[:120] or type(error).__name__


class Container:
    """An open zip or tar file. Of members that share a name, the last counts."""

    def __init__(self, stream: IO[bytes], location: str) -> None:
        self.members: dict[str, Any] = {}
        self.fault: str | None = None
        """Why the listing stops early. The members before the fault can still be read."""
        self._open: Callable[[Any], Any]
        if location.lower().endswith(".zip"):
            zipped = zipfile.ZipFile(stream)
            self._open = zipped.open
            entries = sorted(zipped.infolist(), key=lambda entry: entry.header_offset)
            self.members = {label(e.filename): e for e in entries if not e.is_dir()}
            return
        tarred = tarfile.open(fileobj=stream)  # noqa: SIM115  It lives as long as the stream.
        self._open = tarred.extractfile
        try:
            for entry in tarred:
                if entry.isfile() or entry.islnk():
                    self.members[label(entry.name.removeprefix("./"))] = entry
            # tarfile takes a header that is damaged or cut off for the end.
            tarred.fileobj.seek(tarred.offset)
            if tarred.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                self.fault = "damaged or cut short"
        except Exception as error:  # Each decompressor has errors of its own.
            self.fault = cause_of(error)

    def open(self, member: str) -> IO[bytes]:
        stream: IO[bytes] = self._open(self.members[member])
        return stream


class Reader(ExitStack):
    """Opens labels, keeping the last container open. Only one thread may open members."""

    _last: tuple[str, Container] | None = None

    @contextmanager
    def open(self, location: str) -> Iterator[IO[bytes]]:
        file, member = split_member(location)
        with _open_file(file) if member is None else self.container(file).open(member) as stream:
            yield stream

    def size(self, location: str, stream: IO[bytes]) -> int:
        """Return the size of what has been opened, without reading it: 0 if that is not known."""
        file, member = split_member(location)
        if member is not None:
            entry = self.container(file).members[member]
            return int(entry.file_size if isinstance(entry, zipfile.ZipInfo) else entry.size)
        if is_url(file):
            return getattr(stream, "size", 0) or 0
        return os.fstat(stream.fileno()).st_size

    def container(self, location: str) -> Container:
        if self._last is None or self._last[0] != location:
            self._last = None
            self.close()
            self._last = location, Container(self.enter_context(_open_file(location)), location)
        return self._last[1]


def read_bytes(location: str) -> bytes:
    """Read the whole file that a label names, or raise `OSError`."""
    try:
        with Reader() as reader, reader.open(location) as stream:
            return stream.read()
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"{location}: {cause_of(error)}") from error


def _open_file(location: str) -> IO[bytes]:
    if not is_url(location):
        return Path(unlabel(location)).open("rb")
    system, path = file_system(unlabel(location))
    stream: IO[bytes] = system.open(path, "rb", block_size=4 << 20)
    return stream


def without_folders(text: str) -> str:
    """Shorten each absolute path in a message or a name to its last part."""
    return _FOLDERS.sub("", text) if "/" in text or "\\" in text else text


def shared_folder(paths: Sequence[str]) -> str:
    """The deepest folder that holds them all, with its closing slash."""
    shared = os.path.commonprefix(paths)  # noqa: RUF071
    return shared[: shared.rfind("/") + 1]


def below(path: str, root: str) -> str:
    """Name a photo from the folder that all share. If there is none, name only its own."""
    if re.fullmatch(r"([A-Za-z]:)?/?", root) and re.match(r"/|\w+:/", path):
        return "/".join(filter(None, path.split("/")[-2:]))
    return path.removeprefix(root)
