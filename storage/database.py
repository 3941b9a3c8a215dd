"""SQL over a workspace.

`results.duckdb` is a copy of the shards, brought up to date before it is read. While another
program holds it, or where it cannot be written, the same views are laid over the shards instead.
Either way `raw.NAME` has every row and the name of its shard, and `stored.NAME` each key once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from urllib.parse import quote, unquote

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from cutline.errors import CutlineError
from cutline.formats.locations import cause_of
from cutline.hashing import digest, file_sha256
from cutline.progress import notice

from .schema.people import ENTRY_ITEMS, ITEM_PLACES
from .shards import DAMAGED, ShardStore
from .tables import STAGE_KEY, Table, built_in_tables, declare, declared_tables, declared_views
from .workspace import Workspace

_LOAD_BYTES = 256 << 20
_LATEST = """CREATE VIEW latest."{name}" AS
SELECT s.path, s.stage, {own} FROM raw.path_recipes s JOIN raw."{name}" t USING (recipe, sha256)
QUALIFY row_number() OVER (PARTITION BY s.path, s.stage ORDER BY s.precedence DESC, t.shard) = 1"""
LIST_OWN_TABLES = """SELECT schema_name, table_name FROM duckdb_tables()
WHERE schema_name NOT IN ('raw', 'stored', 'latest') AND NOT temporary ORDER BY ALL"""
_Shards = dict[str, tuple[Table, ShardStore, Path]]


@contextmanager
def connect(workspace: Workspace) -> Iterator[Connection]:
    """Yield a connection that sees every finished shard. It is for reading; close it soon."""
    if workspace.is_outdated:  # It could not be migrated, since it cannot be written.
        with with_items(workspace) as opened:
            yield opened
        return
    connection = _open_current(workspace)
    if connection is None and refresh(workspace):
        connection = _open_current(workspace)
    with connection or _over_shards(workspace) as opened:
        yield opened


def query(
    workspace: Workspace,
    sql: str,
    parameters: Sequence[object] | Mapping[str, object] = (),
    **tables: pa.Table,
) -> pa.Table:
    """Run one query, with `?` or `$name` for each parameter. It can also see `tables`."""

    def attempt() -> pa.Table:
        with connect(workspace) as connection:
            for name, rows in tables.items():
                connection.register(name, rows)
            values = dict(parameters) if isinstance(parameters, Mapping) else list(parameters)
            return connection.sql(sql, params=values).to_arrow_table()

    try:
        return attempt()
    except duckdb.Error as error:
        if _is_damage(error):
            _discard(workspace.database)
        elif not isinstance(error, duckdb.IOException):  # A shard may have just been merged.
            raise
        return attempt()


def copy_fault(workspace: Workspace) -> str | None:
    """Read all of `results.duckdb`, and say what is damaged in it, if anything."""
    try:
        with open_database(workspace.database, read_only=True) as connection:
            for table in declared_tables(workspace) if _is_laid_out(connection, workspace) else ():
                connection.execute(f"SELECT max(hash(t)) FROM raw.{table.name} t").fetchall()
    except duckdb.Error as error:
        return str(error).splitlines()[0] if _is_damage(error) else None
    return None


def deleted_shards(workspace: Workspace) -> list[Path]:
    """List the shards that have gone, and whose rows only `results.duckdb` still has."""
    with (
        suppress(duckdb.IOException),
        open_database(workspace.database, read_only=True) as connection,
    ):
        lost = _lost(connection, workspace, _shards(workspace, ShardStore.listed))
        paths = (workspace.tables / name for name in sorted(lost))
        return [path for path in paths if not path.with_suffix(DAMAGED).exists()]
    return []


def refresh(workspace: Workspace, rebuild: bool = False) -> bool:
    """Load new shards into `results.duckdb`. Return False, and raise nothing, if it is blocked."""
    if not workspace.marker.exists():
        return False
    try:
        with workspace.lock("database").acquire(timeout=0):
            try:
                _load(workspace, rebuild)
            except duckdb.Error as error:
                if not _is_damage(error):
                    raise
                _discard(workspace.database)
                _load(workspace, rebuild)
    except (duckdb.Error, OSError, CutlineError):
        return False
    return True


def restore_shards(workspace: Workspace) -> bool:
    """Write again the shards that only `results.duckdb` has. Return False if it is blocked."""
    return _changed(workspace, lambda connection: _restore(connection, workspace))


def empty_copy(workspace: Workspace) -> bool:
    """Leave only the user's own tables in `results.duckdb`, and no free block with our rows."""
    fresh = workspace.database.with_suffix(".fresh")

    def copy(connection: Connection) -> None:
        _clear(connection)
        [(name,)] = connection.execute("SELECT current_database()").fetchall()
        target = str(fresh).replace("'", "''")
        connection.execute(f"ATTACH '{target}' AS fresh")
        connection.execute(f'COPY FROM DATABASE "{name}" TO fresh; DETACH fresh; CHECKPOINT')

    _discard(fresh)
    if (is_emptied := _changed(workspace, copy)) and workspace.database.exists():
        fresh.replace(workspace.database)
    return is_emptied


