"""The log of decisions: what an entry is, and the one way to add some."""

import getpass
import os
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..formats.text import clean_text
from ..formats.xmp import as_xml
from ..storage.runs import now
from ..storage.schema.people import DECISIONS
from ..storage.workspace import Workspace

if TYPE_CHECKING:
    from filelock import BaseFileLock

MAX_CAPTION, MAX_KEYWORD = 10_000, 200
"""In characters."""


@dataclass(frozen=True)
class Subject:
    """A photo as its reviewer saw it."""

    path: str
    sha256: str
    caption: str | None
    """The text that counts or, if it was rejected, the one that would."""
    status: str


@dataclass(frozen=True)
class Decision:
    path: str
    sha256: str
    action: str
    """approve, edit, reject, add_keyword, remove_keyword or undo."""
    caption: str | None = None
    keyword: str | None = None
    replaced: str | None = None
    undoes: str | None = None
    picture: str | None = None
    entry: str = ""
    """Given when it is recorded. A later one sorts higher."""


def approval(photo: Subject) -> Decision:
    if not photo.caption:
        raise UsageError(f"{photo.path} has no caption to approve. Write one for it.")
    return Decision(photo.path, photo.sha256, "approve", photo.caption)


def rejection(photo: Subject) -> Decision:
    return Decision(photo.path, photo.sha256, "reject", photo.caption)


def correction(photo: Subject, caption: str) -> Decision:
    text = _checked(caption, "caption", MAX_CAPTION)
    return Decision(photo.path, photo.sha256, "edit", text, replaced=photo.caption)


def keyword_change(photo: Subject, keyword: str, add: bool) -> Decision:
    action = "add_keyword" if add else "remove_keyword"
    term = _checked(keyword, "keyword", MAX_KEYWORD)
    return Decision(photo.path, photo.sha256, action, keyword=term)


def undoing(decision: Decision) -> Decision:
    return Decision(decision.path, decision.sha256, "undo", undoes=decision.entry)


def same_for(twin: Subject, decision: Decision) -> Decision:
    """A duplicate gets the very words that were approved, and not its own unread ones."""
    if decision.action == "reject":
        return rejection(twin)
    if decision.caption and decision.caption != twin.caption:
        return correction(twin, decision.caption)
    return replace(decision, path=twin.path, sha256=twin.sha256)


def lock(workspace: Workspace) -> "BaseFileLock":
    """Held from reading a photo's state to recording what was decided of it."""
    return workspace.lock("decisions")


def record(
    workspace: Workspace, decisions: Iterable[Decision], author: str | None, after: str = ""
) -> list[Decision]:
    """Put decisions on disk, all or none. They sort after the entry `after`, whatever the clock."""
    moment = max(time.time_ns(), int(after[:20] or 0) + 1)
    stamp = f"{moment:020d}-{secrets.token_hex(4)}"
    entered = [replace(one, entry=f"{stamp}-{at:09d}") for at, one in enumerate(decisions)]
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


def _checked(text: str, what: str, limit: int) -> str:
    if not (tidy := clean_text(as_xml(clean_text(text)))):
        cure = "Write one, or reject the caption" if what == "caption" else "Write one"
        raise UsageError(f"The {what} is empty. {cure}.")
    if len(tidy) > limit:
        raise UsageError(f"The {what} has over {limit:,} characters. Shorten it.")
    return tidy
