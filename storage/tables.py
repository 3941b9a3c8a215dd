"""Tables that SQL can see.

Declare one at the top level of any `storage/*_tables.py`. It is then `stored.NAME`, with each key
once, to the views in `storage/views/*.sql`, which are created in the order of their file names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from .shards import ShardStore
from .workspace import Workspace

TIME = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    key: tuple[str, ...]
    bundled: Path | None = None
    """A CSV file in the package, for a table whose rows are the same in every workspace."""
    derived: str = ""
    """Further columns of `raw.NAME`, in SQL, which are computed and not stored in the shards."""

    @property
    def raw_columns(self) -> str:
        return f"*, {self.derived}" if self.derived else "*"

    def store(self, workspace: Workspace, part: str = "") -> ShardStore:
        """Return the table's shards, or those of one part that is often read alone."""
        return ShardStore(workspace.tables / self.name / part, self.schema, self.key)

    def stores(self, workspace: Workspace) -> list[ShardStore]:
        parts = sorted(part.name for part in (workspace.tables / self.name).glob("*/"))
        return [self.store(workspace, part) for part in ("", *parts)]

    def append(
        self, workspace: Workspace, rows: pa.Table | Sequence[Mapping[str, object]], part: str = ""
    ) -> None:
        """Write rows as one shard. A row whose key is already stored has no effect."""
        if len(rows):
            table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, self.schema)
            self.store(workspace.create(), part).write(table)


@cache
def declared_tables() -> tuple[Table, ...]:
    files = sorted(Path(__file__).parent.glob("*_tables.py"))
    modules = [import_module(f".{file.stem}", __package__) for file in files]
    found = {t.name: t for module in modules for t in vars(module).values() if isinstance(t, Table)}
    return tuple(found.values())


@cache
def declared_views() -> tuple[str, ...]:
    files = sorted((Path(__file__).parent / "views").glob("*.sql"))
    return tuple(file.read_text(encoding="utf-8") for file in files)
