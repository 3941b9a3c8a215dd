"""Saves an archive, or changes one, once its paths and settings have been checked."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cutline.archive.moving import Moved, move_items, moved_path
from cutline.archive.routine import OPTIONS
from cutline.archive.saved import Archive, Folders, find_archive, list_archives
from cutline.archive.sources import Paths, Source, check_sources, under_label
from cutline.configs.choices import Choices
from cutline.errors import UsageError
from cutline.progress import notice
from cutline.review.catalogues.catalogue import move_catalogues
from cutline.review.decisions.replacing import move_replacements
from cutline.review.sidecars import read_sidecars
from cutline.storage.backups import backup_place
from cutline.storage.runs import now
from cutline.storage.workspace import Workspace, check_name

from .captioning import archive_stages
from .choices import resolve


def add_archive(
    name: str, paths: Paths, *, workspace: str | Path | None = None, **choices: Any
) -> Archive:
    """Save `paths` under a name.

    `choices` are those of `caption`, from `captioner` on, and `cron`, `timezone`, `export`,
    `export_status`, `naming`, `notify` and `backup`.
    """
    home = Workspace.open(workspace)
    sources = check_sources(paths, home)
    archive = Archive(check_name("saved archive", name), [], [], {}, now())
    with home.create().lock("archives"):
        if name in (other.name for other in list_archives(home.root)):
            raise UsageError(f"The archive {name} exists. Change it with `cutline archive set`.")
        return _save(home, archive, sources, choices)


def set_archive(
    name: str, paths: Paths = (), *, workspace: str | Path | None = None, **choices: Any
) -> Archive:
    """Change an archive's settings, or give it other `paths`. What is not named stays."""
    home = Workspace.open(workspace)
    find_archive(home, name)
    with home.lock("archives"):
        sources = check_sources(paths, home) if paths else []
        return _save(home, find_archive(home, name), sources, choices)


def move_archive(
    name: str, old: str | Path, new: str | Path, *, workspace: str | Path | None = None
) -> Moved:
    """Record that an archive's folder, or one above or within it, has moved. No file is touched."""
    home = Workspace.open(workspace)
    find_archive(home, name)
    source, target = under_label(old), under_label(new)
    if source == target:
        raise UsageError(f"{old} and {new} are one place. Name where the photos were, then are.")
    with home.lock("archives"):
        archive = find_archive(home, name)
        check_sources([new], home)
        paths = [moved_path(path, source, target) for path in archive.paths]
        roots = [moved_path(root, source, target) for root in archive.roots]
        archive = replace(archive, paths=sorted(paths), roots=roots)
        _check_apart(home, archive, [Source("folder", path) for path in paths])
        if (moved := _moved(home, source, target)) is None:
            raise UsageError(
                f"No photo that was in {old} is in {new}, under the same name. Check both paths."
            )
        archive.save(home)
    return moved


def _moved(home: Workspace, old: str, new: str, if_alike: bool = False) -> Moved | None:
    if moved := move_items(home, old, new, if_alike):
        move_catalogues(home, old, new)
        move_replacements(home, old, new)
        read_sidecars(home, new)
    return moved


def _follow(home: Workspace, before: Archive, after: Archive) -> None:
    """A folder that takes another's place, and holds its photos, is that folder moved."""
    for old in set(before.roots) - set(after.roots):
        for new in sorted(set(after.roots) - set(before.roots)):
            is_nested = Source("folder", old).covers(new) or Source("folder", new).covers(old)
            if not is_nested and (moved := _moved(home, old, new, if_alike=True)):
                notice(f"{old} has moved to {new}. {moved}")
                break


def _check_apart(home: Workspace, archive: Archive, sources: Sequence[Source]) -> None:
    for other in (other for other in list_archives(home.root) if other.name != archive.name):
        theirs = [Source("folder", path) for path in other.paths]
        if shared := [*filter(other.holds, sources), *filter(archive.holds, theirs)]:
            raise UsageError(
                f"{shared[0]} would lie in both {other.name} and {archive.name}. "
                "A photo has one archive: name other paths, or remove one of the two."
            )


def _save(
    home: Workspace, archive: Archive, sources: Sequence[Source], choices: dict[str, Any]
) -> Archive:
    before, is_new = archive, not archive.paths
    routine = archive.routine.changed(**{k: choices.pop(k) for k in OPTIONS if k in choices})
    if routine.backup:
        backup_place(routine.backup, home)
    if sources:
        whole = [s.root.rstrip("/") for s in sources if s.kind != "list" and not s.pattern]
        archive = replace(archive, paths=sorted(map(str, sources)), roots=whole)
    _check_apart(home, archive, sources)
    earlier = archive.settings
    if is_new:  # It goes on as its folders were captioned.
        earlier = Folders(home).groups(sources)[0][0]
    resolved = resolve(Choices(**choices), earlier)
    stages = archive_stages(resolved.settings, home)
    archive.choose(home, {stage.name: stage.recipe for stage in stages})
    _follow(home, before, archive)
    return replace(archive, settings=resolved.chosen, routine=routine).save(home)
