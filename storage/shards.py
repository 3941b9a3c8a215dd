"""A folder of immutable Parquet shards that together make one table."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .atomic import atomic_path


@dataclass(frozen=True)
class ShardStore:
    """Rows with a declared schema, of which `key` names the identifying columns."""

    folder: Path
    schema: pa.Schema
    key: tuple[str, ...]

    def paths(self) -> list[Path]:
        """List the shards, oldest first."""
        return sorted(self.folder.glob("*.parquet"))

    def write(self, rows: pa.Table) -> Path:
        """Add one shard, which is visible whole or not at all."""
        target = self.folder / f"{time.time_ns():020d}-{uuid.uuid4().hex[:12]}.parquet"
        with atomic_path(target) as temporary:
            table = rows.select(self.schema.names).cast(self.schema)
            pq.write_table(table, temporary, compression="zstd", write_page_checksum=True)
        return target

    def scan(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the shards one at a time, oldest first. Keys may repeat between them."""
        for path in self.paths():
            yield pq.ParquetFile(path, page_checksum_verification=True).read(columns)
