"""Fills a workspace with made-up archives, as runs would have left them."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cutline.archive.changes import Scope, changes_table
from cutline.storage.runs import Run
from cutline.storage.schema.captions import RESULTS
from cutline.storage.vectors import VectorStore
from cutline.storage.workspace import Workspace

_SHARD = 100_000
_WORDS = np.array(["a", "dog", "woman", "child", "runs", "sits", "on", "the", "red", "street"])


def record_run(
    home: Workspace,
    run: Run,
    paths: Sequence[str],
    stamps: Sequence[str] | None = None,
    vectors: VectorStore | None = None,
    sighted: bool = True,
) -> None:
    """Store a run that captioned `paths`. Rows have no evidence, and vectors are 8 wide."""
    run.save(home)
    random = np.random.default_rng(len(paths))
    captions = pa.array(
        " ".join(words) for words in random.choice(_WORDS, (min(len(paths), 50_000), 9))
    )
    for at in range(0, len(paths), _SHARD):
        part = paths[at : at + _SHARD]
        count, hashes = len(part), [hashlib.sha256(path.encode()).hexdigest() for path in part]
        given = {
            "recipe": pa.repeat(run.recipe, count),
            "sha256": hashes,
            "run_id": pa.repeat(run.run_id, count),
            "caption": captions.take(random.integers(len(captions), size=count)),
            "confidence": random.random(count).round(4),
        }
        columns = [given.get(f.name, pa.nulls(count, f.type)) for f in RESULTS.schema]
        RESULTS.append(home, pa.table(columns, schema=RESULTS.schema), run.recipe)
        if vectors:
            vectors.add(hashes, random.normal(size=(count, 8)))
        if sighted:
            marks = stamps[at : at + _SHARD] if stamps else ["1:1/1"] * count
            rows = [(p, "image", m, h, None) for p, m, h in zip(part, marks, hashes, strict=True)]
            Scope(run.scope, archive=True).record(home, run.run_id, changes_table(rows))
    run.ended("completed").save(home)
