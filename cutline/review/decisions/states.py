"""The state that a decision is made from: an item's as it stands, and a table row's as exported.

A row's cell `cutline_state` holds marks of its other cells, so that an edit is told from what was
exported, whatever has happened in the workspace since.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any
from unicodedata import normalize

from duckdb import DuckDBPyConnection as Connection

from cutline.archive.items import people_lock
from cutline.formats.text import clean_text
from cutline.review.catalogues.joining import join_ahead
from cutline.storage.database import connect
from cutline.storage.workspace import Workspace

from .log import split_terms

Rows = Callable[[str, Mapping[str, object]], list[dict[str, Any]]]
"""Answers a query of `raw.reviewed`, `raw.assigned`, `raw.applied` or `duplicates`."""
STATE = "cutline_state"
CAPTION = "cutline_caption"
KEYWORDS = "cutline_keywords"
STATUS = "cutline_status"
ALT_TEXT = "cutline_alt_text"
ALT_STATUS = "cutline_alt_status"
"""The columns that a filled catalogue gains beside it."""
STATED = ("item", "revision", "status", "caption", "alt_status", "alt_text", "keywords")
"""What `state_cell` is made of."""

_STATUSES = {"u": "unreviewed", "a": "approved", "e": "edited", "r": "rejected"}
_MARK = 6
_FORM = re.compile(r"([uaer])([uaer])-(\w{16})-(\w{12})-(\w{12})(\w{12})-((?:\w{6})*)", re.ASCII)
_GUARD = re.compile(r"^'(?=[=+\-@\uff1d\uff0b\uff0d\uff20])")


@dataclass(frozen=True)
class ItemState:
    """A row of `raw.reviewed`."""

    item: str
    path: str
    sha256: str
    caption: str | None
    shown: str | None
    """What approval would approve: the caption, or after a rejection that text or a newer one."""
    source: str | None
    status: str
    flag: str | None
    is_note: bool
    """Whether `shown` is a description from a catalogue or a file, which gives no alt text."""
    alt_text: str | None
    shown_alt_text: str | None
    """As `shown` is to `caption`."""
    alt_status: str
    alt_follows: bool
    """Whether the alt text is made from the caption, and so is decided with it."""
    alt_decision: str | None
    keywords: list[str] | None
    own_keywords: list[str]
    """Those that people gave."""
    file_keywords: list[str]
    """Those in its sidecar, or inside it."""
    decision: str | None
    catalogue: str | None
    machine_caption: str | None
    file_texts: list[str] | None
    notes: list[str | None]
    erased: list[str]
    revision: str
    """Changes with people's work on it."""
    version: str
    """Changes with that, and with the machine's caption, alt text and keywords where they show."""

    @property
    def is_settled(self) -> bool:
        return self.status in ("approved", "edited") and self.source == "review"

    def has(self, keyword: str) -> bool:
        return keyword.lower() in map(str.lower, self.keywords or ())


def states_of(rows: Rows, keys: Collection[str], by: str = "item") -> dict[str, ItemState]:
    """Look items up by their ids, or by their paths."""
    found = rows(
        f"SELECT {', '.join(field.name for field in fields(ItemState))} FROM raw.reviewed "
        f"WHERE is_placed AND {by} IN (FROM unnest($keys::VARCHAR[])) "
        f"AND {by} BETWEEN $first AND $last",  # Only a range reaches the tables beneath the view.
        {"keys": list(keys), "first": min(keys, default=""), "last": max(keys, default="")},
    )
    return {row[by]: ItemState(**row) for row in found}


def rows_of(connection: Connection, sql: str, values: Mapping[str, object]) -> list[dict[str, Any]]:
    return list(connection.sql(sql, params=values).to_arrow_table().to_pylist())


@contextmanager
def deciding(home: Workspace) -> Iterator[Rows]:
    """Keep other decisions out, and read the workspace as it stands."""
    join_ahead(home)
    with people_lock(home), connect(home) as connection:
        yield partial(rows_of, connection)


@dataclass(frozen=True)
class RowState:
    status: str
    alt_status: str
    item: str
    revision: str
    caption: str
    alt_text: str
    keywords: frozenset[str]

    @classmethod
    def read(cls, cell: str) -> "RowState | None":
        if not (found := _FORM.fullmatch(cell)):
            return None
        status, alt_status, item, revision, caption, alt_text, keywords = found.groups()
        marks = frozenset(re.findall("." * _MARK, keywords))
        return cls(
            _STATUSES[status], _STATUSES[alt_status], item, revision, caption, alt_text, marks
        )

    def had_caption(self, text: str) -> bool:
        return _mark(text, 2 * _MARK) == self.caption

    def had_alt_text(self, text: str) -> bool:
        return _mark(text, 2 * _MARK) == self.alt_text

    def had_keyword(self, term: str) -> bool:
        return _mark(term.lower()) in self.keywords


def state_cell(
    item: str,
    revision: str,
    status: str,
    caption: str | None,
    alt_status: str,
    alt_text: str | None,
    keywords: Sequence[str],
) -> str:
    marks = "".join(_mark(term.lower()) for term in split_terms(keywords, ";"))
    texts = "".join(_mark(text or "", 2 * _MARK) for text in (caption, alt_text))
    return f"{status[0]}{alt_status[0]}-{item}-{revision}-{texts}-{marks}"


def unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it as a formula."""
    return _GUARD.sub("", cell)


def comparable(text: str) -> str:
    """Without what saving a table may change: spaces, a guard, and how accents are encoded."""
    return normalize("NFC", unguarded(clean_text(text)))


@lru_cache(1 << 14)
def _mark(text: str, length: int = _MARK) -> str:
    return sha256(comparable(text).encode()).hexdigest()[:length]