def save_own_tables(workspace: Workspace, folder: Path) -> list[Path]:
    """Write each table of the user's as SCHEMA.TABLE.parquet, unless the database is blocked."""
    files = []
    try:
        with open_database(workspace.database, read_only=True) as connection:
            for names in connection.execute(LIST_OWN_TABLES).fetchall():
                parts = (quote(name, safe="").replace(".", "%2E") for name in names)
                file = folder / f"{'.'.join(parts)}.parquet"
                connection.sql(f"FROM {'.'.join(map(_column, names))}").write_parquet(str(file))
                files.append(file)
    except duckdb.Error as error:
        if workspace.database.exists():
            notice(f"Tables of your own in {workspace.database} are passed over: {cause_of(error)}")
    return files


def load_own_table(workspace: Workspace, file: Path) -> None:
    """Undo `save_own_tables`, for one of its files."""
    schema, table = (_column(unquote(part)) for part in file.stem.partition(".")[::2])
    rows = f"read_parquet({_quoted(file)}, hive_partitioning=false)"
    with open_database(workspace.database) as connection:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        connection.execute(f"CREATE TABLE {schema}.{table} AS FROM {rows}")


def _changed(workspace: Workspace, change: Callable[[Connection], object]) -> bool:
    """Change the copy, if there is one. A damaged one goes. Return False if it is blocked."""
    try:
        if workspace.database.exists():
            with open_database(workspace.database) as connection:
                change(connection)
    except duckdb.Error as error:
        if not _is_damage(error):
            return False
        _discard(workspace.database)
    return True


def open_database(target: Path | str, read_only: bool = False) -> Connection:
    connection = duckdb.connect(target, read_only, {"autoinstall_known_extensions": False})
    with suppress(
        duckdb.InvalidInputException
    ):  # In Jupyter without ipywidgets, it is off for good.
        connection.execute("SET enable_progress_bar = false")
    return connection


def _is_damage(error: duckdb.Error) -> bool:
    signs = ("not a valid duckdb", "corrupt", "could not read", "version number", "replaying wal")
    return isinstance(error, duckdb.SerializationException) or any(
        sign in str(error).lower() for sign in signs
    )


def _discard(database: Path) -> None:
    for suffix in ("", ".wal"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)


def _layout(workspace: Workspace) -> str:
    """A hash of every table's and view's definition. The copy is made afresh when it changes."""
    tables = [
        (t.name, str(t.schema), t.key, t.derived, t.bundled and file_sha256(t.bundled))
        for t in declared_tables(workspace)
    ]
    return digest([tables, declared_views()])


def _shards(
    workspace: Workspace, paths: Callable[[ShardStore], list[Path]] = ShardStore.paths
) -> _Shards:
    shards: _Shards = {}
    for table in declared_tables(workspace):
        for store in table.stores(workspace):
            folder = store.folder.relative_to(workspace.tables).as_posix()
            shards |= {f"{folder}/{path.name}": (table, store, path) for path in paths(store)}
    return shards


