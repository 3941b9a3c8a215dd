"""Joins a catalogue's rows to photos, and stores what they say."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from cutline.archive.items import people_lock
from cutline.archive.moving import moved_path
from cutline.archive.sources import UNDER, under_label
from cutline.errors import UsageError, unknown_name
from cutline.formats.locations import is_url
from cutline.formats.remote import origin
from cutline.formats.tables.columns import Column
from cutline.storage.database import query
from cutline.storage.schema.people import CATALOGUE_ROWS, WAITING_ROWS
from cutline.storage.workspace import Workspace

from .file_columns import Claim, file_columns
from .forgotten import without_forgotten
from .joining import filled_texts, following, join_rows, keep_waiting
from .layouts import Choices, Layout, with_options
from .matching import Matched, PhotoLookup
from .records import DESCRIPTIVE, Fields, read_records

_EXPORTED = ("captioner", "recipe", "run_id")
_STORED = f"""SELECT c.*, p.path IS NOT NULL AND {UNDER.replace("path", "p.path")} AS is_within
FROM raw.catalogued c LEFT JOIN raw.placed p USING (item) WHERE catalogue = $catalogue"""
_STANDING = "SELECT catalogue FROM raw.catalogued UNION SELECT catalogue FROM raw.waiting"


@dataclass(frozen=True)
class Imported:
    photos: int
    """How many found a row."""
    described: int
    """How many of those it gives a description."""
    lone_rows: dict[str, str]
    """By place in the table, why a row has no photo."""
    lone_photos: list[str]
    withdrawn: int
    """How many photos had a row in the catalogue as it was last imported, and now have none."""
    waiting: int
    """How many rows will join their photos when a run finds them."""
    columns: dict[str, list[str]]
    """By field, the columns that were taken. With no photos yet, `file` has those that may be."""
    joined: dict[str, Fields]
    """By photo, the place of its `row`, and what that gives it."""


def import_catalogue(
    file: str | Path,
    *,
    under: str | Path | None = None,
    columns: Choices | None = None,
    photo_column: str | None = None,
    description_column: str | None = None,
    dry_run: bool = False,
    workspace: str | Path | None = None,
) -> Imported:
    """Join a table to the photos by file name or path. Importing it again replaces its rows.

    `columns` names the columns of any fields, as in `{"date": "Taken"}`.
    """
    home, within = Workspace.open(workspace), under_label(under)
    choices = with_options(columns, file=photo_column, description=description_column)
    layout = Layout.read(file, choices)
    _check(layout)
    table, lookup = layout.table, PhotoLookup.of(home, under)
    name = origin(table.path)
    stored = _stored(home, name, within)
    matched = lookup.match_table(layout, early=True)
    likely = [c for c in file_columns(layout) if c.is_likely or c.name in matched.choice.names]
    records = read_records(
        layout, [(within, own) for own in zip(*(c.cells for c in likely), strict=True)]
    )
    matched, absent = following(matched, lookup, stored, records.fields)
    matched, forgotten = without_forgotten(home, matched, within, records.fields)
    join = join_rows(matched.rows, records.fields, lookup, filled_texts(home))
    reasons = {at: matched.why_not(at) for at in range(len(table.rows))}
    lone = {at: why for at, why in reasons.items() if why and at not in records.parents}
    if not lookup.photos:
        _check_folder(under)
    elif not (join.fields or forgotten):
        _refuse(layout, matched, lone)
    # Until some photos show which column names them, every likely one is kept.
    naming = [replace(matched.choice, claim=Claim.FILE)] if join.fields else likely
    waiting = {
        at: records.fields[at]
        for at, why in reasons.items()
        if why and at not in forgotten and at not in matched.choice.disputed
        if any(c.cells[at] for c in naming)
    }
    items = {lookup.items[photo] for photo in join.fields} | absent
    dropped = [
        {"item": item}
        for item, row in stored.items()
        if item not in items and (under is None or row["is_within"])
    ]
    if not dry_run:
        with people_lock(home.create()):
            changed = (*_changed(join.fields, stored, lookup), *dropped)
            CATALOGUE_ROWS.append(home, [row | {"catalogue": name} for row in changed])
            keep_waiting(home, name, within, naming, waiting)
    unjoined = sorted((join.overruled | (lone if lookup.photos else {})).items())
    return Imported(
        len(join.fields),
        sum(bool(fields["description"]) for fields in join.fields.values()),
        {table.rows[at].place: why for at, why in unjoined},
        [photo for photo in lookup.photos if photo not in join.fields],
        len(dropped),
        len(waiting),
        {"file": [column.name for column in naming]} | records.columns,
        {path: {"row": table.rows[at].place} | join.fields[path] for path, at in join.rows.items()},
    )


def as_imported(home: Workspace, layout: Layout, lookup: PhotoLookup) -> Matched:
    """Match a catalogue's rows as importing it would, following the photos that were renamed."""
    matched = lookup.match_table(layout)
    stored = _stored(home, origin(layout.table.path))
    if not (stored and lookup.former):
        return matched
    fields: list[Fields] = [{}] * len(matched.rows)
    if any(map(layout.groups, DESCRIPTIVE)):
        fields = read_records(layout, range(len(fields))).fields
    return following(matched, lookup, stored, fields)[0]


