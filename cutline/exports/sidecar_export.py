"""Sidecar export: find the sidecars -> skip the unchanged -> plan -> take notes -> write."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice

from duckdb import DuckDBPyConnection as Connection

from cutline.formats.locations import unlabel
from cutline.hashing import digest
from cutline.storage.schema.people import SIDECAR_STATES

from .outputs import Refused
from .per_photo import BATCH, ExportItem, PerPhotoJob, PhotoOutcome, carry_out
from .sidecar_plans import SidecarTarget, planned
from .sidecars import SidecarNames

_THREADS = 16  # The time goes on waiting for the drive.
_VERSION = 4
"""Raised whenever a change to the code alters what is written, so that nothing is skipped."""
_STATES = """SELECT arg_max(state, entry), arg_max_null(kept, entry) FROM raw.sidecar_states
WHERE target = ? GROUP BY path"""


@dataclass
class _State:
    """All that a photo's plan depends on. It is taken before any of the files is read."""

    place: SidecarTarget
    photo: str
    sidecars: dict[str, tuple[bool, str]] = field(default_factory=dict)
    """By name, whether each is shared, and its stamp."""

    @classmethod
    def of(cls, place: SidecarTarget) -> "_State":
        state = cls(place, _stamp(unlabel(place.item.path)))
        for name, is_shared in place.names.existing(place.name).items():
            state.look_at(name, is_shared)
        return state

    def look_at(self, name: str, is_shared: bool) -> None:
        self.sidecars[name] = is_shared, _stamp(f"{self.place.folder}{os.sep}{name}")

    def __str__(self) -> str:
        # What earlier exports wrote is left out, since writing adds to it.
        said = vars(self.place.item) | {"ours": None, "overwritten": None}
        text = repr((said, self.photo, sorted(self.sidecars.items())))
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def write_sidecars(
    job: PerPhotoJob, connection: Connection, items: Iterator[ExportItem]
) -> Iterator[PhotoOutcome]:
    where = job.output and [str(job.output.resolve()), job.root]
    target = digest([_VERSION, job.kind, job.naming, job.takes_rejected, where])
    settled = {} if job.overwrite else dict(connection.execute(_STATES, [target]).fetchall())
    places = _placed(job, items)
    with ThreadPoolExecutor(_THREADS) as pool:
        while batch := list(islice(places, BATCH)):
            yield from (one for one in batch if isinstance(one, PhotoOutcome))
            changed = []
            for state in _states(pool, [one for one in batch if isinstance(one, SidecarTarget)]):
                if (key := str(state)) in settled:
                    path, kept = state.place.item.path, settled[key] or ""
                    yield PhotoOutcome(path, "kept" if kept else "unchanged", kept, is_skipped=True)
                else:
                    changed.append(state)
            yield from _updated(job, pool, changed, target)


def _placed(
    job: PerPhotoJob, photos: Iterable[ExportItem]
) -> Iterator[SidecarTarget | PhotoOutcome]:
    """One listing of a folder serves all of its photos."""
    for _, group in groupby(photos, lambda photo: photo.path.rpartition("/")[0]):
        members = {unlabel(photo.path.rpartition("/")[2]): photo for photo in group}
        try:
            folder = job.folder(next(iter(members.values())).path)
            present = job.listing(folder)
        except (Refused, OSError) as error:
            yield from (PhotoOutcome.of_error(photo.path, error) for photo in members.values())
            continue
        disowned = [name for name, photo in members.items() if photo.is_disowned]
        names = SidecarNames(f".{job.kind}", job.naming, members, present, disowned)
        for name, photo in members.items():
            if job.output is None and name not in present:
                gone = "It is no longer there. Mount its drive, or run `cutline caption`."
                yield PhotoOutcome(photo.path, "refused", gone)
            else:
                yield SidecarTarget(photo, name, folder, names)


def _states(pool: ThreadPoolExecutor, places: Sequence[SidecarTarget]) -> list[_State]:
    """Each thread takes a share, since handing one photo over costs more than looking at it."""
    size = BATCH // _THREADS
    shares = (places[at : at + size] for at in range(0, len(places), size))
    return [one for own in pool.map(lambda s: list(map(_State.of, s)), shares) for one in own]


def _stamp(file: str) -> str:
    try:
        status = os.stat(file)  # noqa: PTH116  Half of pathlib's time.
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}/{status.st_ctime_ns}"


def _updated(
    job: PerPhotoJob, pool: ThreadPoolExecutor, states: Sequence[_State], target: str
) -> list[PhotoOutcome]:
    plans = list(pool.map(partial(planned, job), (state.place for state in states)))
    outcomes, rows = carry_out(job, plans, pool), []
    for plan, outcome, state in zip(plans, outcomes, states, strict=True):
        if outcome.verdict == "kept" or (state.place.item.caption and outcome.verdict != "refused"):
            for path, _ in plan.writes:
                state.look_at(path.name, is_shared=False)
            kept = outcome.detail or None
            rows.append({"path": outcome.path, "target": target, "state": str(state), "kept": kept})
    if not (job.dry_run or job.overwrite):
        SIDECAR_STATES.append(job.workspace, rows)
    return outcomes
