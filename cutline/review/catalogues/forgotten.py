"""Knows a forgotten photo's row when its catalogue is imported again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cutline.storage.kept_out import KeptOut, Key
from cutline.storage.workspace import Workspace

from .file_names import names_in, parts_of, stem_of
from .matching import Matched, Named
from .records import Fields

_WHY_NOT = "Its photo was forgotten."


def catalogue_keys(path: str) -> Iterator[Key]:
    """What a row may call a photo: its name within any folder above it, or with its own folder."""
    folder, stem = _spelled(path)
    yield "name", folder, stem
    for end in (0, *(slash.start() for slash in re.finditer("!?/", path))):
        yield "name within", path[:end], stem


def is_forgotten(kept_out: KeptOut, cell: str, under: str, record: str | None) -> bool:
    """For a row without a photo. Another box may have a 001.jpg too, whose row must wait for it."""
    if ("record", record or "") in kept_out:
        return True
    spellings = map(_spelled, {cell, *names_in(cell)})
    keys = (("name", f, stem) if f else ("name within", under, stem) for f, stem in spellings)
    return any(key in kept_out for key in keys)


def without_forgotten(
    home: Workspace, matched: Matched, under: str, records: Sequence[Fields]
) -> tuple[Matched, set[int]]:
    """Also return the rows that name a forgotten photo."""
    if not (kept_out := KeptOut.of(home)):
        return matched, set()
    rows = [
        [_checked(kept_out, one, under, fields) for one in row]
        for row, fields in zip(matched.rows, records, strict=True)
    ]
    found = {at for at, row in enumerate(rows) if any(one.why_not == _WHY_NOT for one in row)}
    return replace(matched, rows=rows), found


def _checked(kept_out: KeptOut, named: Named, under: str, fields: Fields) -> Named:
    """Without its photo, a row would wait for it, or be taken for another's of a like name."""
    folder, stem = _spelled(named.name)
    if not named.photos:
        is_out = is_forgotten(kept_out, named.name, under, fields["record"])
    elif named.is_guess:
        by_row = ("record", fields["record"]) in kept_out and ("name within", "", stem) in kept_out
        is_out = by_row or ("name", folder, stem) in kept_out
    else:
        is_out = False
    return Named(named.name, why_not=_WHY_NOT) if is_out else named


def _spelled(name: str) -> tuple[str, str]:
    """A spreadsheet drops a number's zeros."""
    *folders, last = parts_of(name)
    return "".join(folders[-1:]).removesuffix("!"), stem_of(last).lstrip("0")
