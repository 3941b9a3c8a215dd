"""A takedown: find the photos -> show -> ask -> keep them out -> erase -> clean the sidecars."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from cutline.archive.items import people_lock
from cutline.archive.sources import Paths
from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import label, local_path
from cutline.formats.signatures import is_named_as_photo
from cutline.pipeline.keeping_out import path_keys
from cutline.progress import notice
from cutline.review.app.drafts import discard_drafts
from cutline.review.decisions.log import author_or_user
from cutline.storage.backups import backup_lock, record_erasure
from cutline.storage.database import empty_copy, refresh, restore_shards
from cutline.storage.kept_out import KeptOut, Key, beside, unfinished
from cutline.storage.migration import migrate
from cutline.storage.runs import counted, now, without_runs
from cutline.storage.workspace import Workspace

from .erasure import Eraser, damaged, delete, half_written
from .photos import find_photos, named_files, names_of
from .preview import Takedown, preview, unreached
from .sidecars import plan_sidecars
from .traces import Traces, find_traces

_TRIES, _PAUSE_SECONDS = 20, 0.25


def forget(
    paths: Paths = (),
    *,
    confirm: Callable[[Takedown], bool] | None = None,
    near_duplicates: bool = False,
    dry_run: bool = False,
    author: str | None = None,
    workspace: str | Path | None = None,
) -> Takedown:
    """Remove all that was made of some photos or said of them, and keep them out of later runs.

    Their copies go too, and if asked their `near_duplicates`. `confirm` is shown what will go, and
    says whether to go on. An interrupted takedown is finished first, even without `paths`.
    """
    home, named = _open(workspace), _listed(paths)
    if not dry_run and (finished := _finish(home, named)):
        return finished

    def plan() -> tuple[Traces, Takedown]:
        photos = find_photos(home, named, near_duplicates)
        traces, beyond = find_traces(home, photos, author_or_user(author))
        return traces, preview(home, photos, traces, beyond)

    state, (traces, shown) = _state(home), plan()
    if dry_run or (confirm and not confirm(shown)):
        return shown
    with _alone(home):
        traces, latest = (traces, shown) if _state(home) == state else plan()
        if latest.photos != shown.photos and confirm and not confirm(latest):
            return latest
        return replace(latest, faults=_carry_out(home, traces), is_done=True)


def unforget(
    paths: Paths, *, author: str | None = None, workspace: str | Path | None = None
) -> int:
    """Let forgotten photos in again, as new ones, and count them. Nothing erased comes back."""
    home = _open(workspace)
    _finish(home)
    with home.lock("forget"):
        kept_out, files = KeptOut.of(home), named_files(home, _listed(paths))
        removed: list[Key] = []
        allowed: list[Key] = []
        stems = set()
        for path, file in files.items():
            keys = [("image", file.sha256 or ""), ("picture", file.picture or ""), ("place", path)]
            if any(key in kept_out for key in keys):
                removed += [*keys, *path_keys(path)]
                allowed.append(("allowed", file.sha256 or ""))
                stems.add(_stem(path))
        if not allowed:
            raise UsageError("No forgotten photo is there. Name its file, or a folder that has it.")
        for folder in filter(None, {local_path(f"{folder}/") for folder, _ in stems}):
            sidecars = (label(p) for p in folder.iterdir() if not is_named_as_photo(p.name))
            removed += [beside(path)[0] for path in sidecars if _stem(path) in stems]
        kept_out.record(home, allowed, removed, **_asked("undo", len(allowed), author))
    return len(allowed)


def _stem(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, name.partition(".")[0].lower()


def _open(workspace: str | Path | None) -> Workspace:
    if not (home := Workspace.open(workspace)).marker.exists():
        raise UsageError(f"There is no workspace at {home.root}. Name yours with --workspace.")
    if home.is_outdated:  # This time, say what is in the way.
        migrate(home)
    return home


def _state(home: Workspace) -> list[Path]:
    """It changes if others have been at work."""
    return sorted([*home.tables.rglob("*.parquet"), *home.memories.glob("*/*.parquet")])


def _listed(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _asked(action: str, photos: int, author: str | None) -> dict[str, object]:
    return {
        "action": action,
        "photos": photos,
        "author": author_or_user(author),
        "decided_at": now(),
    }


def _finish(home: Workspace, named: Sequence[str | Path] = ()) -> Takedown | None:
    """Return the takedown that was unfinished, unless other photos are `named`."""
    if not unfinished(home).exists():
        return None
    with _alone(home):
        if (traces := Traces.load(home)) is None:
            return None
        notice(f"Finishing an interrupted takedown of {counted(len(traces.photos), 'photo')}.")
        faults = _carry_out(home, traces)
    if named and names_of(named) != traces.named:
        return None
    shown = dict.fromkeys(traces.photos, "")
    return Takedown(shown, {}, unreached=[*unreached(home, traces)], faults=faults, is_done=True)


@contextmanager
def _alone(home: Workspace) -> Iterator[None]:
    """Wait for whatever else writes, and hold it off."""
    with ExitStack() as held:
        for lock in (without_runs(home), backup_lock(home)):
            held.enter_context(lock)
        for name in ("export", "duplicates", "upkeep"):
            held.enter_context(home.lock(name))
        held.enter_context(people_lock(home))
        yield


def _carry_out(home: Workspace, traces: Traces) -> list[str]:
    """Return why some sidecars could not be cleaned."""
    with home.lock("database"):
        # The database would bring back the rows of any shard that goes while it still has them.
        _empty_database(home)
        traces.save(home)
        kept_out, keys = KeptOut.of(home), [tuple(key) for key in traces.keys]
        if not all(key in kept_out for key in keys):
            let_in = [("allowed", one) for one in traces.ids]
            kept_out.record(
                home, keys, let_in, **_asked("forget", len(traces.photos), traces.author)
            )
        eraser, leftovers = Eraser(home, traces), half_written(home)
        record_erasure(home, max(1, eraser.count().total()))
        eraser.erase_rows()
        eraser.erase_sentences()
        discard_drafts(home, set(traces.ids))
        # What another command began to write just now is not left over.
        for path in (*eraser.caches(), *leftovers, *damaged(home)):
            delete(path)
        sidecars = plan_sidecars(traces.places, traces.shared, KeptOut.of(home))
        faults = [*sidecars.faults, *sidecars.write()]
        KeptOut.of(home).record(home)  # The review app loads afresh when it sees a new entry.
        unfinished(home).unlink()
    refresh(home)
    return faults


def _empty_database(home: Workspace) -> None:
    for _ in range(_TRIES):  # Another command holds it for a moment as it reads.
        if restore_shards(home) and empty_copy(home):
            return
        time.sleep(_PAUSE_SECONDS)
    raise CutlineError(
        f"{home.database} is open in another program, so nothing could be removed from it.\n"
        "Close that program, and run this again."
    )
