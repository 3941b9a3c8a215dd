"""Decisions from a table, for those who review in a spreadsheet."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cutline.archive.sources import under_label
from cutline.errors import UsageError
from cutline.formats.tables.columns import Column, Row, is_blank, name_key
from cutline.formats.text import clean_text
from cutline.review.catalogues.joining import FILLED_KINDS, filled_texts
from cutline.review.catalogues.layouts import Choices, Layout, with_options
from cutline.review.catalogues.matching import NAMING, Matched, PhotoLookup
from cutline.review.sidecars import read_sidecars
from cutline.storage.workspace import Workspace

from . import log
from .changes import Change, Verdict, record
from .log import Decision
from .states import (
    ALT_STATUS,
    ALT_TEXT,
    CAPTION,
    KEYWORDS,
    STATE,
    STATUS,
    ItemState,
    Rows,
    RowState,
    comparable,
    deciding,
    states_of,
    unguarded,
)

_COLUMNS = [
    Column(CAPTION, ("caption",), required=False),
    Column(STATUS, ("action", "verdict", "status", "decision"), required=False),
    Column(ALT_TEXT, ("alt_text",), required=False),
    Column(ALT_STATUS, ("alt_status",), required=False),
    Column(KEYWORDS, ("keywords",), required=False),
    *(Column(name, required=False) for name in (STATE, "sha256", "decision")),
    Column("add_keywords", ("add_keyword",), required=False),
    Column("remove_keywords", ("remove_keyword",), required=False),
]
_WORDS: dict[Verdict | None, tuple[str, ...]] = {
    "approve": ("approve", "approved", "accept", "accepted", "ok", "yes", "y", "true"),
    "edit": ("edit", "edited", "corrected"),
    "reject": ("reject", "rejected", "no", "n", "false"),
    None: ("", "unreviewed", "skip"),
}
_VERDICTS = {word: verdict for verdict, words in _WORDS.items() for word in words}
_HELD = """SELECT sha256, list(DISTINCT item) AS items FROM raw.item_places
WHERE sha256 IN (FROM unnest($hashes::VARCHAR[])) GROUP BY sha256"""
# Every text that a row without a state may hold though nobody typed it.
_KNOWN = """WITH asked AS (FROM raw.item_places WHERE item IN (FROM unnest($items::VARCHAR[])))
SELECT item, list(DISTINCT caption) AS texts FROM (
    SELECT item, caption FROM asked JOIN raw.results USING (sha256)
    UNION ALL SELECT item, unnest([caption, alt_text]) FROM raw.assigned
    SEMI JOIN asked USING (item)
) WHERE caption IS NOT NULL GROUP BY item"""
_GONE = "Its picture is no longer in the archive."
_STALE = "{} has changed since this row was exported: it is now {}. Export the table again."
_UNSEEN = "{} is {}, and this row has no cutline_state to show that it knew. Export a new table."


@dataclass(frozen=True)
class Decided:
    recorded: list[Decision]
    unchanged: int
    """Rows that decide nothing, or nothing new."""
    lone_rows: dict[str, str]
    """By place in the table, why a row has no photo."""
    conflicts: dict[str, str]
    """By place in the table, why a row was not applied, as when its photo has changed."""
    file_columns: list[str]
    """Those that were taken to name the photos."""


def import_decisions(
    file: str | Path,
    *,
    under: str | Path | None = None,
    columns: Choices | None = None,
    photo_column: str | None = None,
    author: str | None = None,
    workspace: str | Path | None = None,
) -> Decided:
    """Record what was changed in a table, but for rows that conflict. On a mistake, nothing."""
    home = Workspace.open(workspace)
    layout = Layout.read(file, with_options(columns, file=photo_column), NAMING, _COLUMNS)
    table = list(layout.table.select(_COLUMNS))
    deciding_columns = {column.name for column in _COLUMNS} - {STATE, "sha256", "decision"}
    if not any(deciding_columns & row.cells.keys() for row in table):
        raise UsageError(
            f"{table[0].path} has no column called caption or status, or alt_text. Add one."
        )
    read_sidecars(home, under_label(under))
    partners = PhotoLookup.of(home, under)
    matched = partners.match_table(layout)
    whole = {row.place: row for row in layout.table.rows}
    filled = [filled_texts(home, field) for field in FILLED_KINDS]
    with deciding(home) as rows:
        joined, lone = _joined(rows, table, partners, matched)
        states = states_of(rows, {item for item, _ in joined})
        bare = [item for item, row in joined if not row.text(STATE)]
        known = {row["item"]: row["texts"] for row in rows(_KNOWN, {"items": bare})}
        changes: dict[str, Change] = {}
        asking: dict[str, list[Row]] = defaultdict(list)
        unclear: dict[str, str] = {}
        for item, row in joined:
            if not (change := _change(row, states[item], known.get(item, ()))):
                continue
            own = [texts.get(item, ()) for texts in filled]
            if why := _unclear(change, states[item], whole[row.place], own):
                unclear[row.place] = why
            else:
                changes[item] = _agreed(changes.get(item), change, [*asking[item], row])
                asking[item].append(row)
        done = record(home, rows, list(changes.values()), author, states=states)
    conflicts = unclear | {
        row.place: (_STALE if row.text(STATE) else _UNSEEN).format(
            states[item].path, _standing(states[item])
        )
        for item in done.conflicts
        for row in asking[item]
    }
    applied = {row.place for decision in done.decisions for row in asking[decision.item]}
    unchanged = {row.place for _, row in joined} - applied - conflicts.keys()
    # A filled catalogue has rows of other things than photos, which decide nothing.
    silent = {row.place for row in table if not any(map(row.cells.get, deciding_columns))}
    lone = {place: why for place, why in lone.items() if place not in silent}
    return Decided(done.decisions, len(unchanged), lone, conflicts, matched.choice.names)


def _unclear(change: Change, state: ItemState, row: Row, filled: Sequence[Collection[str]]) -> str:
    """A filled catalogue's row has two of each text, and a status must not go to the wrong one."""
    if change.made_from != state.revision:
        return ""
    is_persons = state.source not in (None, "machine", "review")
    if change.verdict in ("approve", "reject") and is_persons and change.caption != state.caption:
        return (
            f"It shows the machine's caption, and {state.path} has a person's, which stays. "
            f"To replace that, write the text in {CAPTION} and set the status to edited."
        )
    if "approve" not in (change.verdict, change.alt_verdict):
        return ""
    cells = Counter(
        comparable(cell)
        for name, cell in row.cells.items()
        if isinstance(cell, str) and name not in (CAPTION, ALT_TEXT)
    )
    texts = {CAPTION: change.caption, ALT_TEXT: change.alt_text}
    for (column, text), own in zip(texts.items(), filled, strict=True):
        if text and text in own and column in row.cells:
            cells[comparable(text)] -= 1
            if cells[comparable(text)] < 0:
                what = "description" if column == CAPTION else "alt text"
                return f"Its {what} differs from {column}. Put the text to approve in both."
    return ""


