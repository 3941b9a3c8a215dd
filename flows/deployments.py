"""The flows as Prefect deploys them, with parameters that are plain JSON."""

import os
from typing import Any
from unittest import mock

from ..formats.locations import unlabel
from ..progress import notice
from . import benchmark as benchmarks
from . import caption as captioning
from . import memory as memories
from .engine.server import NO_ANALYTICS

with mock.patch.dict(os.environ, NO_ANALYTICS):
    import prefect


@prefect.flow(name="caption", persist_result=False)
def caption(
    paths: list[str],
    captioner: str | None = None,
    memory: list[str] | None = None,
    model: list[str] | None = None,
    config: str | None = None,
    overrides: dict[str, Any] | None = None,
    workspace: str | None = None,
    retry_failed: bool = False,
    confirm_removals: bool = False,
) -> str:
    """Caption the photos that have no caption yet."""
    try:
        run = captioning.caption(
            [unlabel(path) for path in paths],
            captioner,
            memory,
            model,
            config,
            overrides or {},
            workspace,
            retry_failed=retry_failed,
            confirm_removals=confirm_removals,
        )
    except Exception as error:
        notice(f"Error: {error}")
        raise
    notice(run.summary())
    return run.run_id


@prefect.flow(name="build-memory", persist_result=False)
def build_memory(
    name: str,
    sources: list[str],
    column: str | None = None,
    config: str | None = None,
    overrides: dict[str, Any] | None = None,
    workspace: str | None = None,
) -> None:
    """Add the sentences in some corpora to a memory."""
    memories.build_memory(
        name, sources, column=column, config=config, overrides=overrides or {}, workspace=workspace
    )


@prefect.flow(name="benchmark", persist_result=False)
def benchmark(
    config: str,
    data: str | None = None,
    only: list[str] | None = None,
    output: str | None = None,
    workspace: str | None = None,
) -> None:
    """Build, caption and score whatever a benchmark's config still lacks."""
    benchmarks.benchmark(config, data=data, only=only or (), output=output, workspace=workspace)
