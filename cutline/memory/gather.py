"""Streams corpora into a memory's shards, embedding only the sentences that are new."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cutline.configs.settings import EncoderSettings, Settings
from cutline.errors import UsageError
from cutline.formats.corpora import CorpusBatch, check_corpus, read_corpus
from cutline.formats.released_memory import TOKENS, is_released_memory, read_released_memory
from cutline.language.words import split_paragraph, words
from cutline.models.hub import ModelFiles, locate, weights_digest
from cutline.models.spec import EncoderSpec, encoder_spec
from cutline.storage.memories import EMPTY, MANIFEST, SENTENCES, Manifest, StoredMemory, open_memory
from cutline.storage.workspace import Workspace, check_name
from cutline.vectors import SAME_ENCODER_COSINE, normalise, quantise

# A shard is the most that an interruption can cost: about a minute on two cores.
_SHARD_TO_EMBED = 512
_SHARD_WITH_VECTORS = 8192
_CHECKED_SAMPLE = 8


@dataclass
class MemorySummary:
    name: str
    sentences: int = 0
    added: int = 0
    already_stored: int = 0
    duplicates: int = 0
    wordless: int = 0

    def __str__(self) -> str:
        return (
            f"Memory {self.name} holds {self.sentences:,} sentences: {self.added:,} added, "
            f"{self.already_stored:,} already stored, {self.duplicates:,} duplicates dropped"
            + (f", {self.wordless:,} without a word dropped." if self.wordless else ".")
        )


@dataclass(frozen=True)
class Encoders:
    text: EncoderSpec
    sentences: ModelFiles | None
    """Sentence-BERT, if its vectors are wanted too."""


@dataclass(frozen=True)
class Source:
    """A corpus, for a worker that cannot look at it."""

    path: Path
    is_released: bool


def prepare_memory(
    home: Workspace, name: str, settings: Settings, learned: bool = False
) -> tuple[StoredMemory, EncoderSpec]:
    """Check that the memory is new, or of this kind and these encoders."""
    encoder, folder = settings.encoder, home.memories / check_name("memory", name)
    manifest = Manifest(
        encoder.name, encoder.sentences, 0, EMPTY if learned else "", learned=learned
    )
    stored = as_stored(StoredMemory(name, folder, manifest))
    if stored.manifest.learned != learned:
        maker = "cutline memory build" if learned else "cutline learn"
        raise UsageError(f"Memory {name!r} was made by `{maker}`. Choose another name.")
    stored.require_encoders(encoder)
    spec = encoder_spec(encoder.name, encoder.precision, settings.run)
    manifest = replace(
        manifest,
        encoder_weights=weights_digest(spec.folder),
        sentence_weights=weights_digest(locate(encoder.sentences).folder),
    )
    home.create()
    return StoredMemory(name, folder, manifest), spec


def as_stored(memory: StoredMemory) -> StoredMemory:
    """Return the memory as it is stored. One with no shard yet is bound to no encoder."""
    exists = (memory.folder / MANIFEST).exists() and memory.shards.listed()
    return open_memory(memory.name, memory.folder) if exists else memory


def sentence_key(text: str) -> int:
    """Sentences that differ only in case, spacing or punctuation share a key."""
    spelled = " ".join(words(text)).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(spelled, digest_size=8).digest())


def check_sources(sources: Sequence[Path], column: str | None, encoder: EncoderSettings) -> None:
    """Refuse a missing or empty corpus, or another encoder's vectors, before any model loads."""
    if not sources:
        raise UsageError("Name at least one corpus file.")
    for source in sources:
        named = None if is_released_memory(source) else check_corpus(source, column)
        if named and named != encoder.name:
            raise UsageError(
                f"{source} holds vectors of {named}, not of {encoder.name}. "
                f"Pass --set encoder.name={named}, or give the text without its vectors."
            )


def stored_keys(memory: StoredMemory) -> set[int]:
    return {key for shard in memory.shards.scan(["key"]) for key in shard["key"].to_pylist()}


