"""Opens text files in the encodings that people's programs save them in."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TextIO

from cutline.errors import UsageError
from cutline.progress import notice

from .locations import on_disk

HEAD = 1 << 18
"""How much of a file is examined to learn its encoding and layout."""
MAX_LINE = 16_000_000
"""The most characters in a line, a table's row or a JSON string."""
MAX_GZIP_RATIO = 250
"""Text shrinks to a third, and the most repetitive JSON to a fiftieth."""
WESTERN = "cp1252"
CODE_PAGES = (
    *(WESTERN, "cp1250", "mac-roman", "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
"""Offered every one there is, chardet takes an English file's lone ñ for a rare one's letter."""

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", *CODE_PAGES)
_CLEAR_LEAD = 1.25
_BLOCK = 4096
_UTF8_ACCENT = re.compile(rb"[a-z]\xc3[\x80-\xbf]|\xe2\x80[\x93-\xa6]")
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook, document or zip file. Unpack it, or save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Save it as CSV or text",
    b"%PDF-": "a PDF. Save its contents as text",
    b"{\\rtf": "rich text. Save it as plain text",
    b"PAR1\x15": "a Parquet file, where text is needed. Save it as CSV or text",
}
_CONTROLS = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff\u200b\ud800-\udfff]")
_named: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def text_encoding(name: str | None) -> Iterator[None]:
    """Within `with text_encoding("cp1250"):`, files that are not in Unicode are read so.

    It is Python's `--encoding`, and serves every function that is called in the block.
    """
    try:
        "".encode(name or "utf-8")
    except LookupError:
        raise UsageError(f"--encoding cannot be {name!r}. Give a name such as cp1250.") from None
    token = _named.set(codecs.lookup(name).name if name else _named.get())
    try:
        yield
    finally:
        _named.reset(token)


def named_encoding() -> str | None:
    """The encoding in force, for a run in another process."""
    return _named.get()


def likely_encodings(data: bytes) -> list[str]:
    """Return those that chardet rates about equally and that read differently, Western first."""
    import chardet

    found = chardet.detect_all(
        data, True, max_bytes=len(data), include_encodings=_ENCODINGS, no_match_encoding=None
    )
    readings: dict[str, str] = {}
    for one in found:
        if one["encoding"] and one["confidence"] * _CLEAR_LEAD >= found[0]["confidence"]:
            name = codecs.lookup(one["encoding"]).name
            readings.setdefault(data.decode(name, "replace"), name)
    western = data.decode(WESTERN, "replace")
    return [WESTERN] * (western in readings) + [n for t, n in readings.items() if t != western]


def read_text(path: Path, limit: int = MAX_LINE) -> str:
    """Return a whole file of up to `limit` characters, with every line ending as a newline."""
    with open_text(path) as stream:
        if len(text := stream.read(limit + 1)) > limit:
            raise UsageError(
                f"{path} has over {limit:,} characters. Check that it is the right file."
            )
        return text


def read_lines(path: Path) -> Iterator[str]:
    """Stream a file's lines, each with its newline."""
    with open_text(path) as stream:
        number = 0
        while line := stream.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise UsageError(
                    f"{path}, line {number} has over {MAX_LINE:,} characters. Split or delete it."
                )
            yield line


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Stream a file, gzipped or not, with every line ending as a newline."""
    packed = first_bytes(path, 2) == b"\x1f\x8b"
    try:
        with _Gzip(path) if packed else path.open("rb") as raw, _decoded(raw, path) as stream:
            yield stream
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


def decode_text(data: bytes, name: str) -> str:
    """For a small file that has been read already, such as a member of a tar."""
    with _decoded(io.BytesIO(data), Path(name)) as stream:
        return stream.read()


def write_like(source: Path, text: str, target: Path) -> None:
    """Write text in the encoding that `source` is read in, or in UTF-8 if that lacks a letter."""
    with open_text(source) as stream:
        encoding = stream.encoding
    try:
        target.write_bytes(text.encode(encoding))
    except UnicodeEncodeError as error:
        notice(f"{encoding} has no {text[error.start]!r}, so the copy of {source} is in UTF-8.")
        target.write_bytes(text.encode("utf-8-sig"))  # Excel knows UTF-8 only by its mark.


def first_bytes(path: Path, count: int) -> bytes:
    """Return a file's start, or say why it cannot be read."""
    on_disk(path, "copy the file to it first")
    try:
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file in it.")
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is a pipe or device. Save its contents to a file first.")
        with path.open("rb") as stream:
            return stream.read(count)
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def clean_text(text: str) -> str:
    """Collapse whitespace, and drop control characters and stray byte-order marks."""
    return " ".join((text if text.isprintable() else _CONTROLS.sub("", text)).split())


def is_fence(line: str) -> bool:
    """Whether a line is the ``` that comes along with text pasted from Markdown."""
    return line.startswith("```")


@lru_cache(maxsize=256)
def notice_once(message: str) -> None:
    """A file is opened several times: to learn its layout, to check it, and to read it."""
    notice(message)


class _Gzip(gzip.GzipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._limit = max(2 * MAX_LINE, MAX_GZIP_RATIO * path.stat().st_size)

    def read1(self, size: int = -1) -> bytes:
        if self.tell() > self._limit:
            raise UsageError(
                f"{self.name} unpacks to over {MAX_GZIP_RATIO} times its size, as no real text "
                "does. If it is the right file, unpack it first."
            )
        return super().read1(size)


@contextmanager
def _decoded(raw: BinaryIO | gzip.GzipFile, path: Path) -> Iterator[TextIO]:
    block = raw.read(_BLOCK)
    for magic, kind in _NOT_TEXT.items():
        if block.startswith(magic):
            raise UsageError(f"{path} is {kind}.")
    # ASCII is the same in every code page, so the sample starts where something else comes.
    while block and block.isascii() and b"\0" not in block:
        block = raw.read(_BLOCK) if raw.tell() < MAX_LINE or _named.get() else b""
    encoding = _encoding(path, block + raw.read(HEAD), _named.get()) if block else "utf-8"
    raw.seek(0)
    try:
        with io.TextIOWrapper(raw, encoding) as stream:
            yield stream
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 10].decode(encoding, "replace")
        raise UsageError(
            f"{path} is cut short, or is not all in {encoding}: see {near!r}. "
            "Save it as UTF-8, or name its encoding with --encoding."
        ) from None


@lru_cache(maxsize=4)
def _encoding(path: Path, sample: bytes, named: str | None) -> str:
    """Unicode is unmistakable, so one command may read both a UTF-8 file and one in `named`."""
    found = likely_encodings(sample)
    if found and found[0].startswith("utf"):
        return found[0]
    if named:
        return named
    cure = "name its encoding with --encoding"
    if not found:
        raise UsageError(f"{path} is not a text file. If it is one, {cure}.")
    if _UTF8_ACCENT.search(sample):
        raise UsageError(f"{path} mixes UTF-8 with another encoding. Correct that, or {cure}.")
    word = re.search(rb"[!-~]{0,12}[\x80-\xff][!-~\x80-\xff]{0,11}", sample)
    readings = [f"{n}, as in {(word[0] if word else b'').decode(n, 'ignore')!r}" for n in found]
    # One é in English is too little for chardet, and Excel's code page is much the commonest.
    if len(found) > 1 and found[0] != WESTERN:
        raise UsageError(f"{path} may be in {', or in '.join(readings[:2])}. Please {cure}.")
    notice_once(f"{path} is read as {', and not as '.join(readings[:2])}. If wrongly, {cure}.")
    return found[0]
