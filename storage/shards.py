"""A folder of immutable Parquet shards that together make one table.

A shard is named `TIME-CHECKSUM.parquet`, and its modification time is set from TIME. One whose
time differs has been copied or written to, and is checked in full before it is believed.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cutline.hashing import file_sha256
from cutline.progress import notice

from .atomic import atomic_path

DAMAGED = ".damaged"
_NAME = re.compile(r"(\d{20})-([0-9a-f]{16})\.parquet")
_SMALL_BYTES = 8 << 20
_MERGED_BYTES = 32 << 20


@dataclass(frozen=True)
class ShardStore:
    """Rows with a declared schema. Of rows that share a `key`, the first written counts."""

    folder: Path
    schema: pa.Schema
    key: tuple[str, ...]
    row_group_size: int = 65_536

    def paths(self) -> list[Path]:
        """List the shards, oldest first, setting aside any that were visibly damaged."""
        while True:
            listed = self.listed()
            sound = [path for path in listed if _untouched(path) or self.verify(path)]
            if sound == listed or listed == self.listed():  # Else a merge was under way.
                return sound

    def listed(self) -> list[Path]:
        """List the shards, oldest first, without looking at any."""
        return [self.folder / name for name in self.names()]

    def names(self) -> list[str]:
        """The same as `listed`, for a caller that looks at thousands again and again."""
        try:
            names = os.listdir(self.folder)  # noqa: PTH208  A Path for each is ten times slower.
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(name for name in names if name.endswith(".parquet") and name[0] != ".")

    def write(self, rows: pa.Table, in_place_of: Path | None = None) -> Path:
        """Add one shard, which is visible whole or not at all."""
        sink = pa.BufferOutputStream()
        pq.write_table(
            self._conformed(rows, self.schema.names),
            sink,
            row_group_size=self.row_group_size,
            compression="zstd",
            write_page_checksum=True,
        )
        data = sink.getvalue()
        earlier = _NAME.match(in_place_of.name) if in_place_of else None
        moment = earlier[1] if earlier else f"{time.time_ns():020d}"
        target = self.folder / f"{moment}-{hashlib.sha256(data).hexdigest()[:16]}.parquet"
        with atomic_path(target) as temporary:
            temporary.write_bytes(data)
        _seal(target)
        return target

    def scan(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the shards one at a time, oldest first. Keys may repeat between them."""
        seen: set[Path] = set()
        again = True
        while again:
            again = False
            for path in self.listed():
                if path not in seen:
                    seen.add(path)
                    rows = self.read_shard(path, columns)
                    if rows is None:
                        again = True  # It may have been merged into one not listed yet.
                    else:
                        yield rows

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Return the whole table, with each key once."""
        wanted = list(columns or self.schema.names)
        needed = list(dict.fromkeys([*wanted, *self.key]))
        empty = self.schema.empty_table().select(needed)
        return self._distinct(pa.concat_tables([empty, *self.scan(needed)])).select(wanted)

    def lacks(self, others: Iterable[pa.Table]) -> int:
        """Count the keys of some other rows that no shard has."""
        own = self.read(self.key)
        keys = [own, *(self._conformed(rows, self.key) for rows in others)]
        return len(self._distinct(pa.concat_tables(keys))) - len(own)

    def read_shard(
        self,
        path: Path,
        columns: Sequence[str] | None = None,
        at: Sequence[int] | None = None,
    ) -> pa.Table | None:
        """Read a shard, or its rows `at`. Return None if it has gone, or is damaged."""
        if not (_untouched(path) or self.verify(path)):
            return None
        names = list(columns or self.schema.names)
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as shard:
                if at is None:
                    return self._conformed(shard.read(names), names)
                size = shard.metadata.row_group(0).num_rows
                groups = {group: n for n, group in enumerate(sorted({row // size for row in at}))}
                rows = shard.read_row_groups(list(groups), names)
                return self._conformed(
                    rows.take([groups[r // size] * size + r % size for r in at]), names
                )
        except (OSError, ValueError, KeyError, pa.ArrowException):
            if self.verify(path):
                raise  # The shard is sound, so the fault lies elsewhere.
            return None

    def verify(self, path: Path) -> bool:
        """Check every byte of a shard, and set it aside if any is wrong."""
        try:
            if is_sound(path):
                _seal(path)
                return True
        except FileNotFoundError:
            return False
        notice(f"{path} is damaged, and is set aside. Its rows are restored or made again.")
        with suppress(OSError):
            path.rename(path.with_suffix(DAMAGED))
        return False

    def compact(self, at_least: int = 32) -> None:
        """Merge each stretch of `at_least` small shards. The new is written before the old go."""
        stretches: list[list[tuple[Path, int]]] = [[]]
        for path in self.paths():
            if (size := path.stat().st_size) < _SMALL_BYTES:
                stretches[-1].append((path, size))
            else:
                stretches.append([])
        for stretch in stretches:
            group, total = [], 0
            for path, size in stretch if len(stretch) >= at_least else ():
                group.append(path)
                total += size
                if total >= _MERGED_BYTES or path == stretch[-1][0]:
                    self._merge(group)
                    group, total = [], 0

    def _conformed(self, rows: pa.Table, names: Sequence[str]) -> pa.Table:
        """A column that is newer than the rows is null in them."""
        fields = [self.schema.field(name) for name in names]
        for absent in (field for field in fields if field.name not in rows.column_names):
            rows = rows.append_column(absent, pa.nulls(len(rows), absent.type))
        return rows.select(names).cast(pa.schema(fields))

    def _merge(self, paths: list[Path]) -> None:
        parts = [rows for rows in map(self.read_shard, paths) if rows is not None]
        if len(parts) > 1:
            merged = self.write(self._distinct(pa.concat_tables(parts)), in_place_of=paths[0])
            for path in paths:
                if path != merged:
                    path.unlink(missing_ok=True)

    def _distinct(self, rows: pa.Table) -> pa.Table:
        numbered = rows.select(self.key).append_column("#", pa.array(range(len(rows)), pa.int64()))
        first = numbered.group_by(list(self.key)).aggregate([("#", "min")])["#_min"]
        return rows if len(first) == len(rows) else rows.take(first.sort())


def is_sound(path: Path) -> bool:
    """Whether a shard matches its checksum or, if it was named elsewhere, reads to its end."""
    if name := _NAME.fullmatch(path.name):
        return file_sha256(path).startswith(name[2])
    data = pa.BufferReader(path.read_bytes())
    try:
        pq.ParquetFile(data, page_checksum_verification=True).read()
    except (OSError, ValueError, pa.ArrowException):
        return False
    return True


def _sealed_time(path: Path) -> int | None:
    """An even second, which every file system can hold, and earlier than any later write."""
    name = _NAME.fullmatch(path.name)
    return int(name[1]) // 2_000_000_000 * 2 - 2 if name else None


def _seal(path: Path) -> None:
    if (moment := _sealed_time(path)) is not None:
        with suppress(OSError):
            os.utime(path, (moment, moment))


def _untouched(path: Path) -> bool:
    try:
        return path.stat().st_mtime == _sealed_time(path)
    except FileNotFoundError:
        return False


class KeyIndex:
    """Maps a SHA-256 to the shard and row that first held it, as of the last `refresh`."""

    def __init__(self, shards: ShardStore) -> None:
        self._shards = shards
        self._names: list[str] = []
        self._unreadable: set[str] = set()
        self._places: dict[bytes, int] = {}  # Packed, because there may be millions.

    def refresh(self) -> None:
        """Take in new shards, and start again if one has been merged or set aside."""
        listed = [name for name in self._shards.names() if name not in self._unreadable]
        known = set(self._names)
        if not known.issubset(listed):
            self._names, self._places, known = [], {}, set()
        for name in (name for name in listed if name not in known):
            if rows := self._shards.read_shard(self._shards.folder / name, ["sha256"]):
                for place, key in enumerate(rows["sha256"].to_pylist(), len(self._names) << 32):
                    self._places.setdefault(bytes.fromhex(key), place)
                self._names.append(name)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, sha256: str) -> bool:
        return bytes.fromhex(sha256) in self._places

    def rows(self, sha256: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Return the rows of those images that have one."""
        found: dict[str, dict[str, Any]] = {}
        while True:
            self.refresh()
            sha256 = [key for key in sha256 if key in self and key not in found]
            places = sorted(divmod(self._places[bytes.fromhex(key)], 1 << 32) for key in sha256)
            for shard, members in groupby(places, lambda place: self._names[place[0]]):
                rows = self._shards.read_shard(
                    self._shards.folder / shard, at=[r for _, r in members]
                )
                if rows is None:
                    self._unreadable.add(shard)  # Even where it could not be set aside.
                    break
                found |= {row["sha256"]: row for row in rows.to_pylist()}
            else:
                return found
