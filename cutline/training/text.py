"""The text that a model trains on, from files and memories, with the places of its concepts."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cutline.configs.settings import EncoderSettings
from cutline.errors import UsageError
from cutline.formats.corpora import read_corpus
from cutline.formats.remote import local_copy
from cutline.formats.tables import read_table
from cutline.formats.tables.columns import Column
from cutline.hashing import digest, file_sha256
from cutline.language.graphs import SceneGraph, read_graph
from cutline.language.parsers import load_parser
from cutline.language.words import MAX_WORDS, find_phrase, pieces, split_paragraph
from cutline.memory.gather import sentence_key
from cutline.models.hub import locate
from cutline.progress import progress
from cutline.storage.memories import StoredMemory, find_memory, list_memories
from cutline.storage.workspace import Workspace
from cutline.vectors import as_matrix

_PARSED_TOGETHER = 4096
_WITH_ATTRIBUTE = 0.3


@dataclass(frozen=True)
class TrainingText:
    sources: Sequence[Path | StoredMemory]
    column: str | None = None
    encoder: EncoderSettings | None = None
    """What embeds it, for a model that learns from vectors."""

    @property
    def files(self) -> list[Path]:
        return [source for source in self.sources if isinstance(source, Path)]

    @property
    def memories(self) -> list[StoredMemory]:
        return [source for source in self.sources if isinstance(source, StoredMemory)]

    @cached_property
    def recipe(self) -> str:
        """A hash of the text and of what embeds it."""
        contents = [
            file_sha256(source) if isinstance(source, Path) else source.manifest.fingerprint
            for source in self.sources
        ]
        encoder = self.encoder
        embedding = [asdict(encoder), locate(encoder.name).revision] if encoder else [None]
        return digest([contents, self.column, embedding])

    def sentences(self) -> list[str]:
        """Return each sentence once, in an order that depends only on their words."""
        by_key: dict[int, str] = {}
        for source in self.sources:
            for text in self._texts(source):
                by_key.setdefault(sentence_key(text), text)
        return [by_key[key] for key in sorted(by_key)]

    def _texts(self, source: Path | StoredMemory) -> Iterator[str]:
        if isinstance(source, Path):
            for batch in read_corpus(source, self.column):
                yield from (part for text in batch.texts for part in split_paragraph(text))
        else:
            for shard in source.shards.scan(["text"]):
                yield from shard["text"].to_pylist()


def find_sources(sources: Sequence[str | Path], home: Workspace) -> list[Path | StoredMemory]:
    """Resolve files, and names of memories."""
    if not sources:
        raise UsageError("There is nothing to train on. Name a corpus file or a memory.")
    found: list[Path | StoredMemory] = []
    for source in [sources] if isinstance(sources, str | Path) else sources:
        if (path := local_copy(source)).is_file():
            found.append(path)
        elif str(source) in {memory.name for memory in list_memories(home.root)}:
            found.append(find_memory(home, str(source)))
        else:
            raise UsageError(f"{source} is neither a file nor a memory. Check its spelling.")
    return found


def texts_with_vectors(memories: Sequence[StoredMemory]) -> tuple[list[str], NDArray[np.int8]]:
    """Return the memories' sentences, each once, and their image-text vectors."""
    columns = ["key", "text", "embedding"]
    rows = pa.concat_tables(shard for memory in memories for shard in memory.shards.scan(columns))
    _, first = np.unique(rows["key"].to_numpy(), return_index=True)
    texts = rows["text"].to_pylist()
    vectors = np.concatenate([as_matrix(chunk) for chunk in rows["embedding"].chunks])
    return [texts[at] for at in first], vectors[first]


def read_scene_graphs(path: Path) -> list[tuple[str, SceneGraph]]:
    """Read a table with the columns `caption` and `scene_graph`."""
    rows = read_table(path, [Column("caption", ("text",)), Column("scene_graph", ("graph",))])
    found = [(row.text("caption"), read_graph(row.text("scene_graph"))) for row in rows]
    if not any(graph.triplets for _, graph in found):
        raise UsageError(f"{path} holds no scene graphs. Write each as ( cat , lie on , sofa ).")
    return found


@dataclass(frozen=True, slots=True)
class ConceptSpan:
    start: int
    end: int
    has_attribute: bool
    """Whether the word just before it is one of its attributes."""


@dataclass(frozen=True, slots=True)
class Sentence:
    words: tuple[str, ...]
    concepts: tuple[ConceptSpan, ...]

    def draw_concepts(self, keep: float, uniforms: Sequence[float]) -> list[range]:
        """Keep each concept with probability `keep`, sometimes with its attribute."""
        return [
            range(span.start - (span.has_attribute and draw < keep * _WITH_ATTRIBUTE), span.end)
            for span, draw in zip(self.concepts, uniforms, strict=False)
            if draw < keep
        ]


def usable(texts: Sequence[str]) -> list[int]:
    """Return the places of the texts that are caption-sized."""
    kept = [at for at, text in enumerate(texts) if 0 < len(pieces(text)) <= MAX_WORDS]
    if not kept:
        raise UsageError(f"The corpus has no sentence of 1 to {MAX_WORDS} words to train on.")
    return kept


def parse_sentences(texts: Sequence[str], parser_name: str, device: str) -> list[Sentence]:
    parser = load_parser(parser_name, device)
    sentences: list[Sentence] = []
    with progress("Parsing", len(texts)) as advance:
        for at in range(0, len(texts), _PARSED_TOGETHER):
            batch = texts[at : at + _PARSED_TOGETHER]
            sentences += map(locate_concepts, batch, parser.parse(batch))
            advance(len(batch))
    return sentences


def locate_concepts(text: str, graph: SceneGraph) -> Sentence:
    """Find the graph's nodes in the sentence, in order and without overlap."""
    words = pieces(text)
    places = ((find_phrase(pieces(node), words), node) for node in graph.nodes)
    spans: list[ConceptSpan] = []
    for start, node in sorted((at, node) for at, node in places if at is not None):
        taken = spans[-1].end if spans else 0
        if start >= taken:
            described = start > taken and (node, words[start - 1]) in graph.attributes
            spans.append(ConceptSpan(start, start + len(pieces(node)), described))
    return Sentence(tuple(words), tuple(spans))
