"""Splits CSV and TSV files into cells, and finds their separator and header."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from .columns import Column, has_columns
from .text import is_fence

DELIMITERS = "\t,;|"
_HEADER_WITHIN = 40


@dataclass(frozen=True, slots=True)
class Record:
    line: int
    cells: list[str]
    """Without the blank cells at the end, which spreadsheets pad rows with."""
    width: int
    """With them."""
    raw: str


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int
    """The last line above the rows: 0 if the file has no header, and the caller named them."""
    names: Sequence[str]


def split_records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Yield the rows that are not blank. A quote that breaks CSV's rules is just a character."""
    source = iter(lines)
    returned: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := returned.popleft() if returned else next(source, ""):
            taken.append(line)
            yield line

    def read() -> Iterator[list[str]]:
        while True:
            try:
                for cells in csv.reader(
                    feed(), delimiter=delimiter, skipinitialspace=True, strict=True
                ):
                    # A spreadsheet's cell may span lines, but one with tabs too is several rows.
                    if delimiter == "\t" and len(taken) > 1 and any("\t" in c for c in cells):
                        raise csv.Error
                    yield cells
                return
            except csv.Error:
                # Give back the lines that an unclosed quote swallowed.
                returned.extendleft(reversed(taken[1:]))
                del taken[1:]
                yield split_plainly(taken[0], delimiter)

    number = 1
    for cells in read():
        width = len(cells)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not is_fence(taken[0]):
            yield Record(number, cells, width, "".join(taken))
        number += len(taken)
        taken.clear()


def split_plainly(line: str, delimiter: str, limit: int = -1) -> list[str]:
    """Split at separators, even those inside quotes."""
    cells = (cell.strip() for cell in line.split(delimiter, limit))
    return [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells]


def find_header(lines: Sequence[str], columns: Sequence[Column]) -> Header | None:
    """Find the row that names `columns`, beneath any titles."""
    found = [
        Header(delimiter, record.line, record.cells)
        for delimiter in DELIMITERS
        for record in islice(split_records(lines, delimiter), _HEADER_WITHIN)
        if has_columns(record.cells, columns)
    ]
    # A lone "Captions" above a wider header is a title. "caption,," is padded with its separator.
    return min(
        found,
        key=lambda header: (
            len(header.names) == 1,
            header.line,
            -len(header.names),
            header.delimiter not in lines[header.line - 1],
        ),
        default=None,
    )


def guess_delimiter(lines: Sequence[str]) -> tuple[str, int]:
    """Return the separator that gives nearly all rows one width, and that width."""
    for delimiter in "\t;|,":
        widths = [record.width for record in split_records(lines, delimiter)]
        titles = len(list(takewhile(lambda width: width == 1, widths)))
        rows = widths[titles:] if titles < len(widths) / 2 else widths
        for width, count in Counter(rows).most_common(1):
            if width > 1 and count >= 0.8 * len(rows):
                return delimiter, width
    return "\t", 1
