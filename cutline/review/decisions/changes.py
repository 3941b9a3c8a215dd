"""The one way in which the app, the command and a table record what a person decides."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from cutline.errors import UsageError
from cutline.storage.tables import same_write
from cutline.storage.workspace import Workspace

from . import log
from .log import Decision
from .states import ItemState, Rows, states_of

Verdict = Literal["approve", "edit", "reject"]
Standing = dict[str, str | None]
"""An item's entries that have not been undone, each with what it is about: None for the caption."""

_COPIES = """WITH asked AS (
    SELECT group_id, min(path) AS original FROM duplicates
    WHERE path IN (FROM unnest($paths::VARCHAR[])) GROUP BY group_id
)
SELECT original, path FROM duplicates JOIN asked USING (group_id) ORDER BY path"""
_STANDING = """SELECT item, entry,
    if(ends_with(action, '_alt_text'), 'alt text', 'keyword ' || lower(keyword)) AS subject
FROM raw.applied WHERE item IN (FROM unnest($items::VARCHAR[])) AND NOT undone ORDER BY entry"""


@dataclass(frozen=True)
class Change:
    """What a person wants of one item."""

    item: str
    made_from: str
    """The `version` that they saw. With the texts and `keywords` given, its `revision` will do."""
    verdict: Verdict | None = None
    caption: str | None = None
    """As they wrote it, or as they saw it."""
    keywords: Sequence[str] | None = None
    """As they saw them."""
    add: Sequence[str] = ()
    remove: Sequence[str] = ()
    alt_verdict: Verdict | None = None
    """On the alt text alone. Without one, approving the caption approves an unreviewed alt text."""
    alt_text: str | None = None
    """As they wrote it, or as they saw it. Empty if they were not shown it."""
    is_note: bool = False
    """Whether `caption` is a description from a catalogue or a file. `record` works it out."""

    @property
    def is_empty(self) -> bool:
        return not (self.verdict or self.alt_verdict or self.add or self.remove)


@dataclass(frozen=True)
class Recorded:
    decisions: list[Decision]
    unchanged: list[str] = field(default_factory=list)
    """The items that were as asked already."""
    conflicts: list[str] = field(default_factory=list)
    """The items that had changed since the person saw them, and were left alone."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By path, why a duplicate was left alone."""


def record(
    home: Workspace,
    rows: Rows,
    changes: Sequence[Change],
    author: str | None,
    duplicates: bool = False,
    states: Mapping[str, ItemState] | None = None,
) -> Recorded:
    """Record the changes that were made from the present state. The caller holds `people_lock`."""
    states = states or states_of(rows, [change.item for change in changes])
    wanted: list[tuple[ItemState, Change]] = []
    conflicts = []
    for change in changes:
        state = states.get(change.item)
        if state and (
            change.made_from in (state.version, state.revision) or _is_done(state, change)
        ):
            wanted.append((state, _as_seen(state, change)))
        else:
            conflicts.append(change.item)
    skipped: dict[str, str] = {}
    if duplicates:
        named = {change.item for change in changes}
        for original, change, copy in _copies(rows, wanted, named):
            if reason := _why_apart(original, change, copy):
                skipped[copy.path] = reason
            else:
                wanted.append((copy, change))
    made = {state.item: list(_decisions(state, change)) for state, change in wanted}
    decisions = _append(home, rows, [one for own in made.values() for one in own], author)
    return Recorded(decisions, [item for item, own in made.items() if not own], conflicts, skipped)


def undo(
    home: Workspace, rows: Rows, wanted: Mapping[str, Collection[str]], author: str | None
) -> Recorded:
    """Take back these entries of each item, unless something else was decided of it since."""
    states, standing = states_of(rows, wanted), standing_entries(rows, wanted)
    decisions, unchanged, conflicts = [], [], []
    for item, asked in wanted.items():
        entries = [entry for entry in standing[item] if entry in asked]
        if not entries:
            unchanged.append(item)
        elif item not in states or not can_undo(standing[item], entries):
            conflicts.append(item)
        else:
            decisions += [_entry(states[item])("undo", undoes=entry) for entry in entries]
    return Recorded(_append(home, rows, decisions, author), unchanged, conflicts)


