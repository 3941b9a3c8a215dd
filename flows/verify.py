"""Verifies a lock file: its inputs -> the whole benchmark, in an empty workspace -> its scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cutline.configs.load import read_config
from cutline.errors import UsageError
from cutline.evaluation.benchmarks.inputs import Inputs
from cutline.evaluation.benchmarks.plan import plan_benchmark
from cutline.evaluation.locks.hashes import find_used, software
from cutline.evaluation.locks.lock import LOCK, OpenedLock, check_tolerance, is_lock, open_lock
from cutline.evaluation.locks.portable import data_folder
from cutline.evaluation.locks.verification import (
    Verification,
    changed_inputs,
    changed_software,
    check_overrides,
    compare_results,
    unbuildable,
)
from cutline.formats.remote import local_copy
from cutline.language.blocking import SHIPPED
from cutline.models.hub import pinned
from cutline.progress import notice
from cutline.storage.atomic import write_text
from cutline.storage.workspace import Workspace

from .benchmark import output_folder, run_benchmark, save_lock


def verify_benchmark(
    lock: str | Path,
    data: str | Path | None = None,
    only: Sequence[str] = (),
    output: str | Path | None = None,
    tolerance: float | None = None,
    overrides: Sequence[str] = (),
    workspace: str | Path | None = None,
) -> Verification:
    """Compute a `benchmark.lock.yaml` again, and compare. The result's `passed` is the verdict.

    The work is done in a temporary workspace, or in `workspace`, which must be empty and is kept.
    `overrides` can give only what no lock holds, such as `run.device` or `api.url`.
    """
    check_tolerance(tolerance)
    folder, path = output_folder(output, lock), local_copy(lock)
    if not (path.is_file() and is_lock(values := read_config(path))):
        raise UsageError(f"{path} is no lock file. Name the {LOCK} that --output wrote.")
    opened = open_lock(values, path, data_folder(data), only)
    check_overrides(opened.lock, overrides)
    tolerance = opened.lock.tolerance if tolerance is None else tolerance
    if lacking := unbuildable(opened):
        return Verification(tolerance, lacking)
    if opened.missing and not only:  # Else some may belong to other rows.
        return Verification(tolerance, [opened.why_missing])
    with _empty_workspace(workspace) as home, pinned(opened.config.revisions):
        return _verify(opened, tolerance, overrides, folder, home)


def _verify(
    opened: OpenedLock,
    tolerance: float,
    overrides: Sequence[str],
    output: Path | None,
    home: Workspace,
) -> Verification:
    plan = plan_benchmark(opened.config, (), False, overrides, home)
    inputs = Inputs(plan, home)
    versions = changed_software(opened.lock, software(plan))
    if changed := changed_inputs(opened, find_used(plan, inputs)):
        return Verification(tolerance, changed, causes=versions)
    notice("The inputs are the lock's. Computing it all again.")
    if opened.lock.blocked:
        write_text(home.create().root / SHIPPED.name, opened.lock.blocked)
    result = run_benchmark(plan, inputs, False, (), output, home)
    if output:
        save_lock(output, plan, result, opened.names, tolerance, home)
    found = compare_results(opened, plan, inputs, result, tolerance, home)
    return replace(found, causes=[*versions, *found.causes])


@contextmanager
def _empty_workspace(given: str | Path | None) -> Iterator[Workspace]:
    if given is None:
        with TemporaryDirectory(prefix="cutline-verify-") as folder:
            yield Workspace.open(folder)
    elif (root := Path(given).expanduser()).is_dir() and any(root.iterdir()):
        raise UsageError(
            f"{root} is not empty, and a verification reuses nothing. Name a new folder, or leave "
            "out --workspace."
        )
    else:
        yield Workspace.open(given)
