"""A memory in searchable form, derived from its shards: indexes, frequencies and a ridge.

Rows are sorted by key. That order does not depend on how the memory was built, and is a random
one, so the first n rows are a fair sample.
"""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from cutline import starter
from cutline.errors import CutlineError
from cutline.models.sharing import shared
from cutline.storage.index import ON_DEVICE_UP_TO, DeviceIndex, Rows, VectorIndex, open_rows
from cutline.storage.memories import EMPTY, StoredMemory
from cutline.vectors import Vectors, as_matrix, normalise

from .ngrams import Frequencies

STATISTICS = "statistics.safetensors"
SAMPLE = 100_000
"""Larger memories are fitted on this many of their sentences."""

_RIDGE_PENALTY = 1.0
_TEXT, _INDEX = "text.arrow", "index.faiss"
_VECTORS = ("embedding", "sentence_embedding")
_PHOTO, _PHOTO_INDEX = "photo_embedding", "photos.faiss"
_HASHED_TOGETHER = 65_536


@dataclass(frozen=True)
class Ridge:
    """A linear map from Sentence-BERT's space to the image-text encoder's."""

    weights: Vectors
    bias: Vectors

    @classmethod
    def fit(cls, sentence_vectors: Vectors, vectors: Vectors) -> "Ridge":
        centre, target = sentence_vectors.mean(axis=0), vectors.mean(axis=0)
        centred = sentence_vectors - centre
        gram = centred.T @ centred + _RIDGE_PENALTY * np.eye(centred.shape[1])
        weights = np.linalg.solve(gram, centred.T @ (vectors - target)).astype(np.float32)
        return cls(weights, target - centre @ weights)

    def predict(self, sentence_vectors: Vectors) -> Vectors:
        """Map [n, Sentence-BERT's width] to unit vectors [n, the encoder's width]."""
        return normalise(sentence_vectors @ self.weights + self.bias)


@dataclass(frozen=True)
class Statistics:
    frequencies: Frequencies
    ridge: Ridge

    @classmethod
    def fit(cls, texts: Sequence[str], sentence_vectors: Vectors, vectors: Vectors) -> "Statistics":
        return cls(Frequencies.count(texts), Ridge.fit(sentence_vectors, vectors))

    def save(self, folder: Path) -> None:
        arrays = {
            "sentences": np.array([self.frequencies.sentences]),
            "hashes": self.frequencies.hashes,
            "counts": self.frequencies.counts,
            "weights": self.ridge.weights.astype(np.float16),
            "bias": self.ridge.bias,
        }
        (folder / STATISTICS).write_bytes(save(arrays))

    @classmethod
    def load(cls, folder: Path) -> "Statistics":
        arrays = load_file(folder / STATISTICS)
        frequencies = Frequencies(int(arrays["sentences"][0]), arrays["hashes"], arrays["counts"])
        return cls(frequencies, Ridge(arrays["weights"].astype(np.float32), arrays["bias"]))


@dataclass(frozen=True)
class Searchable:
    text: pa.Table
    """`text` and `sampled`, in one chunk."""
    vectors: Rows
    sentence_vectors: Rows | None
    """Sentence-BERT vectors, unless they are made on demand."""
    index: VectorIndex | DeviceIndex
    statistics: Statistics
    photos: "tuple[VectorIndex, Rows] | None" = None
    """In a learned memory, the vector of each sentence's own photo."""
    generalise: Callable[[str], str] | None = None
    """If given, it takes names, dates and numbers out of what is retrieved."""

    def first(self, count: int) -> "Searchable":
        """Return a memory of only `count` of the sentences."""
        if count >= len(self.text):
            return self
        vectors = self.vectors[:count]
        index = VectorIndex.build(vectors)
        return replace(self, text=self.text[:count], vectors=vectors, index=index)

    def on(self, device: str, memory: StoredMemory) -> "Searchable":
        """Search on a GPU, if there is one and this, opened from `memory`, takes little room."""
        if device == "cpu" or len(self.text) > ON_DEVICE_UP_TO:
            return self
        return replace(self, index=shared(_device_index, memory, len(self.text), device))


def _device_index(memory: StoredMemory, count: int, device: str) -> DeviceIndex:
    return DeviceIndex(open_searchable(memory).vectors[:count], device)


def index_folder(memory: StoredMemory) -> Path:
    return memory.folder / "index" / memory.manifest.fingerprint


def memory_lock(memory: StoredMemory) -> FileLock:
    """Held while a memory's shards or index change."""
    memory.folder.mkdir(parents=True, exist_ok=True)
    return FileLock(memory.folder / ".lock", is_singleton=True)


