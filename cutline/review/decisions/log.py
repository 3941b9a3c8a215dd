"""The log of decisions: what an entry is, and what it may hold."""

import getpass
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cutline.errors import UsageError
from cutline.formats.metadata.xmp import as_xml
from cutline.formats.text import clean_text
from cutline.storage.runs import now
from cutline.storage.schema.people import DECISIONS
from cutline.storage.tables import new_entries
from cutline.storage.workspace import Workspace

MAX_CAPTION, MAX_KEYWORD = 10_000, 200
"""In characters."""
ALT_TEXT_LIMIT = 250
"""IPTC's, in characters. A longer alt text is kept whole, and an export shortens it."""


@dataclass(frozen=True)
class Decision:
    """An entry. The table `decisions` says what each field holds."""

    item: str
    path: str
    sha256: str
    action: str
    caption: str | None = None
    keyword: str | None = None
    replaced: str | None = None
    undoes: str | None = None
    keywords: Sequence[str] | None = None
    texts: Sequence[str] | None = None
    source: str | None = None
    alt_text: str | None = None
    is_note: bool | None = None
    entry: str = ""
    """Given when it is recorded. A later one sorts higher."""


def append(
    workspace: Workspace, decisions: Sequence[Decision], author: str | None, after: str = ""
) -> list[Decision]:
    """Put decisions on disk, all or none. They sort after the entry `after`, whatever the clock."""
    entries = new_entries(len(decisions), after)
    entered = [replace(one, entry=entry) for one, entry in zip(decisions, entries, strict=True)]
    common = {"author": author_or_user(author), "decided_at": now()}
    DECISIONS.append(workspace, [vars(one) | common for one in entered])
    return entered


def author_or_user(author: str | None) -> str:
    try:
        return clean_text(author or os.environ.get("CUTLINE_AUTHOR") or getpass.getuser())
    except (KeyError, OSError):  # In a container, a user may have no name.
        return "unknown"


def split_terms(cells: Sequence[str], separators: str = ";|") -> list[str]:
    """Commas do not separate by default: "Watkins, Carleton E., 1829-1916" is one term."""
    whole = ";".join(cells).translate(dict.fromkeys(map(ord, separators), ";"))
    return [term for term in dict.fromkeys(map(str.strip, whole.split(";"))) if term]


def checked_caption(text: str) -> str:
    return _checked(text, "caption", MAX_CAPTION)


def checked_alt_text(text: str) -> str:
    return _checked(text, "alt text", MAX_CAPTION)


def checked_keyword(text: str) -> str:
    return _checked(text, "keyword", MAX_KEYWORD)


def _checked(text: str, what: str, limit: int) -> str:
    if not (tidy := clean_text(as_xml(clean_text(text)))):
        cure = "Write one" if what == "keyword" else f"Write one, or reject the {what}"
        raise UsageError(f"The {what} is empty. {cure}.")
    if len(tidy) > limit:
        raise UsageError(f"The {what} has over {limit:,} characters. Shorten it.")
    return tidy
