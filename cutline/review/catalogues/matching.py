"""Gives each row of somebody's table its photos, and no photo where there is any doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

from cutline.archive.items import place_items
from cutline.archive.pictures import Pair, same_pictures
from cutline.archive.sources import UNDER, under_label
from cutline.errors import UsageError
from cutline.formats.locations import unlabel
from cutline.formats.remote import origin
from cutline.storage.database import query
from cutline.storage.workspace import Workspace

from .file_columns import Claim, FileColumn, choose, file_columns
from .file_names import FileNames, Found, parts_of
from .layouts import Layout, listed

NAMING = ("file", "folder")
"""The fields that say which photo a row is about."""

_MOST_COPIES = 8
_DECIMAL = re.compile(r"\d+\.\d+")
_PLACED = f"SELECT path, sha256, item FROM raw.placed WHERE is_placed AND {UNDER} ORDER BY path"
_FORMER = f"""SELECT path, list(item ORDER BY entry) FROM raw.item_places
ANTI JOIN raw.placed USING (path, item) WHERE {UNDER} GROUP BY path"""


@dataclass(frozen=True)
class Named:
    """What one name in a row comes to."""

    name: str
    photos: Sequence[str] = ()
    """Several only if they show one picture, or if `is_folder`."""
    copies: Sequence[str] = ()
    """The same picture under another suffix, where no row names that file."""
    former: Sequence[str] = ()
    """The items that have had this name, the last one last."""
    why_not: str = ""
    is_guess: bool = False
    is_folder: bool = False


@dataclass(frozen=True)
class Matched:
    choice: FileColumn
    rows: list[list[Named]]

    def photos(self, at: int) -> list[str]:
        """The files that a row names."""
        return [path for one in self.rows[at] if not one.is_folder for path in one.photos]

    def why_not(self, at: int) -> str:
        """Empty if all of a row's names have their photos."""
        reasons = [one.why_not for one in self.rows[at] if one.why_not]
        return " ".join(reasons) if self.rows[at] else "It names no file."


@dataclass(frozen=True)
class PhotoLookup:
    """The archive's photos, by whatever a table calls them."""

    photos: Mapping[str, str]
    """Each path's SHA-256, which is empty if the file has yet to be read."""
    items: Mapping[str, str]
    """Each path's item."""
    same_pictures: Callable[[Iterable[Pair]], set[Pair]]
    former: Mapping[str, list[str]] = field(default_factory=dict)
    """By path, the items that have left it."""

    @classmethod
    def of(cls, home: Workspace, under: str | Path | None) -> "PhotoLookup":
        place_items(home)
        values = {"under": under_label(under)}
        paths, hashes, items = query(home, _PLACED, values).to_pydict().values()
        former = query(home, _FORMER, values).to_pydict().values()
        return cls(
            dict(zip(paths, hashes, strict=True)),
            dict(zip(paths, items, strict=True)),
            partial(same_pictures, home),
            dict(zip(*former, strict=True)),
        )

    def match_table(self, layout: Layout, *, early: bool = False) -> Matched:
        """`early` allows a table that comes before any of its photos."""
        if not (self.photos or early):
            raise UsageError("There are no captioned photos there yet. Run `cutline caption PATH`.")
        columns, table = file_columns(layout), layout.table
        if matched := self.match(table.path, columns):
            return matched
        # Where none fits, a column that ought to shows why, and finds photos that were renamed.
        if not (likely := [column for column in columns if column.is_likely]):
            raise UsageError(
                f"No column of {table.path} names photos. It has {listed(table.names)}.\n"
                "Name the column of file names with --column file=NAME."
            )
        column = max(likely, key=lambda one: (one.claim == Claim.FILE, one.has_suffixes))
        beside = _folder_of(table.path)
        found = [
            [Found(one.name, why_not=one.why_not) for one in self._names.in_cell(cell, beside)]
            for cell in column.cells
        ]
        return self._matched(beside, column, found)

    def match(self, table: Path, columns: Sequence[FileColumn]) -> Matched | None:
        """Return None if no column names any photo."""
        beside = _folder_of(table)
        find = cache(partial(self._names.in_cell, beside=beside))
        choice = choose(table, columns, find, len(self.photos))
        return self._matched(beside, choice, list(map(find, choice.cells))) if choice else None

    def _matched(self, beside: Path, choice: FileColumn, rows: Sequence[list[Found]]) -> Matched:
        found = [one for row in rows for one in row]
        doubts = _Doubts(self._names, found)
        versions = {
            one.name: self._versions(one) for one in found if 0 < len(one.paths) <= _MOST_COPIES
        }
        alike = self._alike((own[0], other) for own in versions.values() for other in own[1:])

        def named(one: Found, disputed: str) -> Named:
            was = self._former_names.find(one.name, beside) if self.former else Found(one.name)
            former = self.former[was.paths[0]] if len(was.paths) == 1 and not was.is_guess else []
            lone = Named(one.name, former=former)
            if not one.paths and (inside := self._names.in_folder(one.name)):
                return Named(one.name, inside, is_folder=True)
            is_gone = was.rank > one.rank and one.is_guess and one.paths
            if not one.paths or (is_gone and self.items.get(one.paths[0]) not in former):
                return replace(lone, why_not=one.why_not or f"No photo is called {one.name}.")
            if why_not := disputed or doubts.why_not(one):
                return Named(one.name, why_not=why_not)
            first, *others = versions.get(one.name, one.paths[:1])
            same = [first, *(other for other in others if (first, other) in alike)]
            if len(one.paths) > len(same) or not set(one.paths) <= set(same):
                return replace(lone, why_not=_several(one))
            photos = [path for path in one.paths if not doubts.is_taken(path, one)]
            copies = [path for path in same if not doubts.is_named(path)]
            return Named(one.name, photos, copies, former, is_guess=one.is_guess)

        disputed = choice.disputed
        return Matched(
            choice,
            [[named(one, disputed.get(at, "")) for one in row] for at, row in enumerate(rows)],
        )

    def _versions(self, found: Found) -> list[str]:
        return list(dict.fromkeys([*found.paths, *self._names.namesakes(found.paths[0])]))

    def _alike(self, pairs: Iterable[Pair]) -> Collection[Pair]:
        """Of pairs of paths, those that show one picture. Until they are read, names must do."""
        hashes = {(a, b): (self.photos[a], self.photos[b]) for a, b in pairs}
        same = self.same_pictures(pair for pair in hashes.values() if all(pair))
        return {
            (a, b)
            for (a, b), pair in hashes.items()
            if (pair in same if all(pair) else parts_of(a)[-1] != parts_of(b)[-1])
        }

    @cached_property
    def _names(self) -> FileNames:
        return FileNames(self.photos)

    @cached_property
    def _former_names(self) -> FileNames:
        """One item may have had its name in several folders."""
        once = {(items[-1], parts_of(path)[-1]): path for path, items in self.former.items()}
        return FileNames(dict.fromkeys(once.values(), ""))


