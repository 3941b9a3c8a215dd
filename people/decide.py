"""Decisions from the command line or from Python."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ..errors import UsageError
from ..formats.embedded import picture_hash
from ..formats.locations import is_url, label, local_path, split_member
from ..storage.database import query
from ..storage.workspace import Workspace
from . import log
from .log import Decision, Subject
from .pictures import missing_pictures

_SUBJECTS = """SELECT path, p.sha256, coalesce(p.caption, u.caption) AS caption, status
FROM (FROM photos SEMI JOIN asked USING (path)) p
JOIN (FROM raw.undecided SEMI JOIN asked USING (path)) u USING (path)"""
_TWINS = """SELECT own.path, twin.path AS twin
FROM duplicates own JOIN duplicates twin USING (group_id)
WHERE own.path IN (FROM asked) AND twin.path NOT IN (FROM asked) ORDER BY ALL"""
# The entries of one command share all but their last nine digits.
_LAST = """SELECT DISTINCT path, sha256, action, entry FROM (
    FROM raw.applied WHERE sha256 IN (FROM unnest(?)) AND action <> 'undo' AND NOT undone
    QUALIFY entry[:-10] = max(entry[:-10]) OVER (PARTITION BY sha256)
) ORDER BY entry"""


def decide(
    photos: str | Path | Sequence[str | Path],
    *,
    caption: str | None = None,
    approve: bool = False,
    reject: bool = False,
    undo: bool = False,
    add_keywords: Sequence[str] = (),
    remove_keywords: Sequence[str] = (),
    duplicates: bool = False,
    author: str | None = None,
    workspace: str | Path | None = None,
) -> list[Decision]:
    """Record one decision on each photo, and return the log's new entries."""
    changes = [(term, True) for term in _listed(add_keywords)]
    changes += [(term, False) for term in _listed(remove_keywords)]
    chosen = sum((caption is not None, approve, reject, undo))
    if chosen > 1 or not (chosen or changes) or (undo and changes):
        raise UsageError(
            "Give one of --caption TEXT, --approve, --reject and --undo, or a keyword to add or "
            "remove."
        )
    home = Workspace.open(workspace)
    with log.lock(home):
        subjects = _named(home, [photos] if isinstance(photos, str | Path) else photos)
        twins = _twins(home, subjects) if duplicates else {}
        if undo:
            everyone = [*subjects, *(twin for group in twins.values() for twin in group)]
            return commit(home, _undone(home, everyone), author)
        decisions = []
        for photo in subjects:
            own = [log.keyword_change(photo, term, add) for term, add in changes]
            if caption is not None:
                own.append(log.correction(photo, caption))
            elif chosen:
                own.append(log.approval(photo) if approve else log.rejection(photo))
            decisions += own
            decisions += [log.same_for(t, one) for t in twins.get(photo.path, ()) for one in own]
        return commit(home, decisions, author)


def subjects_at(home: Workspace, paths: Iterable[str]) -> dict[str, Subject]:
    rows = query(home, _SUBJECTS, asked=_asked(paths))
    return {row["path"]: Subject(**row) for row in rows.to_pylist()}


def commit(home: Workspace, decisions: Sequence[Decision], author: str | None) -> list[Decision]:
    pictures = missing_pictures(home, {one.sha256: one.path for one in decisions})
    last = query(home, "SELECT max(entry) AS entry FROM raw.decisions")["entry"][0].as_py()
    pictured = (replace(one, picture=pictures.get(one.sha256)) for one in decisions)
    return log.record(home, pictured, author, last or "")


def _listed(terms: Sequence[str]) -> Sequence[str]:
    return [terms] if isinstance(terms, str) else terms


def _asked(paths: Iterable[str]) -> pa.Table:
    return pa.table({"path": pa.array(paths, pa.string())})


def _named(home: Workspace, photos: Sequence[str | Path]) -> list[Subject]:
    forms = {os.fspath(photo): _forms(os.fspath(photo)) for photo in photos}
    if not forms:
        raise UsageError("Name a photo, or a table of decisions with --table.")
    known = subjects_at(home, [form for own in forms.values() for form in own])
    found = []
    for name, own in forms.items():
        if (photo := next((known[form] for form in own if form in known), None)) is None:
            raise UsageError(
                f"{name} is no photo of this workspace. Check the path, or run `cutline caption`."
            )
        _check_unchanged(home, photo)
        found.append(photo)
    return list(dict.fromkeys(found))


def _forms(name: str) -> list[str]:
    """A photo may be named as `photos.path` has it, or by any path that leads to its file."""
    if is_url(name):
        return [name, label(name)]
    file, member = split_member(name)
    path = Path(file).expanduser()
    places = (path.parent.resolve() / path.name, path.resolve(), path.absolute())
    return [name, *(label(place) + (f"!/{member}" if member else "") for place in places)]


def _check_unchanged(home: Workspace, photo: Subject) -> None:
    """Whoever looked at the file must have seen the picture that the workspace knows."""
    if not ((file := local_path(photo.path)) and os.access(file, os.R_OK) and file.is_file()):
        return
    if hashlib.sha256(data := file.read_bytes()).hexdigest() != photo.sha256:
        same = "FROM raw.pictures WHERE sha256 = ? AND picture = ?"
        if not len(query(home, same, [photo.sha256, picture_hash(data)])):
            raise UsageError(
                f"{photo.path} has changed since it was captioned. Run `cutline caption` first."
            )


def _twins(home: Workspace, photos: Sequence[Subject]) -> dict[str, list[Subject]]:
    pairs = query(home, _TWINS, asked=_asked(photo.path for photo in photos)).to_pylist()
    known = subjects_at(home, [pair["twin"] for pair in pairs])
    found: dict[str, list[Subject]] = {}
    seen = {photo.sha256 for photo in photos}
    for pair in pairs:
        if (twin := known[pair["twin"]]).sha256 not in seen:
            seen.add(twin.sha256)
            found.setdefault(pair["path"], []).append(twin)
    return found


def _undone(home: Workspace, photos: Sequence[Subject]) -> list[Decision]:
    rows = query(home, _LAST, [[photo.sha256 for photo in photos]]).to_pylist()
    if not rows:
        raise UsageError(f"Nothing has been decided of {photos[0].path}, so nothing is undone.")
    return [log.undoing(Decision(**row)) for row in rows]
