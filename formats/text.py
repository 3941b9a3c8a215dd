"""Opens text files in the encodings that people's programs save them in."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..errors import UsageError

HEAD = 1 << 18
"""How much of a file's start is examined to learn its encoding and layout."""

# UTF-32's marks come first, since one of them begins with one of UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook, document or zip file. Unpack it, or save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Save it as CSV or text",
    b"%PDF-": "a PDF. Save its contents as text",
    b"{\\rtf": "rich text. Save it as plain text",
    b"PAR1\x15": "a Parquet file, where text is needed. Save it as CSV or text",
}
_WESTERN = frozenset(
    "àáâãäåæçèéêëìíîïñòóôõöøùúûüßœÀÄÅÇÉÑÖÜ£€°©®«»¿¡…—“”\xa0\u2018\u2019\u2013\u00d7"
)
# Western languages have an accent here and there. Other scripts come in whole words.
_OTHER_SCRIPT = re.compile(r"(?:[^\0-\x7f][@-~]?){5,}|[^\0-\x7f]{4}")
_STRAY = re.compile("[\udc80-\udcff]")
_CONTROLS = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff\u200b\ud800-\udfff]")


def read_text(path: Path) -> str:
    """Return a whole file, with every line ending as a newline."""
    with open_text(path) as stream:
        return stream.read()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Stream a file, gzipped or not, with every line ending as a newline.

    It may be UTF-8, UTF-16, UTF-32, Windows-1252 or Mac Roman. Anything else is a `UsageError`.
    """
    opener = gzip.open if first_bytes(path, 2) == b"\x1f\x8b" else open
    try:
        with opener(path, "rb") as raw:
            encoding, errors = _encoding(path, raw.read(HEAD))
            raw.seek(0)
            with io.TextIOWrapper(raw, encoding, errors) as stream:
                yield stream
    except (UnicodeDecodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


def first_bytes(path: Path, count: int) -> bytes:
    """Return a file's start, or say why it cannot be read."""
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


def _encoding(path: Path, head: bytes) -> tuple[str, str]:
    """Return the codec and the error handler that read a file which starts with `head`."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding, _fallback("cp1252") if mark == codecs.BOM_UTF8 else "strict"
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise UsageError(f"{path} is {kind}.")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 50:
        return "utf-16-be" if even > odd else "utf-16-le", "strict"
    if even + odd > 1 + len(head) / 1000:
        raise UsageError(f"{path} is not a text file. Name a file of text, CSV or JSON.")
    return "utf-8", _fallback(_legacy_encoding(path, head))


def _legacy_encoding(path: Path, head: bytes) -> str:
    """Choose how to read bytes that are not UTF-8. Joined files often mix two encodings."""
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(head)
    stray = "".join(_STRAY.findall(text)).encode("utf-8", "surrogateescape")
    in_words = (
        sum(len(_STRAY.findall(word)) for word in _OTHER_SCRIPT.findall(text)) if stray else 0
    )
    if in_words > len(stray) / 4:
        raise UsageError(f"{path} is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return max(
        ("cp1252", "mac-roman"),
        key=lambda name: sum(letter in _WESTERN for letter in stray.decode(name, "replace")),
    )


def _fallback(encoding: str) -> str:
    def decode_stray(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeDecodeError)
        return error.object[error.start : error.end].decode(encoding, "replace"), error.end

    codecs.register_error(f"cutline-{encoding}", decode_stray)
    return f"cutline-{encoding}"
