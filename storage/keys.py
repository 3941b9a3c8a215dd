"""Finds an image's row among shards, reading each shard's keys once."""

from pathlib import Path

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

    def forget(self, path: Path) -> None:
        """Pass over a damaged shard, even where it could not be set aside."""
        self._unreadable.add(path.name)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, sha256: str) -> bool:
        return bytes.fromhex(sha256) in self._places

    def __getitem__(self, sha256: str) -> tuple[Path, int]:
        shard, row = divmod(self._places[bytes.fromhex(sha256)], 1 << 32)
        return self._shards.folder / self._names[shard], row
