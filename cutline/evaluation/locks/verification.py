"""Compares a lock with this machine's inputs and scores, and says what differs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cutline.configs.load import flatten
from cutline.errors import CutlineError, UsageError
from cutline.evaluation.benchmarks.inputs import Inputs
from cutline.evaluation.benchmarks.plan import BenchmarkPlan, line_names
from cutline.evaluation.benchmarks.results import Benchmark
from cutline.evaluation.leaks import leak_warnings
from cutline.evaluation.metrics.measurement import TITLES
from cutline.formats.remote import local_copy
from cutline.formats.text import read_lines
from cutline.formats.text_tables import TextTable, figure
from cutline.storage.runs import counted
from cutline.storage.workspace import Workspace

from .hashes import Hashes, Used, hub_hashes, photo_hashes, text_hashes
from .lock import PHOTO_LIST, Lock, LockedLine, OpenedLock, line_renames, with_rows
from .portable import plain_key
from .writing import locked_lines, made_hashes

_NAMED = 3


@dataclass(frozen=True)
class ScorePair:
    row: str
    dataset: str
    metric: str
    locked: float | None
    computed: float | None
    agrees: bool

    def cells(self) -> tuple[str, ...]:
        shown = (figure(value, spec=".2f") for value in (self.locked, self.computed))
        gap = "-" if None in (self.locked, self.computed) else f"{self.gap:+.2f}"
        title, verdict = TITLES.get(self.metric, self.metric), "yes" if self.agrees else "NO"
        return (self.row, self.dataset, title, *shown, gap, verdict)

    @property
    def gap(self) -> float:
        return (self.computed or 0) - (self.locked or 0)


@dataclass(frozen=True)
class Verification:
    tolerance: float
    differences: Sequence[str] = ()
    """Each input that is missing or not the same, and each line that has no like in the lock."""
    scores: Sequence[ScorePair] = ()
    """Empty if the inputs differ, since nothing is computed then."""
    causes: Sequence[str] = ()
    """What else is not as it was: versions, the machine, and how memories and models came out."""
    notes: Sequence[str] = ()
    """Leaks, and what the verification does not cover."""

    @property
    def passed(self) -> bool:
        return bool(self.scores) and not self.differences and all(s.agrees for s in self.scores)

    @property
    def summary(self) -> str:
        within = f"the tolerance of {self.tolerance:g}"
        if self.passed:
            largest = max(abs(pair.gap) for pair in self.scores)
            return (
                f"Verified: the inputs are the same, and all {len(self.scores):,} scores agree "
                f"within {within}. The largest difference is {largest:.2f}."
            )
        if not self.scores:
            return "Not verified: an input is missing or not the lock's, so nothing was computed."
        if not (apart := sum(not pair.agrees for pair in self.scores)):
            return "Not verified: what was scored is not what the lock lists."
        return (
            f"Not verified: the inputs are the same, and {apart:,} of {len(self.scores):,} scores "
            f"differ by more than {within}."
        )

    def tables(self) -> list[TextTable]:
        """The scores that differ, or all of them if none does."""
        header = ("Captioner", "Data set", "Metric", "Locked", "Computed", "Difference", "Agrees")
        shown = [one.cells() for one in self.scores if self.passed or not one.agrees]
        return [TextTable("Scores beside the lock's", header, shown, left=3)] if shown else []

    @property
    def remarks(self) -> list[str]:
        """What differs, and last the verdict."""
        cause = "Not as in the lock" if self.passed or not self.scores else "A likely cause"
        causes = (f"{cause}: {one}" for one in self.causes)
        return [*self.differences, *causes, *self.notes, self.summary]

    def as_json(self) -> dict[str, Any]:
        return {"passed": self.passed, "summary": self.summary} | asdict(self)


def check_overrides(lock: Lock, overrides: Sequence[str]) -> None:
    config = lock.benchmark
    held = [config.settings, {"scoring": config.scoring}, *(row.settings for row in config.rows)]
    keys = {plain_key(key) for settings in held for key in flatten(settings)}
    for pair in overrides:
        if plain_key(pair.partition("=")[0]) in keys:
            raise UsageError(
                f"--set {pair} would change what the lock states. Run it without --verify."
            )


def unbuildable(opened: OpenedLock) -> list[str]:
    """What the chosen rows need, and the lock cannot say how to make."""
    chosen = {row.label for row in opened.config.rows}
    found = [one for one in opened.lock.unrepeatable if chosen.intersection(one.rows)]
    causes = [f"{', '.join(one.rows)}: the lock cannot make {one.what}. {one.why}" for one in found]
    if found and (others := sorted(chosen - {row for one in found for row in one.rows})):
        causes.append(f"The other rows can be verified with --only: {', '.join(others)}.")
    return causes


def changed_inputs(opened: OpenedLock, used: Used) -> list[str]:
    """What is quick to hash comes first, so that a difference is found early."""
    locked, paths = opened.lock.inputs, {name: path for path, name in opened.names.names.items()}
    texts = text_hashes(used, opened.names.name)
    if found := [_told(name, paths.get(name), how) for name, how in _changed(locked, texts)]:
        return found
    photos, lines = photo_hashes(used)
    listed = opened.folder / PHOTO_LIST
    for name, how in _changed(locked, photos):
        found.append(_told(name, None, _changed_photos(listed, name, lines[name]) or how))
    try:
        return found or [_told(name, None, how) for name, how in _changed(locked, hub_hashes(used))]
    except CutlineError as error:
        return [str(error)]


def _told(name: str, path: str | None, how: str) -> str:
    return f"Not the same: {name}{f' ({path})' if path else ''}: {how}."


def _changed(locked: Mapping[str, Hashes], here: Mapping[str, Hashes]) -> Iterator[tuple[str, str]]:
    for name, now in here.items():
        if not now or (was := locked.get(name)) is None:
            yield name, "the lock has no hash of it" if now else "it is missing"
        elif was != now:
            parts = ((part, _short(now.get(part)), _short(was.get(part))) for part in was | now)
            told = (f"{part} is {a} here, and {b} in the lock" for part, a, b in parts if a != b)
            yield name, "; ".join(told) or "a hash differs in its later digits"


def _short(value: str | int | None) -> str:
    return "absent" if value is None else str(value)[:12]


def _changed_photos(listed: Path, name: str, lines: Sequence[str]) -> str:
    """Name the photos that differ, if the list of them came with the lock."""
    was, section = dict[str, str](), None
    with suppress(CutlineError):
        for line in read_lines(local_copy(listed)):
            if line.startswith("# "):
                section = line[2:].rstrip("\r\n")
            elif section == name:
                sha256, _, photo = line.rstrip("\r\n").partition("  ")
                was[photo] = sha256
    now = {photo: sha256 for sha256, _, photo in (line.partition("  ") for line in lines)}
    kinds = {
        "changed": [photo for photo in was if now.get(photo, was[photo]) != was[photo]],
        "missing": [photo for photo in was if photo not in now],
        "new": [photo for photo in now if was and photo not in was],
    }
    return "; ".join(
        f"{counted(len(photos), 'photo')} {kind} ({', '.join(photos[:_NAMED])}"
        f"{', ...' * (len(photos) > _NAMED)})"
        for kind, photos in kinds.items()
        if photos
    )


def changed_software(lock: Lock, here: Mapping[str, str]) -> list[str]:
    return [
        f"{name} is {here.get(name, 'absent')} here, and was {was}."
        for name, was in lock.software.items()
        if here.get(name) != was
    ]


def compare_results(
    opened: OpenedLock,
    plan: BenchmarkPlan,
    inputs: Inputs,
    result: Benchmark,
    tolerance: float,
    home: Workspace,
) -> Verification:
    lock, chosen = opened.lock, {row.label for row in plan.config.rows}
    renamed = line_renames(plan.config, with_rows(lock.benchmark, chosen))
    left_out = set(line_names(lock.benchmark.rows)) - set(renamed.values())
    locked = [line for line in lock.scores if line.row not in left_out]
    found = compare_lines(locked, [*locked_lines(result, plan, renamed, home)], tolerance)
    made = (name for name, now in made_hashes(inputs, home).items() if lock.made.get(name) != now)
    limits = {
        "Left out by --only": [row.label for row in lock.benchmark.rows if row.label not in chosen],
        "Scored again from their files, and not captioned again": [
            row.label for row in plan.config.rows if row.file
        ],
        "Captioned by a server, whose model cannot be hashed": [
            row.label for row in plan.config.rows if str(row.captioner).startswith("api:")
        ],
    }
    notes = (f"{what}: {', '.join(dict.fromkeys(rows))}." for what, rows in limits.items() if rows)
    return replace(
        found,
        causes=[*(f"the {name} came out differently." for name in made), *found.causes],
        notes=[*found.notes, *notes],
    )


def compare_lines(
    locked: Sequence[LockedLine], computed: Sequence[LockedLine], tolerance: float
) -> Verification:
    differences, pairs, causes = list[str](), list[ScorePair](), list[str]()
    was, now = ({(one.row, one.dataset): one for one in lines} for lines in (locked, computed))
    for row, dataset in was | now:
        old, new, line = was.get((row, dataset)), now.get((row, dataset)), f"{row} on {dataset}"
        if not (old and new):
            differences.append(f"{line} is {'only' if old else 'not'} among the lock's scores.")
            continue
        if old.photos != new.photos:
            differences.append(f"{line} has {new.photos:,} photos here, and had {old.photos:,}.")
        if old.captions != new.captions:
            causes.append(f"the captions of {line} came out differently.")
        for metric in old.scores | new.scores:
            first, second = old.scores.get(metric), new.scores.get(metric)
            if first is None and metric in old.scores:
                continue  # It could not be measured there, so the lock claims nothing.
            agrees = first is not None and second is not None and _agree(first, second, tolerance)
            pairs.append(ScorePair(row, dataset, metric, first, second, agrees))
            if second is None:
                causes += (note for note in new.notes if note not in old.notes)
    leaks = (
        f"{one.row}: {note}" for one in (*locked, *computed) for note in leak_warnings(one.notes)
    )
    return Verification(
        tolerance, differences, pairs, [*dict.fromkeys(causes)], [*dict.fromkeys(leaks)]
    )


def _agree(locked: float, computed: float, tolerance: float) -> bool:
    return round(abs(computed - locked), 4) <= tolerance * max(1, abs(locked) / 100)
