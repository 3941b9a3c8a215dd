"""Tells which of a table's columns hold which field, and which rows are parents of others."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from cutline.errors import UsageError, unknown_name
from cutline.formats.remote import local_copy
from cutline.formats.tables import WholeTable, read_whole
from cutline.formats.tables.columns import Column, Row, is_blank, name_key, split_list

Choices = Mapping[str, str | Sequence[str]]
"""By field, the columns that the user names for it. An empty name takes none."""

_NAMES = {
    "file": (
        "original file name, file name, file, files, file names, image file, image file name, "
        "image name, photo, image, picture, images, photos, photo file, scan, path, file path, "
        "full path, source file, image path, relative path, file url, image url, "
        "image id, photo id, image number, photo number, "
        "digital object path, digital object uri, "  # AtoM
        "object location, "  # CollectionBuilder
        "object file name, archival file, "  # CONTENTdm
        "media, media url, media source, original url, "  # Omeka
        "original file, parts"  # Islandora, Archivematica
    ),
    "folder": "path, file path, full path, source file, image path, folder, directory",
    "id": (
        "object id, id, legacy id, node id, identifier, local identifier, item id, name, sha256, "
        "digital identifier, identifier other, accession number, object number, reference code, "
        "reference number, contentdm file name, contentdm file path"
    ),
    "parent": "parent id, parent, parent identifier, parent object id",
    "level": "level of description, level, model",
    "description": (
        "description, caption, description abstract, abstract, summary, scope and content, "
        "description long, caption abstract, image description, item description, "
        "photo description, content description, brief description"
    ),
    "title": "title, headline, object name, full title, item title, image title, photo title",
    "place": (
        "place, coverage spatial, spatial coverage, spatial, geographic subject, "
        "subject geographic, geographic location, geographic coverage, place access points, "
        "location depicted, place name, places, location, locations, coverage, city"
    ),
    "date": (
        "date original, original date, date, date taken, date of original, date of photograph, "
        "date created, edtf date created, edtf date, event dates, creation dates, creation date, "
        "date of creation, dates, date issued, edtf date issued, issued, event start dates, "
        "created, year, coverage temporal, temporal coverage, temporal"
    ),
    "subject": (
        "subject, subjects, subject terms, subject headings, topics, topic, subject topic, "
        "subject topical, subject general, subjects name, subject name, subject access points, "
        "subject lcsh, subjects lcsh, lcsh, subject tgm, subjects tgm, subject lctgm, subject aat, "
        "subject fast, subject mesh, subject other, subject local, subject keywords"
    ),
    "keywords": "keywords, keyword, tags, tag",
}
FIELDS = {field: [name_key(name) for name in names.split(",")] for field, names in _NAMES.items()}
BOOKKEEPING = {
    "Date created": ("Date modified", "CONTENTdm number", "CONTENTdm file name"),
    "created": ("modified", "changed", "updated"),
    "o:created": ("o:created",),
}
"""Spelled just so, and beside one of these, a column dates the record and not the photo."""
AGGREGATES = frozenset(
    {"fonds", "subfonds", "sousfonds", "series", "subseries", "collection", "recordgroup"}
)
"""The levels of a parent that holds many objects. What is said of it describes no one photo."""
_PREFIX = re.compile(
    r"(?:field_|(?:dc|dcterms|dct|dublin core|item type metadata|o|schema|xmp|xmp-dc|iptc)\s*[:._]"
    r"|dc(?:terms)?[ -])\s*",
    re.IGNORECASE,
)
_LANGUAGE = re.compile(r"\s*(?:\[([\w*-]*)\]|\(([a-z]{2}(?:[_-]\w+)?)\)|@([\w-]+))$")


@dataclass(frozen=True)
class Layout:
    table: WholeTable
    chosen: Mapping[str, list[str]]

    @classmethod
    def read(
        cls,
        file: str | Path,
        choices: Choices,
        fields: Collection[str] = FIELDS,
        others: Sequence[Column] = (),
    ) -> "Layout":
        """The user may choose columns for `fields`. `others` are further names to expect."""
        if unknown := [field for field in choices if field not in fields]:
            raise unknown_name("field", unknown[0], fields)
        asked = {f: [names] if isinstance(names, str) else names for f, names in choices.items()}
        expected = [*others, *(Column(name) for own in asked.values() for name in own if name)]
        table = read_whole(
            local_copy(file),
            lambda name: is_known(name) or any(column.find([name]) for column in expected),
        )
        chosen = {
            field: [found for name in names if name for found in columns_called(table, name)]
            for field, names in asked.items()
        }
        return cls(table, chosen)

    def groups(self, field: str) -> list[list[str]]:
        """The columns that may hold a field, likeliest first. Those of a group go together."""
        if field in self.chosen:
            return [self.chosen[field]] if self.chosen[field] else []
        names, keys = self.table.names, FIELDS[field]
        taken = {name for own in self.chosen.values() for name in own}

        def rank(name: str) -> tuple[str, int]:
            return language_of(name), keys.index(column_key(name))

        found = [
            name
            for name in names
            if column_key(name) in keys
            and (name not in taken or field == "id")
            and not any(other in names for other in BOOKKEEPING.get(name, ()))
        ]
        return [list(group) for _, group in groupby(sorted(found, key=rank), rank)]

    def cells(self, columns: Sequence[str]) -> list[str]:
        """For each row, the names or ids in these columns, one to a line."""
        return [
            "\n".join(value for name in columns for value in values(row, name))
            for row in self.table.rows
        ]


def with_options(columns: Choices | None, **options: str | None) -> Choices:
    """Add the choices that have options of their own."""
    return {**{field: name for field, name in options.items() if name}, **(columns or {})}


def columns_called(table: WholeTable, name: str) -> list[str]:
    """Go by the spelling, then by the letters, then by the name without prefix or language."""
    for key in (str, name_key, column_key):
        if found := [own for own in table.names if key(own) == key(name)]:
            return found
    raise UsageError(f"{table.path} has no column {name!r}, only {listed(table.names)}.")


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + "..." * (len(names) > 20)


def values(row: Row, name: str) -> list[str]:
    """What a cell holds, as it was typed. Codes for nothing, and nested objects, are left out."""
    cell = row.cells.get(name)
    texts = (
        one if isinstance(one, str) else row.as_text(name, one)
        for one in (cell if isinstance(cell, list) else [cell])
        if not isinstance(one, list | dict | bytes)
    )
    return [one.strip() for text in texts for one in split_list(text) if not is_blank(one)]


@dataclass(frozen=True)
class FamilyTree:
    parents: dict[int, int]
    """By row."""
    aggregates: set[int]
    """The rows of whole series and collections."""
    columns: dict[str, list[str]]
    """Those that were taken for `parent` and `id`."""

    @classmethod
    def of(cls, layout: Layout) -> "FamilyTree":
        """The ids are in the column that holds the most of those pointed to."""
        aggregates = {
            at
            for group in layout.groups("level")
            for at, level in enumerate(layout.cells(group))
            if name_key(level) in AGGREGATES
        }
        best = cls({}, aggregates, {})
        for pointing in layout.groups("parent"):
            pointers = layout.cells(pointing)
            for group in (*layout.groups("id"), *layout.groups("file")):
                counts = Counter(ids := layout.cells(group))
                rows = {key: at for at, key in enumerate(ids) if key and counts[key] == 1}
                up = {at: rows[key] for at, key in enumerate(pointers) if rows.get(key, at) != at}
                if len(up) > len(best.parents):
                    best = cls(up, aggregates, {"parent": pointing, "id": group})
        return best

    def lineage(self, row: int) -> list[int]:
        """The row, then each above it that is about the same object."""
        line = [row]
        while (up := self.parents.get(line[-1], row)) not in line and up not in self.aggregates:
            line.append(up)
        return line


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`dc.description.abstract[en]` is `descriptionabstract`, and `Subject 2` is `subject`."""
    bare = _LANGUAGE.sub("", name[found.end() :] if (found := _PREFIX.match(name)) else name)
    key = name_key(bare)
    return key if key in FIELDS["id"] else key.rstrip("0123456789") or key


def language_of(name: str) -> str:
    """Empty for English, and where none is given."""
    given = "".join(found.groups("")).lower() if (found := _LANGUAGE.search(name)) else ""
    return "" if given.startswith(("en", "*")) else given


def is_known(name: str) -> bool:
    return len(name) < 80 and any(column_key(name) in keys for keys in FIELDS.values())
