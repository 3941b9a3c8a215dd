"""Joins a catalogue's rows to photos, and stores what they say."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError, unknown_name
from ..formats.columns import Column, Row
from ..formats.locations import label
from ..formats.tables import read_table
from ..storage.database import query
from ..storage.schema.people import CATALOGUE_ROWS
from ..storage.workspace import Workspace
from .log import split_terms
from .matching import Partners, photo_columns
from .pictures import missing_pictures

_TEXTS = {
    "description": ("caption", "dc description", "abstract", "summary", "scope and content"),
    "title": ("dc title", "headline", "object name"),
    "place": ("location", "spatial", "geographic subject", "coverage", "dc coverage", "city"),
    "date": ("date created", "date taken", "dc date", "created", "year"),
}
_TERMS = ("subjects", "dc subject", "subject terms", "subject headings", "topics")
_TAGS = ("keyword", "tags", "tag")
_EXPORTED = ("captioner", "recipe", "run_id")
_FIELDS = (*_TEXTS, "keywords")
_STORED = """FROM raw.catalogue_rows WHERE catalogue = $1
QUALIFY entry > coalesce(max(entry) FILTER (path IS NULL) OVER (), '')
    AND entry = max(entry) OVER (PARTITION BY path)"""


@dataclass(frozen=True)
class Imported:
    photos: int
    """How many found a row."""
    described: int
    """How many of those it gives a description."""
    lone_rows: dict[str, str]
    """By place in the table, why a row has no photo."""
    lone_photos: list[str]


def import_catalogue(
    file: str | Path,
    *,
    under: str | Path | None = None,
    photo_column: str | None = None,
    description_column: str | None = None,
    workspace: str | Path | None = None,
) -> Imported:
    """Join a table to the photos by file name or path. Importing it again brings in its changes."""
    home, path = Workspace.open(workspace), Path(file).expanduser()
    rows = read_table(path, _columns(photo_column, description_column))
    partners, filled = Partners(home, under, photo_column), filled_texts(home)
    joined: dict[str, dict[str, object]] = {}
    lone: dict[str, str] = {}
    for row in rows:
        _check(row, description_column)
        place = f"{row.unit} {row.line}"
        if (photo := partners.find(row)) is None:
            lone[place] = partners.why_not(row)
            continue
        fields = _fields(row, description_column)
        if fields["description"] in filled.get(partners.photos[photo], ()):
            fields["description"] = None
        earlier = joined.setdefault(photo, fields)
        if any(
            earlier[name] and value and value != earlier[name] for name, value in fields.items()
        ):
            lone[place] = f"An earlier row says otherwise of {partners.name(row)}, and counts."
        earlier |= {name: value for name, value in fields.items() if not earlier[name]}
    if not joined:
        example = next((f" ({place}: {why})" for place, why in lone.items()), "")
        raise UsageError(
            f"No row of {path} names a captioned photo{example}.\n"
            "Name the column of file names with --photo-column."
        )
    _store(home, label(path.resolve()), joined, partners)
    described = sum(bool(fields["description"]) for fields in joined.values())
    return Imported(len(joined), described, lone, [p for p in partners.photos if p not in joined])


def forget_catalogue(file: str | Path, *, workspace: str | Path | None = None) -> None:
    """Withdraw all that was imported from a file, which need not exist any longer."""
    home, name = Workspace.open(workspace), label(Path(file).expanduser().resolve())
    standing = query(
        home,
        "SELECT catalogue FROM raw.catalogue_rows GROUP BY ALL "
        "HAVING arg_max_null(path, entry) IS NOT NULL",
    )["catalogue"].to_pylist()
    if name not in standing:
        raise unknown_name("catalogue", name, standing)
    CATALOGUE_ROWS.append(home, [{"catalogue": name}])


def filled_texts(home: Workspace) -> dict[str, set[str]]:
    """By SHA-256, the texts that `catalogue fill` put among people's own."""
    rows = query(
        home,
        """SELECT DISTINCT coalesce(twin.sha256, s.sha256) AS sha256, caption FROM raw.sidecars s
        LEFT JOIN raw.pictures p ON p.sha256 = s.sha256
        LEFT JOIN raw.pictures twin ON twin.picture = p.picture WHERE kind = 'catalogue'""",
    )
    found = defaultdict(set)
    for sha256, caption in zip(*rows.to_pydict().values(), strict=True):
        found[sha256].add(caption)
    return found


def _columns(photo: str | None, description: str | None) -> list[Column]:
    texts = [Column(name, aliases, required=False) for name, aliases in _TEXTS.items()]
    return [
        *photo_columns(photo),
        Column(description) if description else texts[0],
        *texts[1:],
        Column("subject", _TERMS, required=False, many=True),
        Column("keywords", _TAGS, required=False, many=True),
        *(Column(name, required=False) for name in _EXPORTED),
    ]


def _check(row: Row, description: str | None) -> None:
    if row.cells.keys() >= {*_EXPORTED} and not description:
        raise UsageError(
            f"{row.path} is one of Cutline's exports, whose captions would pass for a person's.\n"
            f"To bring in its changes, run: cutline decide --table {row.path}"
        )
    if row.unit in ("line", "row") and not {description, "subject", *_FIELDS} & row.cells.keys():
        raise UsageError(
            f"{row.where} has no description, title, place, date or subject column.\n"
            "Name the one that describes the photos with --description-column."
        )


def _fields(row: Row, description: str | None) -> dict[str, object]:
    names = {name: name for name in _TEXTS} | ({"description": description} if description else {})
    fields: dict[str, object] = {
        name: " ".join(row.texts(column)) or None for name, column in names.items()
    }
    # A subject heading has commas of its own. Photo managers put commas between keywords.
    tags = row.texts("keywords")
    is_plain = len(tags) == 1 and not {";", "|"} & set(tags[0])
    terms = split_terms(row.texts("subject")) + split_terms(tags, "," if is_plain else ";|")
    return fields | {"keywords": list(dict.fromkeys(terms))}


def _store(
    home: Workspace, catalogue: str, joined: dict[str, dict[str, object]], partners: Partners
) -> None:
    """Only what has changed, so that a nightly import does not grow the log."""
    stored = {row["path"]: row for row in query(home, _STORED, [catalogue]).to_pylist()}
    rows = [{"path": path, "sha256": partners.photos[path], **row} for path, row in joined.items()]
    rows = [row for row in rows if not row.items() <= stored.get(row["path"], {}).items()]
    pictures = missing_pictures(home, {str(row["sha256"]): str(row["path"]) for row in rows})
    more = [{"catalogue": catalogue, "picture": pictures.get(str(row["sha256"]))} for row in rows]
    CATALOGUE_ROWS.append(home, [row | rest for row, rest in zip(rows, more, strict=True)])
