"""How far review has come, as `cutline status` and the report show it."""

from typing import Any

from cutline.formats.locations import below, shared_folder
from cutline.storage.database import query
from cutline.storage.workspace import Workspace


def review_progress(home: Workspace) -> list[dict[str, Any]]:
    """The rows of the view `review_progress`, with each folder named from the one above all."""
    rows: list[dict[str, Any]] = query(home, "FROM review_progress").to_pylist()
    folders = [row for row in rows if row["per"] == "folder"]
    root = shared_folder([row["name"] for row in folders])
    for row in folders:
        row["name"] = below(row["name"], root)
    return rows
