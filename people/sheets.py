"""Decisions from a table, for those who review in a spreadsheet."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from ..errors import UsageError
from ..formats.columns import Column, Row, name_key
from ..formats.tables import read_table
from ..formats.text import clean_text
from ..storage.database import query
from ..storage.workspace import Workspace
from . import log
from .decide import commit, subjects_at
from .log import Decision, Subject
from .matching import Partners, photo_columns

_COLUMNS = [
    Column("cutline_caption", ("caption",), required=False),
    Column("cutline_status", ("action", "verdict", "status", "decision"), required=False),
    *(Column(name, required=False) for name in ("sha256", "decision")),
    Column("add_keywords", ("add_keyword",), required=False),
    Column("remove_keywords", ("remove_keyword",), required=False),
]
_WORDS = {
    "approve": ("approved", "accept", "accepted", "ok", "yes", "y", "true"),
    "edit": ("edited", "corrected"),
    "reject": ("rejected", "no", "n", "false"),
    "": ("unreviewed", "skip"),
}
_ACTIONS = {word: action for action, words in _WORDS.items() for word in (action, *words)}
_GUARD = re.compile(r"^'(?=[=+\-@\uff1d\uff0b\uff0d\uff20])")
# Every text that an export may have put in a photo's row.
_OFFERED = """SELECT sha256, list(DISTINCT caption) AS texts FROM (
    SELECT sha256, caption FROM raw.results
    UNION ALL SELECT sha256, caption FROM raw.applied
    UNION ALL SELECT sha256, unnest([catalogue, sidecar, embedded]) FROM raw.written
) SEMI JOIN asked USING (sha256) WHERE caption IS NOT NULL GROUP BY sha256"""


@dataclass(frozen=True)
class Decided:
    recorded: list[Decision]
    unchanged: int
    """Rows that decide nothing, or nothing new."""
    lone_rows: dict[str, str]
    """By place in the table, why a row has no photo."""


def import_decisions(
    file: str | Path,
    *,
    under: str | Path | None = None,
    photo_column: str | None = None,
    author: str | None = None,
    workspace: str | Path | None = None,
) -> Decided:
    """Record the statuses and changed captions of a table: all of them or, on a mistake, none."""
    home = Workspace.open(workspace)
    table = read_table(Path(file).expanduser(), [*photo_columns(photo_column), *_COLUMNS])
    rows, lone = _joined(home, list(table), Partners(home, under, photo_column))
    with log.lock(home):
        photos = subjects_at(home, {path for path, _ in rows})
        asked = pa.table({"sha256": pa.array([p.sha256 for p in photos.values()], pa.string())})
        offered = dict(zip(*query(home, _OFFERED, asked=asked).to_pydict().values(), strict=True))
        logged = query(home, "SELECT entry, action, caption FROM raw.decisions").to_pydict()
        earlier = {entry: tuple(rest) for entry, *rest in zip(*logged.values(), strict=True)}
        terms = query(
            home, "SELECT sha256, keywords FROM photos SEMI JOIN asked USING (sha256)", asked=asked
        )
        held = dict(zip(*terms.to_pydict().values(), strict=True))
        verdicts: dict[str, tuple[Decision, Row]] = {}
        keywords, unchanged = [], 0
        for path, row in rows:
            photo = photos[path]
            own = _keywords(row, photo, held[photo.sha256] or [])
            if verdict := _verdict(row, photo, offered.get(photo.sha256, []), earlier):
                verdicts[photo.sha256] = _agreed(verdicts.get(photo.sha256), verdict, row)
            keywords += own
            unchanged += not (verdict or own)
        decisions = [verdict for verdict, _ in verdicts.values()] + list(dict.fromkeys(keywords))
        return Decided(commit(home, decisions, author), unchanged, lone)


def _joined(
    home: Workspace, table: list[Row], partners: Partners
) -> tuple[list[tuple[str, Row]], dict[str, str]]:
    """A row that has its photo's hash follows the picture, and no other saved under its name."""
    deciding = {"cutline_caption", "cutline_status", "add_keywords", "remove_keywords"}
    if table and not any(deciding & row.cells.keys() for row in table):
        raise UsageError(f"{table[0].path} has no column called caption or status. Add one.")
    asked = pa.table({"sha256": pa.array({row.text("sha256") for row in table}, pa.string())})
    twins = query(
        home,
        "SELECT p.sha256, list(twin.sha256) FROM raw.pictures p JOIN raw.pictures twin "
        "USING (picture) WHERE p.sha256 IN (FROM asked) GROUP BY ALL",
        asked=asked,
    )
    same = dict(zip(*twins.to_pydict().values(), strict=True))
    holders = {sha256: path for path, sha256 in partners.photos.items()}
    rows, lone = [], {}
    for row in table:
        path, why = partners.find(row), "Its picture is no longer in the archive."
        if sha256 := row.text("sha256"):
            hashes = [sha256, *same.get(sha256, ())]
            if partners.photos.get(path or "") not in hashes:
                path = next((holders[one] for one in hashes if one in holders), None)
        if path:
            rows.append((path, row))
        else:
            lone[f"{row.unit} {row.line}"] = why if sha256 else partners.why_not(row)
    return rows, lone


def _verdict(
    row: Row, photo: Subject, offered: list[str], earlier: dict[str, tuple[str, ...]]
) -> Decision | None:
    word = row.text("cutline_status")
    if (action := _ACTIONS.get(name_key(word))) is None:
        raise UsageError(
            f"{row.where}: the status is {word!r}. Write approved, edited or rejected, or nothing."
        )
    text = _GUARD.sub("", row.text("cutline_caption"))
    if earlier.get(row.text("decision")) == (action, text):
        return None  # As it was exported, which must not undo what was decided since.
    try:
        if action == "reject":
            found = replace(log.rejection(photo), caption=text or photo.caption)
        elif action == "edit" or (text and text not in map(clean_text, offered)):
            found = log.correction(photo, text)
        elif action:
            found = log.approval(replace(photo, caption=text or photo.caption))
        else:
            return None
    except UsageError as error:
        raise UsageError(f"{row.where}: {error}") from None
    if found.action == "reject":
        return None if photo.status == "rejected" else found
    is_settled = photo.status in ("approved", "edited") and found.caption == photo.caption
    return None if is_settled else found


def _agreed(
    other: tuple[Decision, Row] | None, verdict: Decision, row: Row
) -> tuple[Decision, Row]:
    """With a row for each captioner, one caption may be approved and the others rejected."""
    if other is None:
        return verdict, row
    rejections = [one.action == "reject" for one in (other[0], verdict)]
    is_same = other[0].caption == verdict.caption
    if sum(rejections) == is_same:
        raise UsageError(
            f"{row.where} and {row.unit} {other[1].line} disagree about one photo. Keep one."
        )
    return (verdict, row) if rejections[0] else other


def _keywords(row: Row, photo: Subject, held: list[str]) -> list[Decision]:
    present = {term.lower() for term in held}
    return [
        log.keyword_change(photo, term, add)
        for column, add in (("add_keywords", True), ("remove_keywords", False))
        for term in log.split_terms(row.texts(column))
        if (term.lower() in present) != add
    ]
