"""Reads the first sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .locations import cause_of
from .text import first_bytes, notice_once

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 30_000_000

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_OPEN_DOCUMENT = b"mimetypeapplication/vnd.oasis.opendocument.spreadsheet"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')


def is_workbook(path: Path) -> bool:
    """By content. Old Word files pass too: only reading them tells them from old Excel's."""
    head = first_bytes(path, 128)
    if not head.startswith(b"PK\x03\x04") or _OPEN_DOCUMENT in head:
        return head.startswith((_OLD_OFFICE, b"PK\x03\x04"))
    try:
        with zipfile.ZipFile(path) as package:
            return any(name.startswith("xl/workbook.") for name in package.namelist())
    except zipfile.BadZipFile:
        raise UsageError(f"{path} is a workbook or zip file cut short. Copy it again.") from None


def sheet_rows(path: Path) -> Iterator[list[str]]:
    """Yield the first visible sheet from row 1 and column A, each cell as text."""
    with _opened(path) as (book, shown):
        rows = book.get_sheet_by_name(shown[0]).to_python(skip_empty_area=False)
    if len(shown) > 1:
        notice_once(f"{path} has {len(shown)} sheets. Only the first, {shown[0]!r}, is read.")
    for row in rows:
        yield [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in row]


def filled_sheets(path: Path) -> list[str]:
    """Return the names of the visible sheets that hold anything."""
    with _opened(path) as (book, shown):
        return [name for name in shown if book.get_sheet_by_name(name).height]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, list[str]]]:
    from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_size(path)
        # Given a path, calamine would go by its suffix.
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            yield book, [s.name for s in book.sheets_metadata if (s.typ, s.visible) == shown]
    except UsageError:
        raise
    except PasswordError:
        raise UsageError(f"{path} has a password. Save a copy without one.") from None
    except Exception as error:  # calamine's, and those of zip's decompressors.
        raise UsageError(
            f"{path} is no workbook that can be read ({cause_of(error)}). Save it as XLSX or CSV."
        ) from None


def _check_size(path: Path) -> None:
    """calamine holds every cell up to the farthest, and aborts the process if they do not fit."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as package:
        parts = [part for part in package.infolist() if part.filename.endswith((".xml", ".bin"))]
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise UsageError(
                f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Save its sheet as CSV."
            )
        for part in (part for part in parts if part.filename.startswith("xl/worksheets/")):
            columns, last, piece = set[bytes](), 0, b""
            with package.open(part) as stream:
                while more := stream.read(1 << 20):
                    piece = piece[-200:] + more
                    if cells := _FILLED_CELL.findall(piece):
                        columns.update(column for column, _ in cells)
                        last = max(last, int(cells[-1][1]))
            column = max(columns, key=lambda name: (len(name), name), default=b"")
            width = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(column)))
            if width * last > MAX_CELLS:
                raise UsageError(
                    f"{path} has a sheet that reaches {column.decode()}{last}, over the limit of "
                    f"{MAX_CELLS:,} cells. Delete any stray cells, or save it as CSV."
                )