def _is_laid_out(connection: Connection, workspace: Workspace) -> bool:
    with suppress(duckdb.CatalogException):
        return connection.execute("FROM raw.layout").fetchall() == [(_layout(workspace),)]
    return False


def _loaded(connection: Connection) -> set[str]:
    """Name the shards in the copy."""
    with suppress(duckdb.CatalogException):
        return {name for (name,) in connection.execute("FROM raw.shards").fetchall()}
    return set()


def _open_current(workspace: Workspace) -> Connection | None:
    try:
        connection = open_database(workspace.database, read_only=True)
    except duckdb.Error:
        return None
    with suppress(duckdb.Error):
        if _is_laid_out(connection, workspace) and _loaded(connection) == _shards(workspace).keys():
            return connection
    connection.close()
    return None


def _load(workspace: Workspace, rebuild: bool) -> None:
    with open_database(workspace.database) as connection:
        loaded, shards = _loaded(connection), _restore(connection, workspace)
        rebuild = rebuild or not _is_laid_out(connection, workspace)
        connection.begin()
        if rebuild:
            loaded = set()
            _define(connection, workspace, {})
            connection.execute(
                "CREATE TABLE raw.layout AS SELECT ? AS digest", [_layout(workspace)]
            )
            connection.execute("CREATE TABLE raw.shards (name VARCHAR)")
        for table in declared_tables(workspace):
            if gone := [n for n in loaded - shards.keys() if n.startswith(f"{table.name}/")]:
                _unload(connection, table, gone)
            new = {n: s for n, s in shards.items() if s[0].name == table.name and n not in loaded}
            _insert(connection, table, new)
        connection.commit()


def _lost(connection: Connection, workspace: Workspace, shards: _Shards) -> dict[str, Table]:
    """Name the shards of the copy that have gone, and whose rows no merge has kept."""
    loaded, lost = _loaded(connection), dict[str, Table]()
    tables = {table.name: table for table in declared_tables(workspace)}
    gone = sorted(loaded - shards.keys())
    for name, names in groupby(gone, lambda shard: shard.partition("/")[0]):
        rows = connection.sql(f"SELECT * EXCLUDE shard FROM raw.{name} LIMIT 0")
        # A plug-in's folder may have gone whole, and the declaration of its columns with it.
        table = tables.get(name) or Table(name, rows.to_arrow_table().schema, STAGE_KEY)
        new = (
            s.read_shard(p, t.key)
            for n, (t, s, p) in shards.items()
            if t.name == name and n not in loaded
        )
        empty = table.schema.empty_table().select(table.key)
        connection.register("new", pa.concat_tables([empty, *filter(None, new)]))
        same = " AND ".join(f"t.{key} IS NOT DISTINCT FROM o.{key}" for key in table.key)
        found = connection.execute(
            f"""SELECT DISTINCT shard FROM (FROM raw.{name} WHERE shard IN (FROM unnest($1))) t
            ANTI JOIN new o ON {same}
            WHERE NOT EXISTS (
                FROM raw.{name} o WHERE {same} AND o.shard NOT IN (FROM unnest($1))
            )""",
            [list(names)],
        ).fetchall()
        lost |= {shard: table for (shard,) in found}
    return lost


def _restore(connection: Connection, workspace: Workspace) -> _Shards:
    """Write damaged and deleted shards again from the copy's rows, and list all that there are."""
    shards = _shards(workspace)
    lost = _lost(connection, workspace, shards)
    for name, table in lost.items():
        if table.is_staged:
            declare(workspace, table)
        path = workspace.tables / name
        found = connection.sql(f"FROM raw.{table.name} WHERE shard = ?", params=[name])
        ShardStore(path.parent, table.schema, table.key).write(found.to_arrow_table(), path)
        if (damaged := path.with_suffix(DAMAGED)).exists():
            damaged.unlink()
        else:
            notice(f"{path} was deleted, and is restored from {workspace.database.name}.")
    return _shards(workspace) if lost else shards


def _unload(connection: Connection, table: Table, names: list[str]) -> None:
    for target, column in ((table.name, "shard"), ("shards", "name")):
        connection.execute(f"DELETE FROM raw.{target} WHERE {column} IN (FROM unnest(?))", [names])


