"""Knows a forgotten photo that has been moved, copied or changed, once a run has read it."""

from collections.abc import Mapping, Sequence

from cutline.archive.items import record_gone
from cutline.progress import notice
from cutline.review.catalogues.forgotten import catalogue_keys
from cutline.storage.kept_out import KeptOut, Key, sidecar_keys
from cutline.storage.workspace import Workspace

from .ledger import Ledger
from .reading import Opened


def path_keys(path: str) -> list[Key]:
    """What keeps out a path, its sidecars and its row in a catalogue."""
    return [("place", path), *sidecar_keys(path), *catalogue_keys(path)]


def admitted(
    home: Workspace, batch: Sequence[Opened], ledgers: Mapping[str, Ledger]
) -> list[Opened]:
    """Leave out the forgotten photos, and note where they are, so that no run reads them again.

    Call it before the stages, and after them: they find the picture in a file that was retagged.
    """
    if not (kept_out := KeptOut.of(home)):
        return list(batch)
    fresh = ledgers["embedded"].fresh if "embedded" in ledgers else {}
    stay, out, freed = [], [], []
    for one in batch:
        path, sha256 = one.file.path, one.sha256 or ""
        picture = row.get("picture") if isinstance(row := fresh.get(sha256), Mapping) else None
        if ("image", sha256) in kept_out or ("picture", picture or "") in kept_out:
            out.append(one)
        elif ("place", path) not in kept_out:
            stay.append(one)
        elif ("allowed", sha256) in kept_out or _is_known(sha256, ledgers):
            stay.append(one)
            freed += path_keys(path)
        else:
            out.append(one)
            notice(
                "A file has changed where a forgotten photo was, and is kept out. "
                "If it is another picture, name it to `cutline forget --undo`."
            )
    for ledger in ledgers.values():
        ledger.forget(one.sha256 for one in out if one.sha256)
    keys: list[Key] = []
    for one in out:
        path = one.file.path
        # At a known place, the takedown has settled which sidecars are a namesake's.
        keys += catalogue_keys(path) if ("place", path) in kept_out else path_keys(path)
        keys += [] if one.unread else [kept_out.seen(path, one.file.stamp)]
    if keys or freed:
        kept_out.record(home, keys, freed)
    if out:  # Each may have taken another photo's path.
        record_gone(home, (one.file.path for one in out))
    return stay


def _is_known(sha256: str, ledgers: Mapping[str, Ledger]) -> bool:
    """From an earlier run. A batch from a cluster's worker comes with its rows."""
    return bool(sha256) and any(s.has(sha256) and sha256 not in s.fresh for s in ledgers.values())
