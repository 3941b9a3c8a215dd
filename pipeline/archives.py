"""Saves an archive, or changes one, once its paths and settings have been checked."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..archive.presence import Paths, check_sources
from ..archive.saved import Archive, find_archive, list_archives
from ..archive.sources import Source
from ..configs.load import as_json
from ..errors import UsageError
from ..storage.runs import now
from ..storage.workspace import Workspace, check_name
from .choices import Choices
from .defaults import settle
from .planning import archive_stages

_ROUTINE = ("cron", "timezone", "export", "naming", "notify")


def add_archive(
    name: str, paths: Paths, *, workspace: str | Path | None = None, **choices: Any
) -> Archive:
    """Save `paths` under a name.

    `choices` are those of `caption`, from `captioner` on, and `cron`, `timezone`, `export`,
    `naming` and `notify`.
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


def _save(
    home: Workspace, archive: Archive, sources: Sequence[Source], choices: dict[str, Any]
) -> Archive:
    routine = archive.routine.changed(**{k: choices.pop(k) for k in _ROUTINE if k in choices})
    if sources:
        whole = [s.root.rstrip("/") for s in sources if s.kind != "list" and not s.pattern]
        archive = replace(archive, paths=sorted(map(str, sources)), roots=whole)
    for other in (other for other in list_archives(home.root) if other.name != archive.name):
        theirs = [Source("folder", path) for path in other.paths]
        if shared := [*filter(other.holds, sources), *filter(archive.holds, theirs)]:
            raise UsageError(
                f"{shared[0]} would lie in both {other.name} and {archive.name}. "
                "A photo has one archive: name other paths, or remove one of the two."
            )
    held = sources or [Source("folder", path) for path in archive.paths]
    settings = settle(Choices(**choices), home, archive, held)
    # A later run may start in another folder.
    models = (
        str(Path(m).resolve()) if "/" in m and Path(m).exists() else m for m in settings.model
    )
    settings = replace(settings, model=tuple(models))
    archive.choose(home, {stage.name: stage.recipe for stage in archive_stages(settings, home)})
    return replace(archive, settings=as_json(settings), routine=routine).save(home)
