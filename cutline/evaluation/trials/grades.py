"""A trial's pool of captions, which tells no set-up, and their grades as a sheet."""

import codecs
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cutline.errors import UsageError, unknown_name
from cutline.exports.amending import write_workbook
from cutline.exports.tables import write_csv
from cutline.formats.tables import read_table
from cutline.formats.tables.columns import Column
from cutline.storage.atomic import atomic_path
from cutline.storage.database import query
from cutline.storage.exported import record_export
from cutline.storage.schema.trials import TRIAL_GRADES
from cutline.storage.workspace import Workspace

GRADES = {
    2: (
        "Publishable",
        "All of it is true. It names the main subject, reads well, and has a detail that tells "
        "this picture from others like it. If this is a painting, drawing, print, map, document "
        "or screenshot, it says so.",
    ),
    1: (
        "True but poor",
        "Nothing is false. But it says too little, misses the main subject, does not say that "
        "this is a painting, map or the like, or is clumsy or chatty.",
    ),
    0: (
        "Wrong",
        "Something in it is false or cannot be seen, or it misquotes text, or it is garbled. "
        "If you really doubt it, it is wrong.",
    ),
}

# A key is a hash, so its order is a shuffle.
_POOL = """SELECT DISTINCT position, path, sha256, key, caption, grade FROM trials
WHERE trial = $1 AND key IS NOT NULL ORDER BY position, key"""
_SHEET_COLUMNS = ("photo", "key", "caption", "grade")


@dataclass
class Pooled:
    position: int
    path: str
    sha256: str
    key: str
    caption: str
    grade: int | None


def read_pool(home: Workspace, trial: str) -> list[Pooled]:
    if not (rows := query(home, _POOL, [trial]).to_pylist()):
        raise unknown_name("trial", trial, query(home, "FROM stored.trials")["trial"].to_pylist())
    return [Pooled(**row) for row in rows]


def check_sheet(sheet: Path) -> None:
    if sheet.suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(f"--sheet cannot be {sheet}. Give a name that ends in .csv or .xlsx.")
    if sheet.exists():
        raise UsageError(f"{sheet} exists, and may hold grades. Give --sheet another name.")


def write_sheet(home: Workspace, trial: str, sheet: Path) -> None:
    """Its grades are blank, so that no reader sees another's."""
    rows = [(one.path, one.key, one.caption, "") for one in read_pool(home, trial)]
    record_export(home, "trial", sheet)
    with atomic_path(sheet) as temporary:
        if sheet.suffix.lower() == ".xlsx":
            write_workbook([_SHEET_COLUMNS, *rows], temporary, sheet)
            return
        with temporary.open("wb") as sink:
            sink.write(codecs.BOM_UTF8)
            write_csv(pa.table(list(zip(*rows, strict=True)), _SHEET_COLUMNS).to_reader(), sink)


def read_sheet(home: Workspace, sheet: Path, author: str) -> str:
    """Record a sheet's grades, or on a mistake none. Return the trial that its keys belong to."""
    known = query(home, "SELECT key, trial FROM trials WHERE key IS NOT NULL")
    trials: dict[str, str] = dict(zip(*known.to_pydict().values(), strict=True))
    grades: dict[str, int] = {}
    for row in read_table(sheet, [Column("key"), Column("grade")]):
        if not (written := row.text("grade")):
            continue
        if written.removesuffix(".0") not in map(str, GRADES):
            raise UsageError(f"{row.where}: the grade is {written!r}. Write 2, 1 or 0, or nothing.")
        if (key := row.text("key")) not in trials:
            raise UsageError(
                f"{row.where}: no trial in {home.root} has the key {key!r}. "
                "Leave the keys as they were written."
            )
        if grades.setdefault(key, int(written[0])) != int(written[0]):
            raise UsageError(f"{row.where} grades a caption again, and differently. Keep one row.")
    if len(found := {trials[key] for key in grades}) != 1:
        raise UsageError(
            f"{sheet} has rows of several trials. Give each its own sheet."
            if found
            else f"{sheet} has no grades. Write 2, 1 or 0 in its column grade."
        )
    TRIAL_GRADES.append(home, [{"key": k, "grade": g, "author": author} for k, g in grades.items()])
    return found.pop()