def _standing(state: ItemState) -> str:
    return f'{state.status}, "{state.caption[:80]}"' if state.caption else state.status


def _joined(
    rows: Rows, table: Sequence[Row], partners: PhotoLookup, matched: Matched
) -> tuple[list[tuple[str, Row]], dict[str, str]]:
    """An exported row follows its item, and never passes to another under its name."""
    hashes = {row.text("sha256") for row in table if not row.text(STATE)}
    held = {row["sha256"]: row["items"] for row in rows(_HELD, {"hashes": list(hashes)})}
    present = set(partners.items.values())
    joined, lone = [], {}
    for at, row in enumerate(table):
        why = matched.why_not(at) or "It names a folder."
        items = [partners.items[path] for path in matched.photos(at)]
        if exported := _exported(row):
            sure = [one for one in matched.rows[at] if one.photos and not one.is_guess]
            former = [item for one in matched.rows[at] for item in one.former]
            if sure and exported.item not in (*items, *former):
                raise UsageError(
                    f"{row.where}: its {STATE} is another photo's. Sort and copy whole rows."
                )
            items, why = [exported.item], _GONE
        elif sha256 := row.text("sha256"):
            holders = held.get(sha256, [])
            items = [item for item in items if item in holders] or holders * (len(holders) == 1)
            why = _GONE
        elif items and matched.why_not(at):
            lone[row.place] = why
        if not (items := [item for item in items if item in present]):
            lone[row.place] = why
        joined += [(item, row) for item in items]
    return joined, lone


def _exported(row: Row) -> RowState | None:
    if (exported := RowState.read(row.text(STATE))) is None and row.text(STATE):
        raise UsageError(f"{row.where}: {STATE} has been changed. Leave it as it was exported.")
    return exported


def _change(row: Row, state: ItemState, known: Sequence[str]) -> Change | None:
    exported = _exported(row)
    text, alt_text = unguarded(row.text(CAPTION)), unguarded(row.text(ALT_TEXT))
    text = "" if is_blank(text) and not (exported and exported.had_caption(text)) else text
    if is_blank(alt_text) and not (exported and exported.had_alt_text(alt_text)):
        alt_text = ""
    change = Change(
        state.item,
        state.version,
        _verdict(row, STATUS),
        text or None,
        add=_listed(row, "add_keywords"),
        remove=_listed(row, "remove_keywords"),
        alt_verdict=_verdict(row, ALT_STATUS),
        # A list of names and statuses speaks of the photos as they stand.
        alt_text=alt_text if exported or text else alt_text or None,
    )
    try:
        if exported:
            change = _edits(row, change, exported, state)
        else:
            change = _handmade(row, change, known, state)
        if change.verdict == "edit":
            log.checked_caption(text)
        if change.alt_verdict == "edit":
            log.checked_alt_text(alt_text)
        elif change.alt_verdict == "approve" and change.alt_text == "":
            raise UsageError("It shows no alt text to approve. Write one.")
        for term in (*change.add, *change.remove):
            log.checked_keyword(term)
    except UsageError as error:
        raise UsageError(f"{row.where}: {error}") from None
    # With both statuses filled down, a corrected caption must not leave its old alt text.
    is_alike = change.alt_verdict == ("approve" if change.verdict == "edit" else change.verdict)
    if state.alt_follows and is_alike:
        change = replace(change, alt_verdict=None)
    return None if change.is_empty else change


