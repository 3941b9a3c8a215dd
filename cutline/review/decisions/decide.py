"""Decisions from the command line or from Python."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from cutline.errors import UsageError
from cutline.formats.locations import is_url, label, local_path, split_member
from cutline.formats.metadata.embedded import picture_hash
from cutline.keywords.completion import remarks_on, vocabularies_of
from cutline.progress import notice
from cutline.review.sidecars import read_sidecars
from cutline.storage.database import query
from cutline.storage.tables import same_write
from cutline.storage.workspace import Workspace

from . import changes
from .changes import Change, Recorded, Verdict
from .log import Decision
from .states import ItemState, Rows, deciding, states_of

_CONTENTS = """WITH asked AS (
    SELECT folder, folder || unnest(['/', '!/']) AS prefix FROM unnest($folders) AS given(folder)
)
SELECT folder, list(path) AS paths
FROM raw.images JOIN asked ON path BETWEEN prefix AND prefix || chr(1114111) GROUP BY folder"""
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
    asked = Change("", "", verdict, caption, None, add, remove, alt_verdict, alt_text)
    if undo != asked.is_empty:
        raise UsageError(
            "Give one of --caption TEXT, --approve, --reject and --undo, or alt text, or a keyword "
            "to add or remove."
        )
    names = [photos] if isinstance(photos, str | Path) else photos
    spellings = {name: _spellings(name) for name in map(str, names)}
    if not spellings or "" in spellings:
        raise UsageError("Name a photo or a folder, or a table of decisions with --table.")
    home = Workspace.open(workspace)
    paths = set(chain(*spellings.values()))
    found = query(home, _CONTENTS, {"folders": list(paths)}).to_pylist()
    contents = {row["folder"]: row["paths"] for row in found}
    paths.update(*contents.values())
    read_sidecars(home, folders={path.rpartition("/")[0] for path in paths})
    passed_over: dict[str, list[str]] = defaultdict(list)
    with deciding(home) as rows:
        named, folders = _named(rows, spellings, contents, states_of(rows, paths, "path"))
        states = named | {one.item: one for folder in folders for one in folder}
        if undo:
            done = changes.undo(home, rows, _last_entries(rows, named, folders, duplicates), author)
        else:
            wanted = []
            for item, state in states.items():
                change = replace(asked, item=item, made_from=state.version)
                if item not in named:
                    change, reasons = _for_folder(state, change)
                    for reason in reasons:
                        passed_over[reason].append(state.path)
                wanted += [] if change.is_empty else [change]
            done = changes.record(home, rows, wanted, author, duplicates, states)
        vocabularies = vocabularies_of(rows, [one.path for one in states.values()]) if add else []
    for remark in remarks_on(add, home, vocabularies):
        notice(remark)
    for path, reason in done.skipped.items():
        notice(f"Skipped the duplicate {path}: {reason}.")
    if folders:
        _summarise(done, len(states), passed_over)
    return done.decisions


def _verdict(text: str | None, approve: bool, reject: bool, options: str) -> Verdict | None:
    if (text is not None) + approve + reject > 1:
        raise UsageError(f"Give one of {options}.")
    return "approve" if approve else "reject" if reject else None if text is None else "edit"


def _listed(terms: Sequence[str]) -> Sequence[str]:
    return [terms] if isinstance(terms, str) else terms


def _spellings(name: str) -> list[str]:
    """A photo may be named as `photos.path` has it, or by any path that leads to its file."""
    as_given = name.encode(errors="replace").decode()  # SQL takes only valid Unicode.
    if is_url(name):
        return [as_given.rstrip("/"), label(name).rstrip("/")]
    file, member = split_member(name)
    path = Path(file).expanduser()
    places = (path.parent.resolve() / path.name, path.resolve(), path.absolute())
    forms = [label(place) + (f"!/{member}" if member else "") for place in places]
    return [as_given, *forms] if Path(name).is_absolute() else forms


def _named(
    rows: Rows,
    spellings: Mapping[str, list[str]],
    contents: Mapping[str, list[str]],
    by_path: Mapping[str, ItemState],
) -> tuple[dict[str, ItemState], list[list[ItemState]]]:
    """Return the photos that are named, by item, and those of each folder that is."""
    found, folders = {}, []
    for name, own in spellings.items():
        inside = {path for folder in own for path in contents.get(folder, ()) if path in by_path}
        if state := next((by_path[path] for path in own if path in by_path), None):
            _check_unchanged(rows, state)
            found[state.item] = state
        elif inside:
            folders.append([by_path[path] for path in sorted(inside)])
        else:
            raise UsageError(
                f"{name} is no photo of this workspace, and holds none. "
                "Check the path, or run `cutline caption`."
            )
    return found, folders


def _for_folder(state: ItemState, asked: Change) -> tuple[Change, list[str]]:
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
    alt_verdict = None if why_alt else asked.alt_verdict
    change = replace(
        asked,
        made_from=state.revision,  # From its version, approval would restore a deleted text.
        verdict=None if why else asked.verdict,
        alt_verdict=alt_verdict,
        alt_text=asked.alt_text if alt_verdict == "edit" else state.alt_text or "",
    )
    reasons = {"Captions": why, "Alt texts": why_alt}
    return change, [f"{what} left alone, as {one}" for what, one in reasons.items() if one]


def _summarise(done: Recorded, photos: int, passed_over: Mapping[str, list[str]]) -> None:
    changed = len({one.item for one in done.decisions})
    counts = Counter(one.action for one in done.decisions)
    acts = ", ".join(f"{count:,} {_ACTS[action]}" for action, count in counts.items())
    notice(f"{changed:,} of {photos:,} photos changed{acts and ': '}{acts}.")
    if done.unchanged:
        notice(f"{len(done.unchanged):,} were so already.")
    for reason, paths in passed_over.items():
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


def _last_entries(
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
