"""The flows as Prefect deploys them, with parameters that are plain JSON."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any
from unittest import mock

from cutline.configs.choices import Choices, Overrides
from cutline.credentials import without_credentials
from cutline.errors import CutlineError, UsageError
from cutline.formats.text import text_encoding
from cutline.hashing import digest
from cutline.progress import notice
from cutline.storage.runs import Run
from cutline.storage.workspace import Workspace

from . import archive as archives
from . import benchmark as benchmarks
from . import memory as memories
from .engine.display import name_run, showing_progress
from .engine.runtime import returning_errors, turn
from .engine.server import NO_ANALYTICS
from .verify import verify_benchmark

with mock.patch.dict(os.environ, NO_ANALYTICS):
    import prefect
    import prefect.states
    from prefect.runtime import deployment, flow_run


def require_archive() -> None:
    """A step of `prefect deploy`, which would otherwise deploy an empty path without a word."""
    if not os.environ.get("CUTLINE_ARCHIVE", "").strip():
        raise UsageError(
            "$CUTLINE_ARCHIVE is not set. Name the photos as the workers see them: "
            "CUTLINE_ARCHIVE=/mnt/archive prefect deploy --all"
        )


def _with_choices(flow: Callable[..., Any]) -> Callable[..., Any]:
    """Prefect reads a flow's parameters from its signature, so `**choices` is spelled out there."""
    *own, _ = signature(flow).parameters.values()
    shared = signature(Choices).parameters.values()
    parameters = [*own, *(one.replace(kind=Parameter.KEYWORD_ONLY) for one in shared)]
    flow.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    flow.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flow


@prefect.flow(name="caption", persist_result=False)
@returning_errors
@_with_choices
def caption(
    paths: list[str],
    *,
    workspace: str | None = None,
    retry_failed: bool = False,
    confirm_removals: bool = False,
    refresh: bool = False,
    dry_run: bool = False,
    limit: int | None = None,
    encoding: str | None = None,
    **choices: Any,
) -> Any:
    """Caption the photos that have no caption yet, and return the run's id.

    The paths of a saved archive also get its exports and notifications.
    """
    name_run(", ".join(Path(without_credentials(path)).name for path in paths[:3]))
    options: dict[str, Any] = {"retry_failed": retry_failed, "confirm_removals": confirm_removals}
    home, given = Workspace.open(workspace), Choices(**choices)
    runs = archives.run_paths(
        paths, given, home, refresh=refresh, dry_run=dry_run, limit=limit, **options
    )
    with text_encoding(encoding):
        return _in_turn(workspace, runs)


@prefect.flow(name="run-archive", persist_result=False)
@returning_errors
def run_archive(
    name: str | None = None,
    workspace: str | None = None,
    retry_failed: bool = False,
    confirm_removals: bool = False,
    refresh: bool = False,
    dry_run: bool = False,
    encoding: str | None = None,
) -> Any:
    """Caption a saved archive its own way, make its exports, and tell of any failure.

    Without a `name`, every saved archive runs in turn.
    """
    name_run(name or "all", *([f"archive:{name}"] if name else []))
    options = {"retry_failed": retry_failed, "confirm_removals": confirm_removals}
    runs = archives.run_archives(
        [name] if name else [], workspace, refresh=refresh, dry_run=dry_run, **options
    )
    with text_encoding(encoding):
        return _in_turn(workspace, runs, name or "")


@prefect.flow(name="build-memory", persist_result=False)
@returning_errors
def build_memory(
    name: str,
    sources: list[str],
    column: str | None = None,
    config: str | None = None,
    overrides: Overrides | None = None,
    workspace: str | None = None,
    encoding: str | None = None,
) -> None:
    """Add the sentences in some corpora to a memory."""
    name_run(name)
    with _turn(workspace, wait=True), text_encoding(encoding):
        memories.build_memory(
            name,
            sources,
            column=column,
            config=config,
            overrides=overrides or {},
            workspace=workspace,
        )


@prefect.flow(name="benchmark", persist_result=False)
@returning_errors
def benchmark(
    config: str,
    data: str | None = None,
    only: list[str] | None = None,
    output: str | None = None,
    workspace: str | None = None,
    fresh: bool = False,
    rebuild: bool = False,
    overrides: list[str] | None = None,
    encoding: str | None = None,
    verify: bool = False,
    tolerance: float | None = None,
) -> None:
    """Build, caption and score whatever a benchmark's config still lacks, or verify a lock file."""
    name_run(Path(without_credentials(config)).stem)
    given, pairs = (config, data, only or (), output), overrides or ()
    # Verifying has an empty workspace to itself, and so waits for no other run.
    with text_encoding(encoding), showing_progress() if verify else _turn(workspace, wait=True):
        if not verify:
            benchmarks.benchmark(*given, fresh, rebuild, pairs, workspace, tolerance)
        elif not (found := verify_benchmark(*given, tolerance, pairs, workspace)).passed:
            raise CutlineError("\n".join(found.remarks))


def _in_turn(workspace: str | None, runs: Iterator[Run], archive: str = "") -> Any:
    try:
        with _turn(workspace, False, archive) as free:
            if not free:
                return prefect.states.Cancelled(message="The last run is still going.")
            for run in runs:
                notice(run.summary())
                prefect.get_run_logger().info(run.summary())
    except Exception as error:
        notice(f"Error: {error}")
        raise
    return run.run_id


@contextmanager
def _turn(workspace: str | None, wait: bool, archive: str = "") -> Iterator[bool]:
    """One deployment may run several archives, and none of them holds up another."""
    home, lock = Workspace.open(workspace), f"{deployment.id}{digest(archive)}"
    waited = turn(home, lock, flow_run.id, wait) if deployment.id else nullcontext(True)
    with waited as free, showing_progress():
        yield free