def standing_entries(rows: Rows, items: Collection[str]) -> dict[str, Standing]:
    found: dict[str, Standing] = defaultdict(dict)
    for row in rows(_STANDING, {"items": list(items)}):
        found[row["item"]][row["entry"]] = row["subject"]
    return found


def can_undo(standing: Standing, entries: Collection[str]) -> bool:
    """Not if a later verdict rests on them, or the alt text or that keyword was changed again."""
    later = (term for one, term in standing.items() if one > min(entries) and one not in entries)
    return {None, *map(standing.get, entries)}.isdisjoint(later)


def copies_of(rows: Rows, paths: Collection[str]) -> dict[str, str]:
    """By the path of each duplicate, the first of `paths` in its group."""
    found = rows(_COPIES, {"paths": list(paths)})
    return {row["path"]: row["original"] for row in found if row["path"] not in paths}


def _copies(
    rows: Rows, wanted: Sequence[tuple[ItemState, Change]], named: Collection[str]
) -> list[tuple[ItemState, Change, ItemState]]:
    by_path = {state.path: (state, change) for state, change in wanted}
    originals = copies_of(rows, by_path)
    found = []
    for path, copy in states_of(rows, originals, "path").items():
        original, change = by_path[originals[path]]
        if copy.item not in named:
            # A duplicate gets the very words that were approved, and not its own unread ones.
            own = change
            if change.verdict == "reject":
                own = replace(own, caption=copy.shown, is_note=copy.is_note)
            if change.alt_verdict == "reject":
                own = replace(own, alt_text=copy.shown_alt_text)
            if copy.own_keywords:
                own = replace(own, keywords=[*copy.own_keywords, *(change.keywords or ())])
            found.append((original, own, copy))
    return found


def _why_apart(original: ItemState, change: Change, copy: ItemState) -> str:
    """What people did to a duplicate stands, unless they did it along with the original."""
    is_alt_only = change.alt_verdict and not (change.verdict or change.add or change.remove)
    is_along = same_write(copy.decision, original.decision)
    if not (is_alt_only or is_along or copy.source in (None, "machine")):
        return "it was rejected" if copy.status == "rejected" else "it has a person's text"
    is_along = (
        same_write(copy.alt_decision, original.alt_decision) if copy.alt_decision else is_along
    )
    if change.alt_verdict and copy.alt_status != "unreviewed" and not is_along:
        return "its alt text has been reviewed"
    return ""


def _as_seen(state: ItemState, change: Change) -> Change:
    caption = state.shown if change.caption is None else change.caption
    if change.verdict == "edit":
        caption = log.checked_caption(change.caption or "")
    if change.verdict == "approve" and not caption:
        raise UsageError(f"{state.path} has no caption to approve. Write one for it.")
    alt_text = state.shown_alt_text if change.alt_text is None else change.alt_text
    alt_verdict = change.alt_verdict
    if alt_verdict == "edit":
        alt_text = log.checked_alt_text(change.alt_text or "")
    if alt_verdict == "approve" and not alt_text:
        raise UsageError(f"{state.path} has no alt text to approve. Write one for it.")
    is_waiting = alt_text and state.alt_status == "unreviewed" and not state.alt_follows
    if change.verdict == "approve" and is_waiting:
        alt_verdict = alt_verdict or "approve"
    is_note = _is_note(state, caption or "")
    drops_alt_text = change.verdict == "edit" and is_note and state.alt_follows
    if drops_alt_text and state.is_settled and not alt_verdict:
        alt_verdict, alt_text = "approve", state.alt_text  # Or the machine's would take its place.
    return replace(
        change,
        caption=caption,
        alt_verdict=alt_verdict,
        alt_text=alt_text,
        is_note=is_note,
        keywords=state.keywords if change.keywords is None else change.keywords,
        add=[log.checked_keyword(term) for term in change.add],
        remove=[log.checked_keyword(term) for term in change.remove],
    )


