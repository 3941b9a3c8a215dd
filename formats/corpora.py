"""Streams the sentences of a corpus, with their vectors if it has them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from ..errors import UsageError
from ..vectors import Vectors
from .columns import Column, MissingColumn, Row, locate, name_key, pick
from .delimited import Header, find_header, guess_delimiter, split_records
from .flickr import read_tokens
from .jsons import json_items, json_lines
from .parquet import BATCH_ROWS, parquet_batches, parquet_schema, unit_vectors
from .tables import head_lines, read_delimited, read_table, table_kind
from .text import clean_text, is_fence, open_text

_NAMES = ("text", "sentence", "captions", "sentences", "comment", "description", "alt_text", "raw")
_TEXT = Column("caption", _NAMES, many=True)
_EMBEDDING = Column("embedding", ("embeddings", "vector"), required=False)
_IS_TRAINING = {"train": True, "restval": True, "val": False, "dev": False, "test": False}


@dataclass(frozen=True)
class CorpusBatch:
    texts: list[str]
    vectors: Vectors | None = None
    """Unit float32 rows, one for each text."""
    encoder: str | None = None
    """The encoder that the file says made `vectors`. A file need not say."""
    sampled: bool = False
    """Whether the file says that a model generated its sentences."""


def read_corpus(path: Path, column: str | None = None) -> Iterator[CorpusBatch]:
    """Yield a corpus in batches: whitespace collapsed, blanks dropped, duplicates kept.

    `column` is the name of a table's text column, or its number from 1 if there is no header.
    """
    wanted = Column(column, many=True) if column else _TEXT
    try:
        if table_kind(path) == "parquet":
            yield from _parquet_corpus(path, wanted)
        else:
            sentences = filter(None, _sentences(path, wanted))
            while texts := list(islice(sentences, BATCH_ROWS)):
                yield CorpusBatch(texts)
    except MissingColumn as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{cause}\nSay which holds the sentences with --column.") from None


def check_corpus(path: Path, column: str | None = None) -> str | None:
    """Refuse a missing, empty or unusable corpus by its start. Return its vectors' encoder."""
    for batch in read_corpus(path, column):
        return batch.encoder
    raise UsageError(
        f"{path} holds no sentences. Give text with one on each line, a table of captions, "
        "or COCO or Karpathy JSON with training captions."
    )


def _sentences(path: Path, wanted: Column) -> Iterator[str]:
    match table_kind(path):
        case "text":
            return _text_sentences(path, wanted)
        case "json-object" if "sentences" in _first_object(json_items(path, "images.item")):
            return _karpathy_sentences(path)
        case "json-array" if isinstance(next(json_items(path, "item"), None), str):
            return _bare_sentences(path, enumerate(json_items(path, "item"), 1), "record")
        case "jsonl" if isinstance(next(json_lines(path), (0, None))[1], str):
            return _bare_sentences(path, json_lines(path), "line")
    return _cells(read_table(path, [wanted]), wanted.name)


def _cells(rows: Iterable[Row], name: str) -> Iterator[str]:
    return chain.from_iterable(row.texts(name) for row in rows)


def _first_object(items: Iterator[object]) -> dict[str, object]:
    first = next(items, None)
    return first if isinstance(first, dict) else {}


def _bare_sentences(path: Path, values: Iterable[tuple[int, object]], unit: str) -> Iterator[str]:
    return _cells((Row(path, at, {"caption": value}, unit) for at, value in values), "caption")


def _karpathy_sentences(path: Path) -> Iterator[str]:
    """Leave out the validation and test splits, which a memory must not have seen."""
    for number, image in enumerate(json_items(path, "images.item"), 1):
        try:
            if _IS_TRAINING[name_key(image["split"])]:
                for sentence in image["sentences"]:
                    yield clean_text(sentence.get("raw") or " ".join(sentence["tokens"]))
        except (KeyError, TypeError, AttributeError):
            raise UsageError(
                f"{path}, image {number} is not in Karpathy's layout. "
                'It needs a "split" (train, restval, val or test) and "sentences" with "raw" text.'
            ) from None


def _text_sentences(path: Path, wanted: Column) -> Iterator[str]:
    if tokens := read_tokens(path):
        return _cells(tokens, "caption")
    if header := _header(path, head_lines(path), wanted):
        return _cells(read_delimited(path, header, [wanted]), wanted.name)
    return _lines(path)


def _header(path: Path, lines: Sequence[str], wanted: Column) -> Header | None:
    """Return the layout of a table, or None for plain lines, whose commas separate nothing."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    tabular = wanted is not _TEXT or bool(suffixes & {".csv", ".tsv"})
    header = None if wanted.name.isdecimal() else find_header(lines, [wanted])
    if header and (tabular or _heads_a_table(header, lines)):
        return header
    delimiter, width = guess_delimiter(lines)
    records = [record for record in split_records(lines, delimiter) if record.width == width]
    if not records or not (tabular or (width > 1 and delimiter == "\t")):
        return None
    if wanted.name.isdecimal():
        return Header(delimiter, 0, [str(at + 1) for at in range(width)])
    if wanted is _TEXT:
        # Without a header, as in Conceptual Captions, a single column of prose is the one.
        words = [[len(cell.split()) for cell in row.cells] + [0] * width for row in records]
        prose = [at for at in range(width) if sum(row[at] > 1 for row in words) > len(words) / 2]
        if width == 1:
            return Header(delimiter, 0, [wanted.name])
        if len(prose) == 1 and words[0][prose[0]] > 2:
            names = [wanted.name if at in prose else "" for at in range(width)]
            return Header(delimiter, records[0].line - 1, names)
    return Header(delimiter, records[0].line, records[0].cells)


def _heads_a_table(header: Header, lines: Sequence[str]) -> bool:
    """Tell "image,caption" from a sentence such as "a flyer with a logo, text, and a map"."""
    rows = list(split_records(lines[header.line :], header.delimiter))
    full = sum(len(row.cells) >= len(header.names) for row in rows)
    brief = all(len(name.split()) <= 3 for name in header.names)
    return len(header.names) > 1 and brief and full >= len(rows) / 2


def _lines(path: Path) -> Iterator[str]:
    with open_text(path) as stream:
        yield from (clean_text(line) for line in stream if not is_fence(line))


def _parquet_corpus(path: Path, wanted: Column) -> Iterator[CorpusBatch]:
    schema = parquet_schema(path)
    metadata = schema.metadata or {}
    places = locate(path, schema.names, [wanted, _EMBEDDING])
    names = [schema.names[at] for at in places[wanted.name]]
    embedding = [schema.names[at] for at in places.get(_EMBEDDING.name, ())]
    encoder = metadata.get(b"encoder", b"").decode(errors="replace").strip() if embedding else ""
    sampled = metadata.get(b"sampled", b"").lower() == b"true"
    together = {wanted.name: list(range(len(names)))}
    for first, batch in parquet_batches(path, names + embedding):
        cells = enumerate(zip(*(batch[name].to_pylist() for name in names), strict=True), first)
        rows = [Row(path, number, pick(values, together), "row") for number, values in cells]
        if not embedding:
            if texts := list(_cells(rows, wanted.name)):
                yield CorpusBatch(texts, sampled=sampled)
        elif kept := {row.line: text for row in rows if (text := row.text(wanted.name))}:
            column = batch[embedding[0]].take([number - first for number in kept])
            vectors = unit_vectors(path, column, list(kept))
            yield CorpusBatch(list(kept.values()), vectors, encoder or None, sampled)
