"""What a flow run shows in Prefect's interface: its name, parameters, tags, results and progress.

None of it is done on the private server, which has no interface, and whose database must keep
nothing of a photo. None of it can fail a run.
"""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import wraps
from typing import Any, ParamSpec

from rich.progress import Task

from cutline.credentials import without_credentials
from cutline.formats.text_tables import TextTable, escape_markdown
from cutline.progress import notice, watching

from .server import is_private

P = ParamSpec("P")

_PROGRESS_SECONDS = 5.0


def _is_seen() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and context.FlowRunContext.get()) and not is_private()


def for_display(function: Callable[P, None]) -> Callable[P, None]:
    """Call `function` only in a flow run that somebody can see, and go on if it fails."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            if _is_seen():
                function(*args, **kwargs)
        except Exception as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            notice(f"Prefect's page for this run is incomplete ({cause}). The run goes on.")

    return call


@for_display
def name_run(subject: str, *tags: str, **parameters: object) -> None:
    """Name this flow run for its flow and `subject`. A deployment's keeps its own parameters."""
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    assert context and context.flow and context.flow_run
    run = context.flow_run
    run.tags = sorted({"cutline", *tags, *run.tags})
    if (archives := sum(tag.startswith("archive:") for tag in run.tags)) > 1:
        subject = f"{archives} archives"
    shown = {
        "name": f"{context.flow.name} {subject}",
        "tags": run.tags,
        "parameters": run.parameters or parameters,
    }
    context.client.update_flow_run(run.id, **_without_secrets(shown))


def _without_secrets(value: Any) -> Any:
    from prefect.utilities.collections import visit_collection

    def clean(item: Any) -> Any:
        return without_credentials(item) if isinstance(item, str) else item

    return visit_collection(json.loads(json.dumps(value, default=str)), clean, return_data=True)


@for_display
def publish(key: str, *results: str | TextTable) -> None:
    """Attach sentences or tables to this flow run. `key` is lower-case words and dashes."""
    from prefect.artifacts import create_markdown_artifact, create_table_artifact

    for result in results:
        if isinstance(result, str):
            text = escape_markdown(result)
            create_markdown_artifact(text, key, description=text)  # A run's page shows only that.
        else:
            rows = [dict(zip(result.header, row, strict=True)) for row in result.rows]
            about = "\n\n".join(map(escape_markdown, [result.title, *result.notes]))
            create_table_artifact(rows, key, about)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Copy this flow's progress bars to Prefect, from a thread, so that the work never waits."""
    if not _is_seen():
        yield
        return
    ended = threading.Event()
    with watching() as bars:
        thread = threading.Thread(target=copy_context().run, args=(_copy_bars, bars, ended))
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


@for_display
def _copy_bars(bars: Sequence[Task], ended: threading.Event) -> None:
    """A bar that begins and ends between two looks is short work, and gets no artifact."""
    from prefect.artifacts import create_progress_artifact, update_progress_artifact

    artifacts: dict[int, Any] = {}
    sent: dict[int, str] = {}
    is_last = False
    while not is_last:
        is_last = ended.wait(_PROGRESS_SECONDS)
        for at, bar in enumerate([*bars]):
            total = f" of {bar.total:,.0f}" if bar.total else ""
            text = escape_markdown(f"{bar.description}: {bar.completed:,.0f}{total}")
            if at not in artifacts and not (is_last or bar.finished):
                artifacts[at] = create_progress_artifact(bar.percentage, description=text)
            elif at in artifacts and text != sent[at]:
                update_progress_artifact(artifacts[at], bar.percentage, text)
            sent[at] = text
