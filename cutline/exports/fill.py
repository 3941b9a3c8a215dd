"""Gives a catalogue back, with what the workspace knows of each row's photo beside it."""

from dataclasses import dataclass
from pathlib import Path

from cutline.errors import UsageError, unknown_name
from cutline.formats.remote import is_remote, local_copy, origin, output_path
from cutline.formats.tables import Spelled
from cutline.formats.tables.columns import is_blank
from cutline.formats.text import clean_text
from cutline.review.catalogues.catalogue import as_imported
from cutline.review.catalogues.joining import filled_texts
from cutline.review.catalogues.layouts import (
    Choices,
    FamilyTree,
    Layout,
    columns_called,
    values,
    with_options,
)
from cutline.review.catalogues.matching import NAMING, PhotoLookup
from cutline.review.decisions.states import CAPTION, KEYWORDS, STATE, STATUS, state_cell
from cutline.storage.atomic import atomic_path
from cutline.storage.database import query
from cutline.storage.schema.people import SIDECARS
from cutline.storage.workspace import Workspace

from .amending import Amendment, amend_table
from .outputs import check_file
from .selection import STATUSES
from .tables import spreadsheet_safe

# Beside a catalogue's own description stands the machine's, and not that description again.
_PHOTOS = """SELECT path, sha256, if(source = 'catalogue', machine_caption, caption) AS caption,
    coalesce(keywords, []) AS keywords, status, item, revision FROM raw.reviewed"""


@dataclass(frozen=True)
class Filled:
    captions: int
    cells: int
    """How many of them also went into the empty cells of `into`."""
    lone_rows: dict[str, str]
    """By place in the table, why a row has no photo."""
    replaced: bool
    file_columns: list[str]
    """Those that were taken to name the photos."""


def fill_catalogue(
    file: str | Path,
    output: str | Path,
    *,
    into: str | None = None,
    status: str | None = None,
    under: str | Path | None = None,
    columns: Choices | None = None,
    photo_column: str | None = None,
    workspace: str | Path | None = None,
) -> Filled:
    """Write a table again with four new columns, and captions in the empty cells of `into`."""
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
    alike = columns_called(layout.table, into) if into else []
    into = alike[0] if alike else None
    partners, filled = PhotoLookup.of(home, under), filled_texts(home)
    matched = as_imported(home, layout, partners)
    photos = {photo["path"]: photo for photo in query(home, _PHOTOS).to_pylist()}
    changes: dict[int, dict[str, str]] = {}
    lone, notes, family_tree = {}, [], FamilyTree.of(layout)
    for at, row in enumerate(layout.table.rows):
        # A row of several files speaks of its first: a card's front, and never its back instead.
        first = next((one for one in matched.rows[at][:1] if not one.is_folder), None)
        if not (own := [photos[path] for path in (first.photos if first else ())]):
            lone[row.place] = matched.why_not(at) or "It names a folder."
            continue
        photo = min(own, key=lambda copy: copy["status"] == "unreviewed")
        is_wanted = status is None or photo["status"] in STATUSES[status]
        caption = (is_wanted and photo["caption"]) or ""
        terms = photo["keywords"] if is_wanted else []
        state = state_cell(photo["item"], photo["revision"], photo["status"], caption, terms)
        cells = {CAPTION: caption, KEYWORDS: "; ".join(terms), STATUS: photo["status"]}
        changes[row.line] = cells = cells | {STATE: state}
        # A cell that an earlier fill wrote counts as empty, so that it is corrected or taken back.
        held = " ".join(text for name in alike for text in row.texts(name) if not is_blank(text))
        is_ours = held in filled.get(photo["item"], ())
        above = (layout.table.rows[up] for up in family_tree.lineage(at)[1:])
        is_empty = not (held or any(values(parent, name) for parent in above for name in alike))
        if into and (is_empty or (is_ours and (caption or photo["status"] == "rejected"))):
            if caption or held:
                cells[into] = caption
            key = {"kind": "catalogue", "path": photo["path"], "sha256": photo["sha256"]}
            forms = {clean_text(caption), clean_text(str(spreadsheet_safe(caption)))} - {""}
            notes += [key | {"caption": form} for form in forms]
    if not changes:
        raise UsageError(
            f"No row of {source} names a captioned photo.\n"
            "Name the column of file names with --photo-column."
        )
    written = [CAPTION, KEYWORDS, STATUS, STATE, *([into] if into else [])]
    amendment = Amendment(list(map(Spelled, layout.table.names)), written, changes)
    with atomic_path(target.resolve()) as temporary:
        amend_table(source, amendment, temporary, target)
        SIDECARS.append(home, notes)
    captions = sum(bool(cells[CAPTION]) for cells in changes.values())
    placed = sum(bool(cells.get(into)) for cells in changes.values()) if into else 0
    return Filled(captions, placed, lone, replaced, matched.choice.names)