def _is_note(state: ItemState, caption: str) -> bool:
    """A note that a reviewer has corrected, cut or added to is a note still."""
    if caption in (state.shown, state.machine_caption):
        return state.is_note and caption == state.shown
    own, *notes = (
        set(re.findall(r"\w{3,}", (text or "").lower()))
        for text in (caption, *state.notes, state.shown if state.is_note else None)
    )
    return any(2 * len(own & note) > min(len(own), len(note)) for note in notes)


def _is_done(state: ItemState, change: Change) -> bool:
    """The same write may come twice, as when a reply was lost or a table is imported again."""
    is_definite = change.verdict != "approve" or change.caption is not None
    is_definite &= change.alt_verdict != "approve" or change.alt_text is not None
    return is_definite and not any(_decisions(state, _as_seen(state, change)))


def _decisions(state: ItemState, change: Change) -> Iterator[Decision]:
    entry = _entry(state)
    own = {term.lower() for term in state.own_keywords}
    seen = {term.lower() for term in change.keywords or ()} if change.verdict else set()
    # A keyword of the machine's that a person adds is theirs from then on.
    for term in {term.lower(): term for term in change.add}.values():
        if not (state.has(term) and (term.lower() in own or state.is_settled)):
            yield entry("add_keyword", keyword=term)
    for term in {term.lower(): term for term in change.remove}.values():
        if state.has(term) or (term.lower() in seen and not state.is_settled):
            source = "file" if term.lower() in map(str.lower, state.file_keywords) else None
            yield entry("remove_keyword", keyword=term, source=source)
    if change.verdict and not _stands(state, change):
        # A table may hold an older caption of the machine's than the one that there now is.
        is_seen = state.source != "machine" or change.caption == state.shown
        texts = [state.catalogue, state.machine_caption if is_seen else None]
        yield entry(
            change.verdict,
            change.caption,
            replaced=state.shown if change.verdict == "edit" else None,
            keywords=change.keywords,
            texts=list(dict.fromkeys(filter(None, [*texts, *(state.file_texts or ())]))),
            source=state.source,
            alt_text=state.shown_alt_text
            if change.alt_verdict == "edit"
            else change.alt_text or None,
            is_note=change.is_note,
        )
    if change.alt_verdict and not _alt_text_stands(state, change):
        replaced = state.shown_alt_text if change.alt_verdict == "edit" else None
        yield entry(f"{change.alt_verdict}_alt_text", alt_text=change.alt_text, replaced=replaced)


def _alt_text_stands(state: ItemState, change: Change) -> bool:
    if change.verdict and state.alt_follows and not _stands(state, change):
        return False  # It would change with the caption.
    if change.alt_verdict == "reject":
        return state.alt_status == "rejected"
    return state.alt_status in ("approved", "edited") and change.alt_text == state.alt_text


def _stands(state: ItemState, change: Change) -> bool:
    if change.verdict == "reject":
        return state.status == "rejected" and not (state.flag and change.caption == state.shown)
    # Approving it once more puts back a description that was deleted from its sidecar.
    is_back = change.verdict == "approve" and change.made_from == state.version
    is_erased = is_back and state.caption in state.erased
    return state.is_settled and change.caption == state.caption and not is_erased


def _entry(state: ItemState) -> "partial[Decision]":
    return partial(Decision, state.item, state.path, state.sha256)


def _append(
    home: Workspace, rows: Rows, decisions: Sequence[Decision], author: str | None
) -> list[Decision]:
    [last] = rows("SELECT max(entry) AS entry FROM raw.assigned", {})
    return log.append(home, decisions, author, last["entry"] or "")
