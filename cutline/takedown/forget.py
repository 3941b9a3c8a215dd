"""A takedown: find the photos -> show -> ask -> keep them out -> erase -> clean the sidecars."""

import time
from collections.abc import Callable, Iterator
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
from cutline.storage.kept_out import KeptOut, Key, sidecar_keys, unfinished
from cutline.storage.migration import migrate
from cutline.storage.runs import counted, without_runs
from cutline.storage.workspace import Workspace

from .erasure import Eraser, damaged, delete, half_written
from .named import named_sources, read_files
from .photos import find_photos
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
    home = _open(workspace)
    finished = None if dry_run else _finish(home)
    if finished and not paths:
        return finished[1]
    sources = named_sources(paths)
    named = set(map(str, sources))
    if finished and finished[0] == named:
        return finished[1]

    def plan() -> tuple[Traces, Takedown]:
        photos = find_photos(home, sources, near_duplicates)
        traces, related = find_traces(home, photos, named, author_or_user(author))
        return traces, preview(home, photos, traces, related)

    shards = _shards(home)
    traces, shown = plan()
    if dry_run or (confirm and not confirm(shown)):
        return shown
    with _alone(home):
        if _shards(home) != shards:  # Others have been at work meanwhile.
            confirmed = shown.photos
            traces, shown = plan()
            if shown.photos != confirmed and confirm and not confirm(shown):
                return shown
        return replace(shown, faults=_carry_out(home, traces), is_done=True)


def unforget(
    paths: Paths, *, author: str | None = None, workspace: str | Path | None = None
) -> int:
    """Let forgotten photos in again, as new ones, and count them. Nothing erased comes back."""
    home = _open(workspace)
    _finish(home)
    with home.lock("forget"):
        kept_out, files = KeptOut.of(home), read_files(home, named_sources(paths), {})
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
            removed += [sidecar_keys(path)[0] for path in sidecars if _stem(path) in stems]
        who = author_or_user(author)
        kept_out.record(home, allowed, removed, action="undo", photos=len(allowed), author=who)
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


def _shards(home: Workspace) -> set[Path]:
    return {*home.tables.rglob("*.parquet"), *home.memories.glob("*/*.parquet")}


def _finish(home: Workspace) -> tuple[set[str], Takedown] | None:
    """Finish an interrupted takedown, if there is one. Also return the PATHs that it was given."""
    if not unfinished(home).exists():
        return None
    with _alone(home):
        if (traces := Traces.load(home)) is None:
            return None
        notice(f"Finishing an interrupted takedown of {counted(len(traces.photos), 'photo')}.")
        faults = _carry_out(home, traces)
    shown, left = dict.fromkeys(traces.photos, ""), [*unreached(home, traces)]
    return traces.named, Takedown(shown, {}, unreached=left, faults=faults, is_done=True)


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
        kept_out = KeptOut.of(home)
        if not all(key in kept_out for key in traces.keys):
            let_in = [("allowed", one) for one in traces.ids]
            asked = {"action": "forget", "photos": len(traces.photos), "author": traces.author}
            kept_out.record(home, traces.keys, let_in, **asked)
        # Listed first: what another command begins to write from now on is not left over.
        eraser, leftovers = Eraser(home, traces), half_written(home)
        record_erasure(home, max(1, eraser.count().total()))
        eraser.erase_rows()
        eraser.erase_sentences()
        discard_drafts(home, traces.ids)
        for path in (*eraser.caches(), *leftovers, *damaged(home)):
            delete(path)
        sidecars = plan_sidecars(traces.places, traces.reused, KeptOut.of(home))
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
