"""Decisions from the command line or from Python."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cutline.errors import UsageError
from cutline.formats.locations import is_url, label, local_path, split_member, unlabel
from cutline.formats.metadata.embedded import picture_hash
from cutline.keywords.completion import remarks_on, vocabularies_of
from cutline.progress import notice
from cutline.review.sidecars import read_sidecars
from cutline.storage.tables import same_write
from cutline.storage.workspace import Workspace

from . import changes
from .changes import Change, Recorded, Verdict
from .log import Decision
from .states import ItemState, Rows, deciding, states_of

_WITHIN = "SELECT path FROM raw.placed WHERE is_placed AND raw.lies_in(path, $folders)"
_ACTS = {
    "approve": "captions approved",
    "edit": "captions written",
    "reject": "captions rejected",
    "approve_alt_text": "alt texts approved on their own",
    "edit_alt_text": "alt texts written",
    "reject_alt_text": "alt texts rejected",
    "add_keyword": "keywords added",
    "remove_keyword": "keywords removed",
    "undo": "decisions undone",
}


def decide(
    photos: str | Path | Sequence[str | Path],
    *,
    caption: str | None = None,
    approve: bool = False,
    reject: bool = False,
    alt_text: str | None = None,
    approve_alt_text: bool = False,
    reject_alt_text: bool = False,
    undo: bool = False,
    add_keywords: Sequence[str] = (),
    remove_keywords: Sequence[str] = (),
    duplicates: bool = False,
    author: str | None = None,
    workspace: str | Path | None = None,
) -> list[Decision]:
    """Record one decision on each photo, and return the log's new entries.

    In a folder, it passes over what people wrote or decided, and `undo` takes back the last act.
    """
    add, remove = _listed(add_keywords), _listed(remove_keywords)
    verdict = _verdict(caption, approve, reject, "--caption TEXT, --approve and --reject")
    alt_verdict = _verdict(
        alt_text,
        approve_alt_text,
        reject_alt_text,
        "--alt-text TEXT, --approve-alt-text and --reject-alt-text",
    )
    if undo == bool(verdict or alt_verdict or add or remove):
        raise UsageError(
            "Give one of --caption TEXT, --approve, --reject and --undo, or alt text, or a keyword "
            "to add or remove."
        )
    asked = Change("", "", verdict, caption, None, add, remove, alt_verdict, alt_text)
    names = [photos] if isinstance(photos, str | Path) else photos
    forms = {os.fspath(name): _forms(os.fspath(name)) for name in names}
    if not forms or "" in forms:
        raise UsageError("Name a photo or a folder, or a table of decisions with --table.")
    home = Workspace.open(workspace)
    read_sidecars(home, folders={form.rpartition("/")[0] for own in forms.values() for form in own})
    for own in forms.values():
        if os.path.isdir(unlabel(own[-2])):  # noqa: PTH112  Path's raises on a name that is too long.
            read_sidecars(home, own[-2])
    passed: dict[str, list[str]] = defaultdict(list)
    with deciding(home) as rows:
        states, folders = _named(rows, forms)
        inside = {one.item: one for own in folders for one in own if one.item not in states}
        if undo:
            last = _last(rows, states, folders, duplicates)
            done = changes.undo(home, rows, last, author)
        else:
            wanted = [
                replace(asked, item=one.item, made_from=one.version) for one in states.values()
            ]
            for state in inside.values():
                change, reasons = _in_bulk(state, asked)
                wanted += [change] if change.verdict or change.alt_verdict or add or remove else []
                for reason in reasons:
                    passed[reason].append(state.path)
            done = changes.record(home, rows, wanted, author, duplicates, states | inside)
        vocabularies = vocabularies_of(rows, [s.path for s in (states | inside).values() if add])
    for remark in remarks_on(add, home, vocabularies):
        notice(remark)
    for path, reason in done.skipped.items():
        notice(f"Skipped the duplicate {path}: {reason}.")
    if folders:
        _give_account(done, len(states) + len(inside), passed)
    return done.decisions


def _verdict(text: str | None, approve: bool, reject: bool, options: str) -> Verdict | None:
    if (text is not None) + approve + reject > 1:
        raise UsageError(f"Give one of {options}.")
    return "approve" if approve else "reject" if reject else None if text is None else "edit"


def _listed(terms: Sequence[str]) -> Sequence[str]:
    return [terms] if isinstance(terms, str) else terms


def _forms(name: str) -> list[str]:
    """A photo may be named as `photos.path` has it, or by any path that leads to its file."""
    if is_url(name):
        return [name.rstrip("/"), label(name).rstrip("/")]
    file, member = split_member(name)
    path = Path(file).expanduser()
    places = (path.parent.resolve() / path.name, path.resolve(), path.absolute())
    forms = [label(place) + (f"!/{member}" if member else "") for place in places]
    return [name, *forms] if Path(name).is_absolute() else forms


def _named(
    rows: Rows, forms: Mapping[str, list[str]]
) -> tuple[dict[str, ItemState], list[list[ItemState]]]:
    """Return the photos that are named, by item, and those of each folder that is."""
    known = states_of(rows, [form for own in forms.values() for form in own], "path")
    found, folders = {}, []
    for name, own in forms.items():
        if state := next((known[form] for form in own if form in known), None):
            _check_unchanged(rows, state)
            found[state.item] = state
        elif paths := [row["path"] for row in rows(_WITHIN, {"folders": own})]:
            folders.append(
                sorted(states_of(rows, paths, "path").values(), key=lambda one: one.path)
            )
        else:
            raise UsageError(
                f"{name} is no photo of this workspace, and holds none. "
                "Check the path, or run `cutline caption`."
            )
    return found, folders


def _in_bulk(state: ItemState, asked: Change) -> tuple[Change, list[str]]:
    """Return as much as is safe for a photo that was not named, and why the rest is not."""
    is_flagged = state.flag and "flagged for a look"
    why = why_alt = None
    if asked.verdict and state.status == "rejected":
        why = "rejected before"
    elif asked.verdict == "approve":
        why = is_flagged or (None if state.caption else "without a caption")
    elif asked.verdict and state.source not in (None, "machine"):
        why = "written or approved by a person"
    elif asked.verdict == "reject" and not state.caption:
        why = "without a caption"
    if asked.alt_verdict and (state.alt_decision or state.alt_status != "unreviewed"):
        why_alt = "reviewed before"
    elif asked.alt_verdict and asked.alt_verdict != "edit":
        why_alt = is_flagged or (None if state.alt_text else "missing")
    change = replace(
        asked,
        item=state.item,
        made_from=state.revision,  # From its version, approval would restore a deleted text.
        verdict=None if why else asked.verdict,
        alt_verdict=None if why_alt else asked.alt_verdict,
        alt_text=(None if why_alt else asked.alt_text)
        if asked.alt_verdict == "edit"
        else state.alt_text or "",
    )
    reasons = {"Captions": why, "Alt texts": why_alt}
    return change, [f"{what} left alone, as {one}" for what, one in reasons.items() if one]


def _give_account(done: Recorded, photos: int, passed: Mapping[str, list[str]]) -> None:
    changed = len({one.item for one in done.decisions})
    counts = Counter(one.action for one in done.decisions)
    acts = ", ".join(f"{count:,} {_ACTS[action]}" for action, count in counts.items())
    notice(f"{changed:,} of {photos:,} photos changed{acts and ': '}{acts}.")
    if done.unchanged:
        notice(f"{len(done.unchanged):,} were so already.")
    for reason, paths in passed.items():
        notice(f"{reason}: {len(paths):,}, such as {paths[0]}.")
    if counts and "undo" not in counts:
        notice("To take it back, give the same folder with --undo.")


def _check_unchanged(rows: Rows, state: ItemState) -> None:
    """Whoever looked at the file must have seen the picture that the workspace knows."""
    if not ((file := local_path(state.path)) and os.access(file, os.R_OK) and file.is_file()):
        return
    if hashlib.sha256(data := file.read_bytes()).hexdigest() != state.sha256:
        same = "FROM raw.pictures WHERE sha256 = $sha256 AND picture = $picture"
        if not rows(same, {"sha256": state.sha256, "picture": picture_hash(data)}):
            raise UsageError(
                f"{state.path} has changed since it was captioned. Run `cutline caption` first."
            )


def _last(
    rows: Rows,
    states: Mapping[str, ItemState],
    folders: Sequence[Sequence[ItemState]],
    duplicates: bool,
) -> dict[str, list[str]]:
    """By item, the entries of the last decision on each photo, and in each folder.

    A duplicate's count if they were made with it.
    """
    groups = [*([state] for state in states.values()), *folders]
    places = {state.path: at for at, group in enumerate(groups) for state in group}
    members = [[state.item for state in group] for group in groups]
    if originals := changes.copies_of(rows, places) if duplicates else {}:
        for copy in states_of(rows, originals, "path").values():
            members[places[originals[copy.path]]].append(copy.item)
    standing = changes.standing_entries(rows, {item for own in members for item in own})
    found: dict[str, list[str]] = defaultdict(list)
    for group, items in zip(groups, members, strict=True):
        last = max((entry for state in group for entry in standing[state.item]), default=None)
        for item in items:
            found[item] += [entry for entry in standing[item] if same_write(entry, last)]
    if not (found := {item: entries for item, entries in found.items() if entries}):
        what = "that folder" if folders else next(iter(places))
        raise UsageError(f"Nothing has been decided of {what}, so nothing is undone.")
    return found
