"""Says what a takedown removes, what it leaves, and what it cannot reach."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from cutline.archive.saved import list_archives
from cutline.formats.locations import label, local_path
from cutline.storage.backups import destinations
from cutline.storage.database import LIST_OWN_TABLES, query
from cutline.storage.models import CARD, checkpoint_folder
from cutline.storage.runs import counted
from cutline.storage.workspace import Workspace

from .erasure import Eraser, damaged
from .photos import NEAR, Photos
from .traces import Related, Traces


@dataclass(frozen=True)
class Takedown:
    """What `forget` would do, or has done."""

    photos: dict[str, str]
    """By path, why each goes too, or "" if it was named."""
    rows: dict[str, int]
    """By table, how many go or lose a mention."""
    removed: list[str] = field(default_factory=list)
    """What else goes."""
    kept: list[str] = field(default_factory=list)
    """What stays, because it is a person's or another photo's."""
    unreached: list[str] = field(default_factory=list)
    """Where copies may be, that a person must see to."""
    faults: list[str] = field(default_factory=list)
    """The sidecars that may still hold Cutline's text. Forgetting again tries them again."""
    is_done: bool = False

    def __str__(self) -> str:
        photos = counted(len(self.photos), "photo")
        listed = [f"{path} ({why})" if why else path for path, why in self.photos.items()]
        rows = ", ".join(f"{table} {count:,}" for table, count in self.rows.items())
        sections = {
            f"Forget {photos}. Their files are not touched:": listed,
            "Remove, for good:": [*([f"Rows: {rows}."] if rows else []), *self.removed],
            "Leave:": self.kept,
            "Out of reach:": [*self.faults, *self.unreached],
        }
        return "\n\n".join("\n  ".join([top, *own]) for top, own in sections.items() if own)


def preview(home: Workspace, photos: Photos, traces: Traces, related: Related) -> Takedown:
    eraser = Eraser(home, traces)
    return Takedown(
        photos.shown,
        dict(sorted(eraser.count().items())),
        list(_removed(home, eraser, traces, related)),
        list(_kept(home, photos, traces, related)),
        [*_outside(photos, related), *unreached(home, traces)],
        related.sidecars.faults,
    )


def _removed(home: Workspace, eraser: Eraser, traces: Traces, related: Related) -> Iterator[str]:
    for name, keys in traces.sentences.stored.items():
        yield (
            f"{counted(len(keys), 'sentence')} of the memory {name}. "
            "Photos that use it are captioned again at their next run."
        )
    if quoting := traces.sentences.quoting:
        yield f"The machine's captions of {counted(len(quoting), 'other photo')}, which quote it."
    if caches := list(eraser.caches()):
        yield f"{counted(len(caches), 'file')} of examples for training and keywords."
    for sidecar, data in related.sidecars.changes:
        yield f"Cutline's text in {label(sidecar.path)}" + ("." if data else ", and so that file.")
    for path in damaged(home):
        yield f"{path}, which is damaged and cannot be searched. It may hold other photos' rows."


def _kept(home: Workspace, photos: Photos, traces: Traces, related: Related) -> Iterator[str]:
    for path, why in (related.sharing | dict.fromkeys(photos.near_duplicates, NEAR)).items():
        cure = "Add --near-duplicates" if why == NEAR else "Name it too"
        yield f"{path} ({why}), and all that is said of it. {cure}, to forget it."
    for path in related.sidecars.with_more:
        yield f"What people or other programs wrote in {path}."
    for rule, words in related.rules.items():
        yield f"Rule {rule} of `cutline replace`, which says {words!r} and holds for other photos."
    for archive in list_archives(home.root):
        for path in set(archive.paths).intersection(traces.paths):
            yield f"{path} among the paths of the archive {archive.name}. Remove that archive."
    if uncompared := query(home, "FROM raw.uncompared")[0][0].as_py():
        yield (
            f"Any near duplicate among {counted(uncompared, 'photo')} that were never compared. "
            "To find those, run `cutline duplicates` first."
        )


def _outside(photos: Photos, related: Related) -> Iterator[str]:
    yield from (f"{path}, a copy that an export made." for path in sorted(related.copies))
    folders = {local.parent for path in photos.files if (local := local_path(path))}
    for folder in sorted(folder for folder in folders if not os.path.isdir(folder)):  # noqa: PTH112
        yield f"Any sidecar in {folder}, which is not there. Mount its drive, and forget it again."


def unreached(home: Workspace, traces: Traces) -> Iterator[str]:
    for row in query(home, "FROM exports ORDER BY first_at").to_pylist():
        where = "standard output" if row["destination"] == "-" else row["destination"]
        yield f"The export to {where} ({row['kind']}). Delete it, and write it again."
    for destination in destinations(home):
        yield f"The backup in {destination}, until you back up there again."
    models = [*home.models.glob(f"*/*/{CARD}"), *checkpoint_folder(home).glob("*.pt")]
    for path in sorted(path.parent if path.name == CARD else path for path in models):
        yield f"The weights in {path}, if they were trained on it. Delete them, and train again."
    if tables := sorted(query(home, LIST_OWN_TABLES)["table_name"].to_pylist()):
        yield f"Your own tables in {home.database}: {', '.join(tables)}."
    yield (
        "Your catalogues, copies of the workspace, your scheduler's logs, browsers that showed it, "
        "and what an earlier release exported."
    )
