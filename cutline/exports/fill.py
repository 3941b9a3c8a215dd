"""Gives a catalogue back, with what the workspace knows of each row's photo beside it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cutline.errors import UsageError, unknown_name
from cutline.formats.remote import is_remote, local_copy, origin, output_path
from cutline.formats.tables import Spelled
from cutline.formats.tables.columns import is_blank, name_key
from cutline.formats.text import clean_text
from cutline.review.catalogues.catalogue import as_imported
from cutline.review.catalogues.joining import FILLED_KINDS, filled_texts
from cutline.review.catalogues.layouts import (
    Choices,
    FamilyTree,
    Layout,
    columns_called,
    values,
    with_options,
)
from cutline.review.catalogues.matching import NAMING, PhotoLookup
from cutline.review.decisions.states import (
    ALT_STATUS,
    ALT_TEXT,
    CAPTION,
    KEYWORDS,
    STATE,
    STATED,
    STATUS,
    state_cell,
)
from cutline.storage.atomic import atomic_path
from cutline.storage.database import query
from cutline.storage.exported import record_export
from cutline.storage.schema.people import SIDECARS
from cutline.storage.workspace import Workspace

from .amending import Amendment, amend_table
from .outputs import check_file
from .selection import STATUSES, takes_unreviewed
from .tables import spreadsheet_safe

# Beside a catalogue's own description stands the machine's, and not that description again.
_PHOTOS = """SELECT path, sha256, if(source = 'catalogue', machine_caption, caption) AS caption,
    coalesce(keywords, []) AS keywords, status, alt_text, alt_status, item, revision
FROM raw.reviewed"""
_STATUS_OF = {"caption": "status", "alt_text": "alt_status"}


@dataclass(frozen=True)
class Filled:
    captions: int
    cells: int
    """How many texts also went into the empty cells of `into`."""
    lone_rows: dict[str, str]
    """By place in the table, why a row has no photo."""
    replaced: bool
    file_columns: list[str]
    """Those that were taken to name the photos."""
    alt_texts: int
    into: dict[str, tuple[str, int]]
    """By field, the column that it went into, and how many cells."""


def fill_catalogue(
    file: str | Path,
    output: str | Path,
    *,
    into: str | Sequence[str] | None = None,
    status: str | None = None,
    under: str | Path | None = None,
    columns: Choices | None = None,
    photo_column: str | None = None,
    workspace: str | Path | None = None,
) -> Filled:
    """Write a table again with Cutline's columns, and texts in the empty cells of `into`.

    Each of `into` is a column, `caption=COLUMN` or `alt_text=COLUMN`.
    """
    home = Workspace.open(workspace)
    source, target = local_copy(file), output_path(output)
    if status is not None and status not in STATUSES:
        raise unknown_name("status", status, STATUSES)
    check_file(target)
    replaced = target.exists()
    if origin(target) == origin(source) or (
        replaced and not is_remote(target) and source.exists() and target.samefile(source)
    ):
        raise UsageError(f"{target} is the catalogue itself, which is never changed. Name another.")
    layout = Layout.read(source, with_options(columns, file=photo_column), NAMING)
    gaps = _columns_to_fill(layout, [into] if isinstance(into, str) else into or ())
    partners, filled = PhotoLookup.of(home, under), {f: filled_texts(home, f) for f in gaps}
    matched = as_imported(home, layout, partners)
    photos = {photo["path"]: photo for photo in query(home, _PHOTOS).to_pylist()}
    changes: dict[int, dict[str, str]] = {}
    lone, notes, family_tree = {}, [], FamilyTree.of(layout)
    parent_rows = set(family_tree.parents.values())
    for at, row in enumerate(layout.table.rows):
        # A row of several files speaks of its first: a card's front, and never its back instead.
        first = next((one for one in matched.rows[at][:1] if not one.is_folder), None)
        if not (own := [photos[path] for path in (first.photos if first else ())]):
            if at not in parent_rows:
                lone[row.place] = matched.why_not(at) or "It names a folder."
            continue
        photo = min(
            own,
            key=lambda copy: (copy["status"] == "unreviewed", copy["alt_status"] == "unreviewed"),
        )
        is_wanted = status is None or photo["status"] in STATUSES[status]
        has_alt_text = takes_unreviewed(status) or photo["alt_status"] != "unreviewed"
        shown: dict[str, Any] = {name: photo[name] for name in STATED} | {
            "caption": (is_wanted and photo["caption"]) or "",
            "alt_text": (has_alt_text and photo["alt_text"]) or "",
            "keywords": photo["keywords"] if is_wanted else [],
        }
        changes[row.line] = cells = {
            CAPTION: shown["caption"],
            KEYWORDS: "; ".join(shown["keywords"]),
            STATUS: shown["status"],
            ALT_TEXT: shown["alt_text"],
            ALT_STATUS: shown["alt_status"],
            STATE: state_cell(**shown),
        }
        for field, alike in gaps.items():
            text, is_rejected = shown[field], photo[_STATUS_OF[field]] == "rejected"
            # A cell that an earlier fill wrote counts as empty, to be corrected or taken back.
            held = " ".join(one for name in alike for one in row.texts(name) if not is_blank(one))
            is_ours = held in filled[field].get(photo["item"], ())
            # A part shares its parent's description, but it is another picture.
            parents = family_tree.lineage(at)[1:] if field == "caption" else []
            above = (values(layout.table.rows[up], name) for up in parents for name in alike)
            if not (held or any(above)) or (is_ours and (text or is_rejected)):
                if text or held:
                    cells[alike[0]] = text
                key = {
                    "kind": FILLED_KINDS[field],
                    "path": photo["path"],
                    "sha256": photo["sha256"],
                }
                forms = {clean_text(text), clean_text(str(spreadsheet_safe(text)))} - {""}
                notes += [key | {"caption": form} for form in forms]
    if not changes:
        raise UsageError(
            f"No row of {source} names a captioned photo.\n"
            "Name the column of file names with --photo-column."
        )
    written = [CAPTION, KEYWORDS, STATUS, ALT_TEXT, ALT_STATUS, STATE]
    written += [alike[0] for alike in gaps.values()]
    amendment = Amendment(list(map(Spelled, layout.table.names)), written, changes)
    with atomic_path(target.resolve()) as temporary:
        amend_table(source, amendment, temporary, target)
        SIDECARS.append(home, notes)
        record_export(home, "catalogue", target)
    counts = Counter(name for cells in changes.values() for name, text in cells.items() if text)
    placed = {field: (alike[0], counts[alike[0]]) for field, alike in gaps.items()}
    total = sum(count for _, count in placed.values())
    names = matched.choice.names
    return Filled(counts[CAPTION], total, lone, replaced, names, counts[ALT_TEXT], placed)


def _columns_to_fill(layout: Layout, into: Sequence[str]) -> dict[str, list[str]]:
    """By field, the columns of that name. One that is called for alt text takes it unasked."""
    found: dict[str, list[str]] = {}
    for option in filter(None, into):
        field, is_pair, name = option.partition("=")
        if not is_pair or (field := field.replace("-", "_")) not in FILLED_KINDS:
            is_alt = re.search(r"alt(ernate|ernative)?text|^alt$|imagealt$", name_key(option))
            field, name = "alt_text" if is_alt else "caption", option
        alike = columns_called(layout.table, name)
        if field in found or alike in found.values():
            raise UsageError(
                "--into takes one column for each field. Write them as in "
                "--into caption=Description --into alt_text=Alt."
            )
        found[field] = alike
    return found
