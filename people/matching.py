"""Finds the photo that a row of somebody's table names."""

import os
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from ..archive.under import UNDER, under_label
from ..errors import UsageError
from ..formats.columns import Column, Row
from ..formats.locations import label
from ..formats.names import PhotoNames
from ..storage.database import query
from ..storage.workspace import Workspace

_PATHS = ("path", "file path", "full path", "source file", "image path", "folder", "directory")
_NAMES = ("file name", "file", "image file", "image name", "photo", "image", "picture", *_PATHS[:5])
_IDS = ("object location", "name", "identifier", "dc identifier", "image id", "id", "sha256")


def photo_columns(name: str | None) -> list[Column]:
    """`name` is the user's choice of the column that names the photos."""
    if name:
        return [Column(name)]
    return [Column("file name", (*_NAMES[1:], *_IDS)), Column("path", _PATHS[1:], required=False)]


class Partners:
    """The archive's photos, by whatever a table calls them."""

    def __init__(self, workspace: Workspace, under: str | Path | None, column: str | None) -> None:
        rows = query(
            workspace,
            f"SELECT path, sha256 FROM files WHERE sha256 IS NOT NULL AND {UNDER} ORDER BY path",
            {"under": under_label(under)},
        )
        if not len(rows):
            where = f"in {under}" if under else "yet"
            raise UsageError(f"The workspace has no photos {where}. Run `cutline caption PATH`.")
        self.photos: Mapping[str, str] = dict(zip(*rows.to_pydict().values(), strict=True))
        """Each path's SHA-256."""
        self._column = column

    def name(self, row: Row) -> str:
        if self._column:
            return row.text(self._column)
        name, path = row.text("file name"), row.text("path")
        if not (name and path) or _last(name) in _last(path):
            return path or name
        return f"{path.rstrip('/')}/{name}"

    def find(self, row: Row) -> str | None:
        """Go by the path from the table's folder, then by the end of a path, then by a stem."""
        if not (name := self.name(row)):
            return None
        exact = str(row.cells.get("path") or row.cells.get(self._column or "file name"))
        for text in dict.fromkeys((exact, name, unquote(name))):
            beside = label(os.path.normpath(row.path.resolve().parent / text))
            for path in (text, beside):
                if path in self.photos:
                    return path
        return self._names.find(name) or self._names.find(unquote(name))

    def why_not(self, row: Row) -> str:
        if not (name := self.name(row)):
            return "It names no file."
        if (count := self._last_parts[_last(name)]) > 1:
            return f"{count} photos are called {name}. Give more of its path, or use --under."
        if count:
            return f"No photo's path ends in {name}. Give the file's name alone."
        return f"No photo is called {name}."

    @cached_property
    def _names(self) -> PhotoNames:
        return PhotoNames(self.photos, {sha256: path for path, sha256 in self.photos.items()})

    @cached_property
    def _last_parts(self) -> Counter[str]:
        return Counter(map(_last, self.photos))


def _last(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace("\\", "/").rpartition("/")[2]).lower()
