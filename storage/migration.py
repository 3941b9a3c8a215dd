"""Brings a workspace of format 1 to format 2.

Nothing is rewritten or removed. Shards are added, which may be added twice to no effect, and then
the marker changes. So a kill at any point leaves a workspace that the next command migrates.
"""

import json
import re
from collections import defaultdict
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CutlineError
from .atomic import write_text
from .schema.captions import FILE_LOG, RESULTS
from .schema.stages import STAGE_FAILURES
from .workspace import FORMAT_VERSION, Workspace

_CAPTIONERS_FAILURE = re.compile(r"the captioner failed on it \((.*); recipe (\w+)\)", re.DOTALL)


def migrate(workspace: Workspace) -> None:
    """Where nothing can be written, the workspace is still read as it is."""
    with suppress(OSError, CutlineError):
        for recipe, entries in _captioners_failures(workspace).items():
            done = set(RESULTS.store(workspace, recipe).read(["sha256"])[0].to_pylist())
            if rows := [entry for entry in entries if entry["sha256"] not in done]:
                table = pa.Table.from_pylist(rows, STAGE_FAILURES.schema)
                STAGE_FAILURES.store(workspace, recipe).write(table)
        write_text(workspace.marker, json.dumps({"format": FORMAT_VERSION, "since": 1}))


def _captioners_failures(workspace: Workspace) -> dict[str, list[dict[str, str]]]:
    """Format 1 stored them as the state of the file. The next run on that file corrects it."""
    found = defaultdict(list)
    for shard in FILE_LOG.store(workspace).scan(["state", "sha256", "reason", "seen_at", "run_id"]):
        failed = shard.filter((pc.field("state") == "failed") & pc.field("sha256").is_valid())
        for row in failed.to_pylist():
            if told := _CAPTIONERS_FAILURE.fullmatch(row["reason"]):
                entry = f"{int(row['seen_at'].timestamp() * 1e9):020d}-{row['sha256']}"
                own = {"entry": entry, "stage": "caption", "reason": told[1], "recipe": told[2]}
                found[told[2]].append(row | own)
    return found