def _verdict(row: Row, column: str) -> Verdict | None:
    word = "" if is_blank(row.text(column)) else row.text(column)
    if name_key(word) not in _VERDICTS:
        raise UsageError(
            f"{row.where}: the status is {word!r}. Write approved, edited or rejected, or nothing."
        )
    return _VERDICTS[name_key(word)]


def _edits(row: Row, change: Change, exported: RowState, state: ItemState) -> Change:
    """Only what differs from the row as it was exported is asked for."""
    is_retyped = CAPTION in row.cells and not exported.had_caption(change.caption or "")
    verdict = None if change.verdict == _VERDICTS[exported.status] else change.verdict
    if is_retyped and verdict != "reject":
        verdict = "edit"
    elif verdict == "approve" and not change.caption:
        raise UsageError("It shows no caption to approve. Write one.")
    alt_verdict = change.alt_verdict
    alt_verdict = None if alt_verdict == _VERDICTS[exported.alt_status] else alt_verdict
    is_retyped = ALT_TEXT in row.cells and not exported.had_alt_text(change.alt_text or "")
    if is_retyped and alt_verdict != "reject":
        alt_verdict = "edit"
    change = replace(change, made_from=exported.revision, verdict=verdict, alt_verdict=alt_verdict)
    if KEYWORDS not in row.cells:
        return change
    terms = _terms(row)
    kept = {_folded(term) for term in terms}
    dropped = [
        term
        for term in state.keywords or ()
        if all(exported.had_keyword(p) and _folded(p) not in kept for p in _parts(term))
    ]
    added = [term for term in terms if not exported.had_keyword(term)]
    # A term with a semicolon of its own is split in the cell, and must not be fixed so.
    is_same = kept == {_folded(part) for term in state.keywords or () for part in _parts(term)}
    return replace(
        change,
        keywords=None if is_same else [term for term in terms if term not in added],
        add=[*change.add, *added],
        remove=[*change.remove, *dropped],
    )


def _handmade(row: Row, change: Change, known: Sequence[str], state: ItemState) -> Change:
    """A row that was made by hand knows of no decision but the one in its cell `decision`."""
    known = [*known, state.machine_caption or ""]
    if change.verdict != "reject" and _is_new(
        change.caption, [*known, state.catalogue, *(state.file_texts or ())]
    ):
        change = replace(change, verdict="edit")
    if change.alt_verdict != "reject" and _is_new(change.alt_text, [*known, state.shown_alt_text]):
        change = replace(change, alt_verdict="edit")
    held = set(map(_folded, state.keywords or ()))
    if typed := [term for term in _terms(row) if _folded(term) not in held]:
        raise UsageError(
            f"With no {STATE} there is no telling whether {typed[0]!r} was added to its keywords. "
            "Name that column add_keywords, or delete it, or export a new table."
        )
    if change.verdict and state.decision not in (None, row.text("decision")):
        return replace(change, made_from="", caption=change.caption or state.caption)
    if change.alt_verdict and state.alt_decision:
        return replace(change, made_from="")
    return change


def _is_new(text: str | None, known: Sequence[str | None]) -> bool:
    return bool(text and comparable(text) not in map(comparable, filter(None, known)))


def _listed(row: Row, column: str) -> list[str]:
    return [term for term in log.split_terms(row.texts(column)) if not is_blank(term)]


def _terms(row: Row) -> list[str]:
    cell = row.cells.get(KEYWORDS)
    cells = row.texts(KEYWORDS) if isinstance(cell, list) else [row.text(KEYWORDS)]
    return [unguarded(term) for term in log.split_terms(cells, ";") if not is_blank(term)]


def _folded(term: str) -> str:
    return comparable(term).lower()


def _parts(term: str) -> list[str]:
    return log.split_terms([clean_text(term)], ";")


def _agreed(other: Change | None, change: Change, rows: Sequence[Row]) -> Change:
    """Several rows may name one photo. Their keywords add up, and their verdicts must agree."""
    if other is None:
        return change
    is_same = other.caption == change.caption or not (other.caption and change.caption)
    is_split = (other.verdict == "reject") != (change.verdict == "reject")
    alts = {(one.alt_verdict, one.alt_text) for one in (other, change) if one.alt_verdict}
    if len(alts) > 1 or (other.verdict and change.verdict and (is_split or not is_same)):
        raise UsageError(
            f"{rows[-1].where} and {rows[-2].place} disagree about one photo. Keep one."
        )
    first = other if other.verdict or not change.verdict else change
    for alt_verdict, alt_text in alts:
        first = replace(first, alt_verdict=alt_verdict, alt_text=alt_text)
    return replace(first, add=[*other.add, *change.add], remove=[*other.remove, *change.remove])