def corpus_keys(corpora: Iterable[tuple[Path, str | None]]) -> set[int]:
    """The keys of a memory that is built from these files, each with its column."""
    batches = (batch for corpus in corpora for batch in _sentences(*corpus))
    return {sentence_key(text) for batch in batches for text in batch.texts} - {_WORDLESS}


def _sentences(source: Path, column: str | None) -> Iterator[CorpusBatch]:
    released = is_released_memory(source)
    for batch in read_released_memory(source) if released else read_corpus(source, column):
        if batch.vectors is None:
            batch = replace(batch, texts=[s for t in batch.texts for s in split_paragraph(t)])
        yield batch


def new_sentences(
    memory: StoredMemory, sources: Sequence[Path], column: str | None, counts: MemorySummary
) -> Iterator[tuple[Source, CorpusBatch]]:
    """Yield shard-sized batches of the sentences that the memory lacks, counting the others."""
    stored, seen = stored_keys(memory), set[int]()
    for source in sources:
        described = Source(source, is_released_memory(source))
        for batch in _sentences(source, column):
            fresh = []
            for at, text in enumerate(batch.texts):
                key = sentence_key(text)
                if key == _WORDLESS:
                    counts.wordless += 1
                elif key in seen:
                    counts.duplicates += 1
                elif key in stored:
                    counts.already_stored += 1
                else:
                    fresh.append(at)
                seen.add(key)
            counts.added += len(fresh)
            size = _SHARD_TO_EMBED if batch.vectors is None else _SHARD_WITH_VECTORS
            for start in range(0, len(fresh), size):
                part = fresh[start : start + size]
                vectors = None if batch.vectors is None else batch.vectors[part]
                texts = [batch.texts[at] for at in part]
                yield described, CorpusBatch(texts, vectors, batch.encoder, batch.sampled)


def embed_sentences(encoders: Encoders, source: Source, batch: CorpusBatch) -> pa.Table:
    """Return the rows of one shard."""
    from cutline.models.texts import load_sentence_encoder, load_text_encoder

    spec = encoders.text
    if batch.vectors is None:
        vectors = load_text_encoder(spec).embed(batch.texts)
    else:
        vectors = normalise(batch.vectors)
        _check_vectors(source, batch.texts, vectors, spec)
    sentence_vectors = pa.nulls(len(batch.texts), pa.binary())
    if encoders.sentences:
        encoder = load_sentence_encoder(encoders.sentences.name, spec.device, spec.dtype)
        sentence_vectors = as_bytes(encoder.embed(batch.texts))
    keys = pa.array(map(sentence_key, batch.texts), pa.uint64())
    columns = [keys, batch.texts, [batch.sampled] * len(keys), as_bytes(vectors), sentence_vectors]
    return pa.table(columns, schema=SENTENCES)


def _check_vectors(
    source: Source, texts: Sequence[str], vectors: NDArray[Any], spec: EncoderSpec
) -> None:
    """Embed a sample of every shard again, so that no part of a file is taken on trust."""
    from cutline.models.texts import load_text_encoder

    if not (np.isfinite(vectors).all() and vectors.any(axis=1).all()):
        raise UsageError(
            f"{source.path} has empty or infinite vectors. Give the text without them."
        )
    sample = np.unique(np.linspace(0, len(texts) - 1, _CHECKED_SAMPLE).astype(int))
    released = source.is_released
    encoder = load_text_encoder(spec, longest=TOKENS) if released else load_text_encoder(spec)
    fresh = encoder.embed([texts[at] for at in sample])
    if fresh.shape[1] != vectors.shape[1]:
        cause = f"they have {vectors.shape[1]} values, not {fresh.shape[1]}"
    elif (least := (fresh * vectors[sample]).sum(axis=1).min()) < SAME_ENCODER_COSINE:
        cause = f"a sample agrees only to a cosine of {least:.2f}"
    else:
        return
    raise UsageError(
        f"The vectors in {source.path} are not those of {spec.name}: {cause}. "
        "Name their encoder with --set encoder.name=NAME, or give the text without them."
    )


def as_bytes(vectors: NDArray[Any]) -> pa.Array:
    return pa.array([row.tobytes() for row in quantise(vectors)], pa.binary())


_WORDLESS = sentence_key("")
