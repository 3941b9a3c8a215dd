"""The file `benchmark.lock.yaml`: what it holds, and how it is safely read."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import Field

from cutline.configs.benchmark import BenchmarkConfig, parse_config, with_texts
from cutline.configs.section import Section
from cutline.errors import UsageError, for_the_user, unknown_name
from cutline.evaluation.benchmarks.plan import line_names
from cutline.formats.locations import unfolded

from .portable import DATA, FileNames, as_folder, is_of_a_machine

LOCK = "benchmark.lock.yaml"
PHOTO_LIST = "benchmark.photos.txt"
"""Beside the lock, each photo's hash. It serves only to name one that differs."""
FORMAT: Final = 1
TOLERANCE = 0.5
_NAME = re.compile(rf"{re.escape(DATA)}(/(?!\.\.(/|\Z))[^/\\\0]+)*")


@dataclass(frozen=True)
class LockedLine(Section):
    row: str
    dataset: str
    photos: int
    scores: dict[str, float | None]
    captions: str
    """A hash of what was scored."""
    notes: tuple[str, ...] = ()
    """What the leak check found, what was not scored, and why a metric is missing."""


@dataclass(frozen=True)
class Unrepeatable(Section):
    what: str
    why: str
    rows: tuple[str, ...]
    """Those that need it."""


@dataclass(frozen=True)
class Lock(Section):
    lock: Literal[1]
    scores: Annotated[tuple[LockedLine, ...], Field(min_length=1)]
    tolerance: Annotated[float, Field(ge=0)]
    benchmark: BenchmarkConfig
    inputs: dict[str, dict[str, str | int]]
    unrepeatable: tuple[Unrepeatable, ...] = ()
    folders: tuple[Annotated[str, Field(pattern=r"^[^/\\]")], ...] = ()
    """Where else files lay, seen from the lock's folder."""
    blocked: str = ""
    """The workspace's own block list."""
    made: dict[str, str] = field(default_factory=dict)
    """The hash of each memory and model as it came out. It may differ between machines."""
    seeds: dict[str, int] = field(default_factory=dict)
    """For the reader. Those in `benchmark` count."""
    software: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OpenedLock:
    lock: Lock
    config: BenchmarkConfig
    """With this machine's paths."""
    folder: Path
    """The one that holds the lock."""
    names: FileNames
    missing: list[str]
    """The files that were not found."""

    @property
    def why_missing(self) -> str:
        searched = " or ".join(map(unfolded, self.names.searched))
        cure = f"Name the folder that holds it with --data, which stands for {DATA}."
        return f"Missing: {', '.join(self.missing)}. Not found in {searched}. {cure}"


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UsageError(
            f"--tolerance cannot be {tolerance}. Give a number of points, such as 0.5."
        )


def is_lock(values: Mapping[str, Any]) -> bool:
    return "lock" in values


def open_lock(
    values: Mapping[str, Any], path: Path, data: Path | None, only: Sequence[str] = ()
) -> OpenedLock:
    """Check a lock, which may be anyone's, and find its files."""
    if isinstance(written := values["lock"], int) and written > FORMAT:
        raise UsageError(f"{path} is a lock of format {written}. Upgrade Cutline to read it.")
    lock = parse_config(Lock, values, path, "Copy the lock again, or write it anew.")
    config, folder = lock.benchmark, as_folder(for_the_user(str(path.absolute()))).parent
    trainings = (spec for own in config.trainings.values() for spec in own.values())
    if config.config or any(row.config for row in config.rows) or any(s.config for s in trainings):
        raise UsageError(f"{path} names a `config`, which no lock may. Write out its settings.")
    for name in set(only) - (labels := {row.label for row in config.rows}):
        raise unknown_name("row", name, labels)
    beside = [Path(os.path.normpath(folder / one)) for one in lock.folders]
    if not folder.is_absolute():  # A lock at a URL may look no further than its own bucket.
        beside = [one for one in beside if one.parts[:2] == folder.parts[:2]]
    names, missing = FileNames(data, [folder, *beside]), dict[str, None]()

    def located(key: str, text: str) -> str:
        if _NAME.fullmatch(text) and not is_of_a_machine(key, ""):
            try:
                return names.find(text)
            except FileNotFoundError:
                missing[text] = None
                return str((data or folder) / Path(text).relative_to(DATA))
        if is_of_a_machine(key, text):
            what = f"name {text!r}" if key.startswith(".") else f"set {key} to {text!r}"
            raise UsageError(
                f"{path} may not {what}: a lock holds no path but {DATA}/NAME, and no address, "
                "program or variable.\nRemove that, and give any such setting with --set."
            )
        return text

    chosen = with_rows(config, only or labels)
    config = with_new_names(chosen, with_texts(chosen, located))
    return OpenedLock(lock, config, folder, names, list(missing))


def line_renames(old: BenchmarkConfig, new: BenchmarkConfig) -> dict[str, str]:
    """A line's name may hold a path, from its captioner or its grid."""
    return dict(zip(line_names(old.rows), line_names(new.rows), strict=True))


def with_new_names(old: BenchmarkConfig, new: BenchmarkConfig) -> BenchmarkConfig:
    """Let `against` follow the lines that have been renamed."""
    renames = line_renames(old, new)
    rows = (replace(row, against=tuple(renames[name] for name in row.against)) for row in new.rows)
    return replace(new, rows=tuple(rows))


def with_rows(config: BenchmarkConfig, labels: Sequence[str] | set[str]) -> BenchmarkConfig:
    """Leave out the other rows, and the paired differences from them."""
    lines = line_names(rows := [row for row in config.rows if row.label in labels])
    rows = [replace(row, against=tuple(n for n in row.against if n in lines)) for row in rows]
    return replace(config, rows=tuple(rows), only=())