def forget_catalogue(file: str | Path, *, workspace: str | Path | None = None) -> None:
    """Withdraw all that was imported from a file, which need not exist any longer."""
    home, name = Workspace.open(workspace), origin(file)
    if name not in (standing := query(home, _STANDING)[0].to_pylist()):
        raise unknown_name("catalogue", name, standing)
    keep_waiting(home, name, "", [], {})
    CATALOGUE_ROWS.append(home, [{"catalogue": name}])


def move_catalogues(home: Workspace, old: str, new: str) -> None:
    """A catalogue that has moved with its archive is still the one that was imported."""
    rows = query(home, "FROM raw.catalogued ORDER BY entry").drop("entry").to_pylist()
    moved = [row for row in rows if moved_path(row["catalogue"], old, new) != row["catalogue"]]
    withdrawals = [{"catalogue": name} for name in {row["catalogue"] for row in moved}]
    renamed = [row | {"catalogue": moved_path(row["catalogue"], old, new)} for row in moved]
    CATALOGUE_ROWS.append(home, withdrawals + renamed)
    ended, renamed = {}, []
    for row in query(home, "FROM raw.waiting ORDER BY entry").drop("entry").to_pylist():
        key = {name: row[name] for name in ("catalogue", "under")}
        if (there := {name: moved_path(path, old, new) for name, path in key.items()}) != key:
            ended[tuple(key.values())] = key
            renamed.append(row | there)
    WAITING_ROWS.append(home, [*ended.values(), *renamed])


def _stored(home: Workspace, catalogue: str, under: str = "") -> dict[str, Fields]:
    rows = query(home, _STORED, {"catalogue": catalogue, "under": under}).to_pylist()
    return {row["item"]: row for row in rows}


def _check(layout: Layout) -> None:
    table = layout.table
    if all(Column(n).find(table.names) for n in _EXPORTED) and "description" not in layout.chosen:
        raise UsageError(
            f"{table.path} is one of Cutline's exports, whose captions would pass for a person's.\n"
            f"To bring in its changes, run: cutline decide --table {table.path}"
        )


def _check_folder(under: str | Path | None) -> None:
    if under and not (is_url(str(under)) or Path(under).expanduser().exists()):
        raise UsageError(
            f"{under} does not exist, and no captioned photo lay in it. Check --under."
        )


def _refuse(layout: Layout, matched: Matched, lone: Mapping[int, str]) -> None:
    rows = layout.table.rows
    example = next((f" ({rows[at].place}: {why})" for at, why in lone.items()), "")
    raise UsageError(
        f"No row of {layout.table.path} names a captioned photo in its column "
        f"{matched.choice.names[0]!r}{example}.\nName another with --photo-column, or give the "
        "folder of photos that are yet to be captioned with --under."
    )


def _changed(
    joined: Mapping[str, Fields], stored: Mapping[str, Fields], lookup: PhotoLookup
) -> Iterator[Fields]:
    """Only what has changed is stored, so that a nightly import does not grow the log."""
    for path, fields in joined.items():
        item = lookup.items[path]
        if any(value != stored.get(item, {}).get(name) for name, value in fields.items()):
            yield {"item": item, "path": path, "sha256": lookup.photos[path], **fields}
