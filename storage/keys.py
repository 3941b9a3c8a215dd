"""Finds an image's row among shards, reading each shard's keys once."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from .shards import ShardStore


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
