"""Progress bars and notices, on standard error."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    Task,
    TextColumn,
    TimeRemainingColumn,
)

from .errors import for_the_user

_LOG_EVERY_SECONDS = 30.0
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_watched: ContextVar[list[Task]] = ContextVar("watched")


def notice(message: str) -> None:
    """Tell the user something that is no result. A file's name cannot steer the terminal."""
    message = for_the_user(message)
    print(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], message), file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that advances it. A log gets a line now and then."""
    console = Console(stderr=True, force_jupyter=False)  # A notebook may have no widgets.
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, redirect_stdout=False, disable=total == 0) as bar:
        task = bar.add_task(label, total=total, completed=done)
        _watched.get([]).extend(bar.tasks if total != 0 else [])
        logged = time.monotonic()

        def advance(count: int) -> None:
            nonlocal done, logged
            done += count
            bar.update(task, completed=done)
            if not console.is_terminal and time.monotonic() - logged > _LOG_EVERY_SECONDS:
                logged = time.monotonic()
                notice(f"{label} {done}/{total or '?'}")

        yield advance
        bar.update(task, total=total or done)


@contextmanager
def watching() -> Iterator[list[Task]]:
    """Yield a list that gains each bar that is shown meanwhile."""
    token = _watched.set([])
    try:
        yield _watched.get()
    finally:
        _watched.reset(token)
