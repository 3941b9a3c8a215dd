"""Finds the files that hold any of some texts, whether plainly, compressed or in their names."""

import json
import shutil
from tempfile import TemporaryDirectory

import duckdb
import pyarrow.parquet as pq


def holders(folder, *secrets):
    """Search every byte, every decoded shard, and every table of a DuckDB file."""
    forms = {form for one in secrets for form in (one, json.dumps(one)[1:-1])}
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if _holds(path, str(path.relative_to(folder)), forms)]


def _holds(path, name, secrets):
    data, decoded = path.read_bytes(), ""
    if data[:4] == data[-4:] == b"PAR1":  # Whatever it is called: it may be a leftover.
        try:
            decoded = str(pq.ParquetFile(path).read().to_pylist())
        except (OSError, ValueError):
            return True  # Nobody can say what is in it.
    elif data[8:12] == b"DUCK":
        # A copy, since this process may have the file open.
        with TemporaryDirectory() as own, duckdb.connect(shutil.copy(path, own)) as database:
            tables = database.sql("SELECT schema_name, table_name FROM duckdb_tables()").fetchall()
            decoded = str(
                [database.sql(f'FROM "{s}"."{t}"').to_arrow_table().to_pylist() for s, t in tables]
            )
    data += f"{name}\n{decoded}".encode(errors="replace")
    return any(secret.encode() in data for secret in secrets)
