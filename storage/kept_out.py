"""Keeps forgotten photos out of a workspace, by salted digests that name none of them.

Each digest is of a kind and its values:

    image, picture  A file's SHA-256, and the hash that outlasts a change of its metadata.
    place           A path that held the photo. It stays out if it is edited there.
    sidecar         A sidecar's path, or the name that a photo's sidecars share.
    seen            A path and its stamp, so that a run need not read the file again.
    name, record    What a catalogue calls the photo, and its row there.
    txt, xmp        What an export wrote in a path's sidecar, so that it can still be taken back.
    allowed         An image that was let in again.
"""

import hashlib
import json
import secrets
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cutline.formats.signatures import is_named_as_photo

from .schema.forgotten import FORGOTTEN
from .tables import new_entries
from .workspace import Workspace

Mask = NDArray[np.bool_]
Key = tuple[str, ...]
"""A kind and its values."""

BLANK = "[forgotten]"


@dataclass(frozen=True)
class KeptOut:
    salt: str
    digests: frozenset[str] = frozenset()
    undone: int = 0
    """How often photos were let in again. Each time, every file that is kept out is read anew."""
    last: str = ""

    @classmethod
    def of(cls, home: Workspace) -> "KeptOut":
        names = tuple(FORGOTTEN.store(home).names())
        return _read(home, names) if names else cls(secrets.token_hex(16))

    def __bool__(self) -> bool:
        return bool(self.digests)

    def __contains__(self, key: Key) -> bool:
        return bool(self.digests) and self.digest(key) in self.digests

    def digest(self, key: Key) -> str:
        text = json.dumps([self.salt, *key])
        return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()

    def adding(self, keys: Iterable[Key]) -> "KeptOut":
        return replace(self, digests=self.digests.union(map(self.digest, keys)))

    def record(
        self, home: Workspace, added: Iterable[Key] = (), removed: Iterable[Key] = (), **row: object
    ) -> None:
        """Add an entry to the log. `row` has what the view `forgotten` shows of it."""
        [row["entry"]] = new_entries(1, self.last)
        row["added"] = sorted(set(map(self.digest, added)) - self.digests)
        row["removed"] = sorted(set(map(self.digest, removed)) & self.digests)
        FORGOTTEN.append(home, [row | {"salt": self.salt, "decided_at": datetime.now(UTC)}])

    def follow(self, home: Workspace, moves: Iterable[tuple[str, str]]) -> None:
        """Keep out at each new path what was kept out at the old."""
        keys = [
            new_key
            for old, new in (moves if self else ())
            for old_key, new_key in zip(_place_keys(old), _place_keys(new), strict=True)
            if old_key in self
        ]
        if keys:
            self.record(home, keys)

    def seen(self, path: str, stamp: str) -> Key:
        return "seen", str(self.undone), path, stamp.partition("/")[0]

    def skips(self, path: str, stamp: str) -> bool:
        """Whether a run passes over a file without reading it."""
        return self.seen(path, stamp) in self or self.is_sidecar(path)

    def is_sidecar(self, path: str) -> bool:
        """Whether it is a forgotten photo's."""
        return not is_named_as_photo(path) and any(key in self for key in _as_sidecar(path))

    def holds_path(self, path: str) -> bool:
        return ("place", path) in self or self.is_sidecar(path)

    def admitted(self, rows: pa.Table) -> pa.Table:
        """Leave out the rows about forgotten photos, which a process may have had in hand."""
        if not self:
            return rows
        is_out = where(rows, "sha256", lambda sha256: ("image", sha256) in self)
        # That a path has been left is only ever said of another photo, which had it before.
        unhashed = ~where(rows, "sha256", bool) & ~where(rows, "state", ("deleted", "unlisted"))
        for name in ("path", "sidecar"):
            is_out[unhashed] |= where(rows.filter(unhashed), name, self.holds_path)
        return without(rows, is_out)


@lru_cache(maxsize=4)
def _read(home: Workspace, _shards: tuple[str, ...]) -> KeptOut:
    log = FORGOTTEN.store(home).read().sort_by("entry").to_pylist()
    if not log:
        return KeptOut(secrets.token_hex(16))
    digests: set[str] = set()
    for row in log:
        digests.difference_update(row["removed"])
        digests.update(row["added"])
    undone = sum(row["action"] == "undo" for row in log)
    return KeptOut(log[0]["salt"], frozenset(digests), undone, log[-1]["entry"])


def sidecar_keys(path: str) -> list[Key]:
    """The keys that a photo shares with `a.xmp` and `a.jpg.xmp`."""
    folded = unicodedata.normalize("NFC", path).lower()
    stem = folded.rpartition(".")[0] if "." in folded.rpartition("/")[2] else folded
    return [("sidecar", folded), ("sidecar", stem)]


def _as_sidecar(path: str) -> list[Key]:
    """Google Takeout's is a.jpg.supplemental-metadata.json."""
    return [*sidecar_keys(path), *sidecar_keys(path.removesuffix(".json"))]


def _place_keys(path: str) -> list[Key]:
    return [("place", path), *_as_sidecar(path)]


def unfinished(home: Workspace) -> Path:
    """The file that a takedown writes first and deletes last, with all that it is to remove."""
    return home.root / "forgetting.json"


def where(rows: pa.Table, column: str, test: Callable[[str], bool] | Collection[str]) -> Mask:
    """Mark the rows whose text in `column` passes a test, or is among some texts."""
    if column not in rows.column_names or not is_text(rows[column].type):
        return np.zeros(len(rows), bool)
    values = rows[column]
    if callable(test):
        test = list(filter(test, values.unique().drop_null().to_pylist()))
    return np.array(pc.is_in(values, pa.array(test, values.type)), bool)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def without(rows: pa.Table, gone: Mask) -> pa.Table:
    """Drop rows. A scored sample is blanked instead, since its scores are stored by position."""
    if not (gone.any() and {"content", "position"} <= set(rows.column_names)):
        return rows.filter(~gone) if gone.any() else rows
    blank = dict.fromkeys(("image", "caption"), BLANK) | dict.fromkeys(("path", "sha256"))
    both = zip(rows.to_pylist(), gone, strict=True)
    return pa.Table.from_pylist(
        [
            row | blank | {"reference_captions": [BLANK]} if is_gone else row
            for row, is_gone in both
        ],
        rows.schema,
    )
