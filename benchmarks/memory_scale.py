"""Indexes and searches large synthetic memories, and measures recall on real vectors.

python benchmarks/memory_scale.py DATA/vectors --sizes 300000 --sizes 3000000

A synthetic sentence's vector is a blend of three real ones, so that it lies where text does.
Queries are always real image vectors: those of Flickr8k's test photos.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer
from measuring import alone, hardware, seconds

from cutline.memory.derive import open_searchable
from cutline.memory.search import Memory
from cutline.storage.index import VectorIndex
from cutline.storage.memories import SENTENCES, Manifest, StoredMemory, open_memory
from cutline.tasks.memory import index_memory
from cutline.vectors import Vectors, normalise, quantise

TEXTS = ("flickr8k-train-captions.parquet", "coco-captions-40k.parquet")
NEIGHBOURS = 128
SHARD = 30_000


def embeddings(table: pa.Table) -> Vectors:
    column = table["embedding"].combine_chunks()
    return normalise(np.asarray(column.flatten()).reshape(len(column), -1))


def recall(queries: Vectors, found: list[Vectors], parts: list) -> float:
    """The share of the exact top 5 that was found. A sentence that ties with the fifth counts."""
    best = np.concatenate([np.partition(queries @ normalise(p).T, -5)[:, -5:] for p in parts], 1)
    fifth = np.sort(best)[:, -5] - 1e-6
    hits = [
        (rows[:5] @ q >= least).mean() for rows, q, least in zip(found, queries, fifth, strict=True)
    ]
    return float(np.mean(hits))


def write_synthetic(memory: StoredMemory, size: int, texts: list[str], real: Vectors) -> None:
    random, centre = np.random.default_rng(0), real.mean(axis=0)
    for first in range(0, size, SHARD):
        count = min(SHARD, size - first)
        main, *others = random.integers(len(real), size=(3, count))
        blend = 0.8 * (real[main] - centre) + 0.42 * (
            real[others[0]] + real[others[1]] - 2 * centre
        )
        vectors = quantise(centre + blend)
        columns = [
            random.integers(2**63, size=count, dtype=np.uint64),
            [f"{texts[at]} {first + n}" for n, at in enumerate(main)],
            [False] * count,
            [row.tobytes() for row in vectors],
            [row.tobytes() for row in vectors[:, :384]],
        ]
        memory.shards.write(pa.table(columns, schema=SENTENCES))


def index(memory: StoredMemory) -> float:
    return seconds(lambda: index_memory(memory, ()))


def search(folder: Path, queries: Vectors) -> tuple[float, list[Vectors]]:
    """Retrieve as a captioner does: 128 texts with their vectors, 32 photos a call."""
    memory, nearest = Memory.open([open_memory("synthetic", folder)]), []

    def retrieve() -> None:
        for at in range(0, len(queries), 32):
            nearest.extend(
                n.vectors[:5].copy() for n in memory.retrieve(queries[at : at + 32], NEIGHBOURS)
            )

    return 1000 * seconds(retrieve) / len(queries), nearest


def main(
    vectors: Path, sizes: list[int] = (300_000, 3_000_000), scratch: Path | None = None
) -> None:
    tables = [pq.read_table(vectors / name, columns=["text", "embedding"]) for name in TEXTS]
    texts = [text for table in tables for text in table["text"].to_pylist()]
    real = np.concatenate([embeddings(table) for table in tables])
    images = pq.read_table(vectors / "flickr8k-images.parquet")
    test = (vectors.parent / "flickr8k" / "Flickr_8k.testImages.txt").read_text().split()
    queries = embeddings(images.filter(np.isin(images["file_name"].to_pylist(), test)))
    print(f"{hardware()}; {len(queries)} real image queries")

    rows = quantise(real[np.random.default_rng(0).permutation(len(real))])
    found = normalise(rows)[VectorIndex.build(rows, exact=False).search(queries, NEIGHBOURS)[:, :5]]
    print(f"{len(rows)} real sentences: recall of the top 5 {recall(queries, found, [rows]):.3f}")

    print("| Synthetic sentences | Indexing, s | GB | Search, ms a photo | GB | Recall |")
    for size in sizes:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            memory = StoredMemory("synthetic", Path(folder), Manifest("encoder", "sentences"))
            write_synthetic(memory, size, texts, real)
            indexing, indexing_peak = alone(index, memory)
            (searching, found), searching_peak = alone(search, memory.folder, queries)
            stored = open_searchable(open_memory("synthetic", memory.folder)).vectors
            parts = (stored[at : at + SHARD] for at in range(0, size, SHARD))
            print(
                f"| {size:,} | {indexing:.0f} | {indexing_peak:.1f} | {searching:.1f} "
                f"| {searching_peak:.2f} | {recall(queries[:200], found[:200], parts):.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
