"""`cutline sql` as a Python function."""

from pathlib import Path
from typing import Any

from ..storage.analyst import read_rows
from ..storage.workspace import Workspace


def sql(query: str, workspace: str | Path | None = None) -> list[dict[str, Any]]:
    """Run a read-only query over the workspace's views, and return its rows."""
    with read_rows(Workspace.open(workspace), query) as (names, rows):
        return [dict(zip(names, row, strict=True)) for row in rows]