def _insert(connection: Connection, table: Table, shards: _Shards) -> None:
    """Go through Arrow, which checks each page's checksum, in batches of bounded size."""
    batch: dict[str, pa.Table] = {}
    size = 0
    for number, (name, (_, store, path)) in enumerate(shards.items(), 1):
        if (rows := store.read_shard(path)) is not None:
            batch[name] = rows.append_column("shard", pa.repeat(name, len(rows)))
            size += batch[name].nbytes
        if batch and (size > _LOAD_BYTES or number == len(shards)):
            connection.register("batch", pa.concat_tables(batch.values()))
            connection.execute(
                f"INSERT INTO raw.{table.name} SELECT {table.raw_columns} FROM batch"
            )
            connection.execute("INSERT INTO raw.shards FROM unnest(?)", [list(batch)])
            batch, size = {}, 0


def with_items(workspace: Workspace) -> Connection:
    """Open a workspace of an earlier format, with the rows that its migration adds, in memory."""
    shards = _shards(workspace)
    if any(table is ITEM_PLACES for table, _, _ in shards.values()):
        return _over_shards(workspace)
    connection = open_database(":memory:")
    _define(connection, workspace, {n: s for n, s in shards.items() if s[0] is not ENTRY_ITEMS})
    connection.execute((Path(__file__).parent / "migration.sql").read_text(encoding="utf-8"))
    return connection


def _over_shards(workspace: Workspace) -> Connection:
    connection = open_database(":memory:")
    _define(connection, workspace, _shards(workspace))
    return connection


def _define(connection: Connection, workspace: Workspace, shards: _Shards) -> None:
    """Create the tables and views: empty, or reading from `shards` where they lie."""
    _clear(connection)
    tables = declared_tables(workspace)
    for table in tables:
        name, kind, rows = f'"{table.name}"', "TABLE", "SELECT *, '' AS shard FROM first_rows"
        connection.register("first_rows", _bundled_rows(table))
        if paths := [_quoted(path) for t, _, path in shards.values() if t.name == table.name]:
            # The empty table supplies the columns that every shard is too old to have.
            connection.execute(f"CREATE TABLE raw.no_{table.name} AS {rows}")
            options = "filename='shard', hive_partitioning=false, union_by_name=true"
            kind, rows = "VIEW", f"FROM raw.no_{table.name} UNION ALL BY NAME "
            rows += f"FROM read_parquet([{', '.join(paths)}], {options})"
        connection.execute(f"CREATE {kind} raw.{name} AS SELECT {table.raw_columns} FROM ({rows})")
        connection.unregister("first_rows")
        key, own = (", ".join(map(_column, part)) for part in (table.key, table.schema.names))
        connection.execute(
            f"CREATE VIEW stored.{name} AS SELECT {own} FROM raw.{name} "
            f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY shard) = 1"
        )
    first, *others = declared_views()
    connection.execute(first)
    for table in (table for table in tables if table.is_staged):
        own = ", ".join(f"t.{_column(name)}" for name in table.schema.names)
        connection.execute(_LATEST.format(name=table.name, own=own))
        if table not in built_in_tables():
            connection.execute(
                f'CREATE OR REPLACE VIEW "{table.name}" AS FROM latest."{table.name}"'
            )
    for views in others:
        connection.execute(views)


def _clear(connection: Connection) -> None:
    for schema in ("latest", "stored", "raw"):
        connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}")


def _column(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _bundled_rows(table: Table) -> pa.Table:
    if table.bundled is None:
        return table.schema.empty_table()
    from pyarrow import csv

    options = csv.ConvertOptions(
        column_types=table.schema, include_columns=table.schema.names, strings_can_be_null=True
    )
    return csv.read_csv(table.bundled, convert_options=options)


def _quoted(path: Path) -> str:
    """A view takes no parameters, and DuckDB reads a file name as a pattern."""
    literal = "".join(f"[{letter}]" if letter in "*?[" else letter for letter in str(path))
    return "'" + literal.replace("'", "''") + "'"