class _Doubts:
    """What the other rows of a table say against a row's photos."""

    def __init__(self, names: FileNames, found: Sequence[Found]) -> None:
        self._names = names
        self._counts = Counter(one.name for one in found)
        self._keeps_zeros = any(_DECIMAL.fullmatch(n) and n[-1] == "0" for n in self._counts)
        claims: dict[str, dict[tuple[str, ...], Found]] = defaultdict(dict)
        for one in found:
            for path in one.paths if len(one.paths) <= _MOST_COPIES else ():
                claims[path][tuple(parts_of(one.name))] = one
        self._claims = {
            path: sorted(own.values(), key=lambda one: one.rank)[-2:]
            for path, own in claims.items()
        }

    def why_not(self, found: Found) -> str:
        name, is_repeated = found.name, self._counts[found.name] > 1
        if _DECIMAL.fullmatch(name) and (is_repeated or not self._keeps_zeros):
            bare = name.rstrip("0")
            forms = [form for form in (bare, f"{bare}0", f"{bare}00") if self._names.has_stem(form)]
            if len(forms) > 1:
                return (
                    f"A spreadsheet may write {' and '.join(forms)} alike. Add the file's suffix."
                )
        if len(found.paths) > _MOST_COPIES:
            return _several(found)
        if all(self.is_taken(path, found) for path in found.paths):
            return f"Another row's name fits {found.paths[0]} at least as well as {name} does."
        # Each box may have its 001.tif, a blank cover, and each of those its own row.
        if is_repeated and len({parts_of(path)[-1] for path in found.paths}) < len(found.paths):
            return _several(found)
        return ""

    def is_named(self, path: str) -> bool:
        return path in self._claims

    def is_taken(self, path: str, found: Found) -> bool:
        """A guess gives way to any other name that is as good, and a shared name to a better."""
        rivals = [one for one in self._claims[path] if parts_of(one.name) != parts_of(found.name)]
        if found.is_guess:
            return any(one.rank >= found.rank for one in rivals)
        return len(found.paths) > 1 and any(one.rank > found.rank for one in rivals)


def _several(found: Found) -> str:
    return (
        f"{len(found.paths)} photos are called {found.name}. Give more of its path, or use --under."
    )


def _folder_of(table: Path) -> Path:
    """Where its relative names start. For a table that was fetched, that is a URL."""
    return Path(unlabel(origin(table))).parent
