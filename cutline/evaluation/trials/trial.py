"""`cutline.trial`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cutline.archive.sources import Paths
from cutline.configs.choices import Choices
from cutline.errors import UsageError
from cutline.formats.remote import local_copy, output_path
from cutline.progress import notice
from cutline.review.app.server import hosting, until_interrupted
from cutline.review.decisions.log import author_or_user
from cutline.storage.upkeep import maintain
from cutline.storage.workspace import Workspace

from .grades import GRADES, check_sheet, read_pool, read_sheet, write_sheet
from .page import create_app
from .results import TrialResult, read_result
from .sampling import start


def trial(
    paths: Paths = (),
    sample: int = 50,
    seed: int = 0,
    against: str | Path | Sequence[str | Path] = (),
    *,
    resume: str | None = None,
    sheet: str | Path | None = None,
    grades: str | Path | None = None,
    author: str | None = None,
    port: int | None = None,
    browser: bool = True,
    on_result: Callable[[TrialResult], object] | None = None,
    workspace: str | Path | None = None,
    **choices: Any,
) -> TrialResult:
    """Caption a random sample of `paths`, have it graded blind, and return the result so far.

    `choices` are the options of `caption`. Each of `against` is a string of options that change
    those, or a table of captions. Without `sheet` or `grades`, it serves the page for grading
    until interrupted, and calls `on_result` when the page shows the result.
    """
    home, author = Workspace.open(workspace), author_or_user(author)
    against = [against] if isinstance(against, str | Path) else against
    if sum(map(bool, (paths, resume, grades))) != 1 or (not paths and (against or choices)):
        raise UsageError(
            "Give PATH and its options to start a trial, or else only --resume ID or --grades FILE."
        )
    if target := output_path(sheet) if sheet else None:
        check_sheet(target)
    if grades:
        name = read_sheet(home, local_copy(grades), author)
    else:
        name = resume or start(home, paths, Choices(**choices), against, sample, seed)
    is_open = any(one.grade is None for one in read_pool(home, name))
    if target:
        write_sheet(home, name, target)
        notice(f"Wrote {target}. Look at each photo, and fill in the column grade:")
        for grade, (title, meaning) in GRADES.items():
            notice(f"  {grade}  {title}. {meaning}")
        notice(f"Then run: cutline trial --grades {target}")
    elif is_open and not grades:
        with hosting(partial(create_app, home, name, author, on_result), port) as url:
            until_interrupted(url, browser, "Open that link to grade. Each grade is saved at once")
    maintain(home)
    return read_result(home, name)
