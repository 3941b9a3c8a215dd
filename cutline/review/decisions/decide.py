"""Decisions from the command line or from Python."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cutline.errors import UsageError
from cutline.formats.locations import is_url, label, local_path, split_member
from cutline.formats.metadata.embedded import picture_hash
from cutline.progress import notice
from cutline.review.sidecars import read_sidecars
from cutline.storage.tables import same_write
from cutline.storage.workspace import Workspace

from . import changes
from .changes import Change, Verdict
from .log import Decision
from .states import ItemState, Rows, deciding, states_of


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
    """Record one decision on each photo, and return the log's new entries."""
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
    if not (forms := {os.fspath(name): _forms(os.fspath(name)) for name in names}):
        raise UsageError("Name a photo, or a table of decisions with --table.")
    home = Workspace.open(workspace)
    read_sidecars(home, folders={form.rpartition("/")[0] for own in forms.values() for form in own})
    with deciding(home) as rows:
        states = _named(rows, forms)
        if undo:
            return changes.undo(home, rows, _last(rows, states, duplicates), author).decisions
        wanted = [replace(asked, item=one.item, made_from=one.version) for one in states.values()]
        done = changes.record(home, rows, wanted, author, duplicates, states)
    for path, reason in done.skipped.items():
        notice(f"Skipped the duplicate {path}: {reason}.")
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
        return [name, label(name)]
    file, member = split_member(name)
    path = Path(file).expanduser()
    places = (path.parent.resolve() / path.name, path.resolve(), path.absolute())
    forms = [label(place) + (f"!/{member}" if member else "") for place in places]
    return [name, *forms] if Path(name).is_absolute() else forms


def _named(rows: Rows, forms: Mapping[str, list[str]]) -> dict[str, ItemState]:
    known = states_of(rows, [form for own in forms.values() for form in own], "path")
    found = {}
    for name, own in forms.items():
        if (state := next((known[form] for form in own if form in known), None)) is None:
            raise UsageError(
                f"{name} is no photo of this workspace. Check the path, or run `cutline caption`."
            )
        _check_unchanged(rows, state)
        found[state.item] = state
    return found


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


def _last(rows: Rows, states: Mapping[str, ItemState], duplicates: bool) -> dict[str, list[str]]:
    """By item, the entries of its last decision. A duplicate's count if they were made with it."""
    items = {state.path: state.item for state in states.values()}
    originals = changes.copies_of(rows, items) if duplicates else {}
    leaders = {item: item for item in states}
    if originals:
        copies = states_of(rows, originals, "path").values()
        leaders |= {copy.item: items[originals[copy.path]] for copy in copies}
    standing = changes.standing_entries(rows, leaders)
    if not any(standing[item] for item in states):
        raise UsageError(f"Nothing has been decided of {next(iter(items))}, so nothing is undone.")
    return {
        item: [entry for entry in standing[item] if same_write(entry, max(standing[leader]))]
        for item, leader in leaders.items()
        if standing[leader]
    }