def derive(memory: StoredMemory) -> StoredMemory:
    """Index the shards as they are now. Returns the memory with its new size and fingerprint."""
    staging = memory.folder / "index" / ".building"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    if memory.manifest.learned and not len(memory.shards.read(["key"])):
        emptied = replace(memory.manifest, sentences=0, fingerprint=EMPTY)
        return _install(staging, memory, replace(memory, manifest=emptied))
    text, arrays = _sorted_rows(memory, staging)
    vectors, sentence_vectors = (arrays[name] for name in _VECTORS)
    if _PHOTO in arrays:
        VectorIndex.build(arrays[_PHOTO]).save(staging / _PHOTO_INDEX)
    with pa.ipc.new_file(str(staging / _TEXT), text.schema) as writer:
        writer.write_table(text)
    VectorIndex.build(vectors).save(staging / _INDEX)
    texts = text["text"][:SAMPLE].to_pylist()
    Statistics.fit(texts, normalise(sentence_vectors[:SAMPLE]), normalise(vectors[:SAMPLE])).save(
        staging
    )

    fingerprint = _fingerprint(text, list(arrays.values()))
    derived = replace(
        memory, manifest=replace(memory.manifest, sentences=len(text), fingerprint=fingerprint)
    )
    return _install(staging, memory, derived)


def _install(staging: Path, memory: StoredMemory, derived: StoredMemory) -> StoredMemory:
    # The index before this one stays, for runs that were planned on it.
    for folder in staging.parent.iterdir():
        if folder == index_folder(derived) or folder not in (staging, index_folder(memory)):
            shutil.rmtree(folder)
    staging.rename(index_folder(derived))
    return derived


def open_searchable(memory: StoredMemory) -> Searchable:
    """Map a memory's index, deriving it again if it is missing or unreadable."""
    if memory.name == starter.NAME:
        rows = pq.ParquetFile(starter.SENTENCES).read(["text", "sampled", "embedding"])
        vectors = as_matrix(rows["embedding"])
        text = rows.select(["text", "sampled"]).combine_chunks()
        return Searchable(
            text, vectors, None, DeviceIndex(vectors, "cpu"), Statistics.load(memory.folder)
        )
    try:
        return _map(memory)
    except Exception:  # Arrow, NumPy, FAISS and safetensors each have errors of their own.
        with memory_lock(memory):
            if derive(memory).manifest.fingerprint != memory.manifest.fingerprint:
                raise CutlineError(
                    f"Memory {memory.name!r} has lost its index, and its shards have changed. "
                    "Run its `cutline memory build` again."
                ) from None
        return _map(memory)


def _map(memory: StoredMemory) -> Searchable:
    folder, learned = index_folder(memory), memory.manifest.learned
    text = pa.ipc.open_file(pa.memory_map(str(folder / _TEXT))).read_all()
    vectors, sentence_vectors = (open_rows(folder / f"{name}.npy") for name in _VECTORS)
    photos = None
    if learned:
        rows = open_rows(folder / f"{_PHOTO}.npy")
        photos = VectorIndex.open(folder / _PHOTO_INDEX, rows), rows
    index = VectorIndex.open(folder / _INDEX, vectors)
    return Searchable(text, vectors, sentence_vectors, index, Statistics.load(folder), photos)


def _sorted_rows(memory: StoredMemory, folder: Path) -> tuple[pa.Table, dict[str, NDArray[Any]]]:
    """Write the vectors into mapped files a shard at a time, so they need not fit in memory."""
    text = memory.shards.read(["key", "text", "sampled"])
    if not len(text):
        raise CutlineError(f"Memory {memory.name!r} has no sentences. Give it a corpus with words.")
    text = text.cast(text.schema.set(1, pa.field("text", pa.large_string())))
    text = text.sort_by("key").combine_chunks()
    keys, placed = text["key"].to_numpy(), np.zeros(len(text), bool)
    arrays: dict[str, NDArray[Any]] = {}
    names = [*_VECTORS, _PHOTO] if memory.manifest.learned else _VECTORS
    for shard in memory.shards.scan(["key", *names]):
        places = np.searchsorted(keys, shard["key"].to_numpy())
        fresh = ~placed[places]
        placed[places] = True
        for name in names:
            rows = as_matrix(shard[name])
            if name not in arrays:
                arrays[name] = _new_array(folder / f"{name}.npy", len(keys), rows.shape[1])
            arrays[name][places[fresh]] = rows[fresh]
    return text, arrays


def _new_array(path: Path, count: int, width: int) -> NDArray[np.int8]:
    # Really written, not sparse: a mapped write that finds the disk full would kill the process.
    np.save(path, np.broadcast_to(np.int8(0), (count, width)))
    mapped: NDArray[np.int8] = np.load(path, mmap_mode="r+")
    return mapped


def _fingerprint(text: pa.Table, arrays: list[NDArray[Any]]) -> str:
    hasher = hashlib.sha256()
    for at in range(0, len(text), _HASHED_TOGETHER):
        part = slice(at, at + _HASHED_TOGETHER)
        hasher.update("\n".join(text["text"][part].to_pylist()).encode())
        for array in (text["sampled"][part].to_numpy(), *(rows[part] for rows in arrays)):
            hasher.update(array.tobytes())
    return hasher.hexdigest()[:16]
