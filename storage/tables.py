"""Tables that SQL can see.

Declare one at the top level of any module in `schema/`. It is then `stored.NAME`, with each key
once, to the views in `schema/*.sql`, which are created in the order of their file names. A table
may gain columns, which are null in its older shards.
"""

import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from cutline.errors import UsageError

from .atomic import atomic_path
from .shards import ShardStore
from .workspace import Workspace

TIME = pa.timestamp("us", "UTC")
Columns = Iterable[tuple[str, pa.DataType]]

_SCHEMA = Path(__file__).parent / "schema"
_DECLARATION = "columns.arrow"
STAGE_KEY = ("recipe", "sha256")
_LOG_KEY = ("entry",)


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

    @property
    def is_staged(self) -> bool:
        return self.key == STAGE_KEY

    def store(self, workspace: Workspace, part: str = "") -> ShardStore:
        """Return the table's shards, or those of one part that is often read alone."""
        folder = workspace.tables / self.name / part
        return ShardStore(folder, self.schema, self.key, 4096 if self.is_staged else 65_536)

    def stores(self, workspace: Workspace) -> list[ShardStore]:
        parts = sorted(part.name for part in (workspace.tables / self.name).glob("*/"))
        return [self.store(workspace, part) for part in ("", *parts)]

    def append(
        self, workspace: Workspace, rows: pa.Table | Sequence[Mapping[str, object]], part: str = ""
    ) -> None:
        """Write rows as one shard. But for a log, a row whose key is stored has no effect.

        Nor has a row about a forgotten photo.
        """
        from .kept_out import KeptOut

        if self.key == _LOG_KEY:
            rows = [
                {"entry": e, **row} for e, row in zip(new_entries(len(rows)), rows, strict=True)
            ]
        if len(rows):
            table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, self.schema)
            if len(table := KeptOut.of(workspace).admitted(table)):
                self.store(workspace.create(), part).write(table)


def new_entries(count: int, after: str = "") -> list[str]:
    """Name the entries of one write. They sort after the entry `after`, whatever the clock."""
    stamp = f"{max(time.time_ns(), int(after[:20] or 0) + 1):020d}-{secrets.token_hex(4)}"
    return [f"{stamp}-{at:09d}" for at in range(count)]


def same_write(entry: str | None, other: str | None) -> bool:
    return bool(entry and other and entry[:-10] == other[:-10])


def stage_table(name: str, columns: Columns, derived: str = "") -> Table:
    """One row for each recipe and image. `latest.NAME` has those that now count, by path."""
    common = [(column, pa.string()) for column in (*STAGE_KEY, "run_id")]
    return Table(name, pa.schema([*common, *columns]), STAGE_KEY, derived=derived)


def log_table(name: str, columns: Columns) -> Table:
    """For what cannot be computed again. Every row is kept, and a later `entry` sorts higher."""
    return Table(name, pa.schema([("entry", pa.string()), *columns]), _LOG_KEY)


def declare(workspace: Workspace, table: Table) -> None:
    """Store a plug-in's columns, so that SQL shows its rows without importing it."""
    path = workspace.tables / table.name / _DECLARATION
    earlier = [_declared(path).schema] if path.exists() else []
    try:
        schema = pa.unify_schemas([*earlier, table.schema])
    except pa.ArrowException as error:
        raise UsageError(
            f"The table {table.name} has changed ({error}). Give that column a new name."
        ) from None
    if table not in built_in_tables() and [schema] != earlier:
        with atomic_path(path) as temporary:
            temporary.write_bytes(schema.serialize())


def declared_tables(workspace: Workspace) -> list[Table]:
    """List our own tables, then those of the plug-ins that have run in a workspace."""
    own = {table.name for table in built_in_tables()}
    found = sorted(workspace.tables.glob(f"*/{_DECLARATION}"))
    return [*built_in_tables(), *(_declared(p) for p in found if p.parent.name not in own)]


def _declared(path: Path) -> Table:
    return Table(path.parent.name, pa.ipc.read_schema(pa.py_buffer(path.read_bytes())), STAGE_KEY)


@cache
def built_in_tables() -> tuple[Table, ...]:
    files = sorted(_SCHEMA.glob("[!_]*.py"))
    modules = [import_module(f".schema.{file.stem}", __package__) for file in files]
    found = {t.name: t for module in modules for t in vars(module).values() if isinstance(t, Table)}
    return tuple(found.values())


@cache
def declared_views() -> tuple[str, ...]:
    return tuple(schema_sql(file.name) for file in sorted(_SCHEMA.glob("*.sql")))


def schema_sql(name: str) -> str:
    return (_SCHEMA / name).read_text(encoding="utf-8")
