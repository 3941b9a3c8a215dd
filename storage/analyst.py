"""Runs a user's own query, which may read anything and change nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

import duckdb
from duckdb import DuckDBPyConnection as Connection

from cutline.errors import CutlineError, UsageError, unknown_name

from .database import connect
from .workspace import Workspace

Format = Literal["rows", "arrow", "pandas"]
Params = Sequence[object] | Mapping[str, object] | None

_EXPLAIN = re.compile(r"explain\s+(analy[sz]e\s+)?", re.IGNORECASE)
_READS = re.compile(r"(select|from|with|pivot|\()", re.IGNORECASE)


def sql(
    query: str,
    workspace: str | Path | None = None,
    *,
    params: Params = None,
    format: Format = "rows",
) -> Any:
    """Run a read-only query over the workspace's views.

    `params` are the values of its `?` or its `$name`s. The result is a list of dictionaries, or
    by `format` an Arrow table, or a pandas data frame.
    """
    if format not in get_args(Format):
        raise unknown_name("format", format, get_args(Format))
    if format == "pandas" and not find_spec("pandas"):
        raise UsageError("A data frame needs pandas. Run `pip install pandas`.")
    with reading(Workspace.open(workspace), query) as database:
        if format == "rows":
            names, rows = streamed(database, query, params)
            return [dict(zip(names, row, strict=True)) for row in rows]
        found = database.sql(query, params=params)
        return found.df() if format == "pandas" else found.to_arrow_table()


def streamed(database: Connection, sql: str, params: Params) -> tuple[list[str], Iterator[Any]]:
    """Return a query's column names, and its rows as a stream."""
    cursor = database.execute(sql, params)
    batches = iter(lambda: cursor.fetchmany(2048), [])
    return [column[0] for column in cursor.description], chain.from_iterable(batches)


@contextmanager
def reading(workspace: Workspace, sql: str) -> Iterator[Connection]:
    """Yield a connection on which to run this query. Its mistakes get plain errors."""
    with connect(workspace) as database:
        try:
            _require_reading(sql)
            yield database
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise CutlineError(
                f"{_brief(error)}\nIf that file is the workspace's, run `cutline doctor --repair`."
            ) from None
        except duckdb.CatalogException as error:
            if "Table with name" not in str(error):
                raise UsageError(_brief(error)) from None
            views = database.execute("SHOW TABLES").fetchall()
            names = ", ".join(name for (name,) in views)
            raise UsageError(f"{str(error).splitlines()[0]} Choose from: {names}.") from None
        except duckdb.Error as error:
            raise UsageError(_brief(error)) from None


def _require_reading(sql: str) -> None:
    """A read-only connection would still let COPY and ATTACH write files."""
    statements = duckdb.extract_statements(sql)
    if not statements:
        raise UsageError('The query is empty. Try: cutline sql "FROM captions LIMIT 5"')
    # A PIVOT is several statements, or one of a kind of its own, depending on DuckDB's version.
    for statement in statements:
        starts = [at for at, kind in duckdb.tokenize(statement.query) if kind.name != "comment"]
        text = statement.query.encode()[starts[0] :].decode() if starts else ""
        if statement.type == duckdb.StatementType.EXPLAIN and (prefix := _EXPLAIN.match(text)):
            _require_reading(text[prefix.end() :])
        elif statement.type != duckdb.StatementType.SELECT and not (
            statement.type.name in ("MULTI", "CREATE") and (not text or _READS.match(text))
        ):
            raise UsageError(
                "`cutline sql` only reads: give it a SELECT. "
                "To save its rows, redirect --format csv or use `cutline export`."
            )


def _brief(error: duckdb.Error) -> str:
    lines = str(error).split("\n\nLINE")[0].splitlines()
    return "\n".join(line.strip() for line in lines[:2] if line.strip())
