"""Erases traces from a workspace. Every step can be taken twice, so a kill is finished by a rerun.

One rule serves every table, a plug-in's too. A row goes if it is about a forgotten photo: by an id,
or where it has neither hash nor item, by a path. In the rows that stay, each mention is blanked.
"""

import json
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.keywords.store import folder_of
from cutline.memory.derive import derive, index_folder, memory_lock
from cutline.memory.gather import sentence_key
from cutline.storage.kept_out import BLANK, KeptOut, Mask, is_text, where, without
from cutline.storage.memories import MANIFEST, StoredMemory, open_memory
from cutline.storage.models import checkpoint_folder
from cutline.storage.schema.captions import FILE_LOG
from cutline.storage.schema.forgotten import FORGOTTEN
from cutline.storage.schema.people import SIDECARS
from cutline.storage.schema.stages import ARCHIVES
from cutline.storage.shards import DAMAGED, ShardStore
from cutline.storage.workspace import Workspace

from .traces import Traces

FOLDERS = ("corpora", "drafts", "memories", "models", "tables", "vectors", "vocabularies")
"""Those of a workspace that may hold something of a photo."""

IDS = ("sha256", "item", "entry", "key")
PATHS = ("path", "sidecar", "source", "under", "image")
# An archive's paths are its settings, which only its owner may change.
_UNTOUCHED = (FORGOTTEN.name, ARCHIVES.name)
# A text that may have a path or a hash within it, and where one may start and end.
_MAY_MENTION = r"/\D|.[0-9a-f]{64}|[0-9a-f]{64}."
_START, _END = re.compile(r"(?<![\w/])[\w/]"), re.compile(r"(?![\w/]|\.\w)")
_REMEMBERING = ("withheld", "erased", "deleted_keywords")


class Eraser:
    def __init__(self, home: Workspace, traces: Traces) -> None:
        self._home, self._traces, self._kept_out = home, traces, KeptOut.of(home)
        self._quotes = traces.sentences.quotes
        self._mentions = traces.ids | traces.paths | traces.names
        self._ids = pa.array(traces.ids, pa.string())
        self._paths = pa.array(traces.paths | traces.names, pa.string())
        self._whole_cells = pa.array(self._mentions | self._quotes, pa.string())
        # A message or some JSON may have a path or a hash within it.
        parts = traces.paths | {one for one in traces.ids if len(one) == 64}
        self._parts = parts | {json.dumps(one)[1:-1] for one in parts}
        self._lengths = sorted(set(map(len, self._parts)), reverse=True)

    def count(self) -> Counter[str]:
        """By table, how many rows go or change."""
        counts: Counter[str] = Counter()
        for table, path in self._shards():
            counts[table] += self._erased(table, path)[1]
        return +counts

    def erase_rows(self) -> None:
        for table, path in self._shards():
            rows, changed = self._erased(table, path)
            if changed:
                _replace(path, rows)

    def erase_sentences(self) -> None:
        """Each learned memory is indexed anew: an index may hold what its shards have dropped."""
        stored = self._traces.sentences.stored
        for manifest in sorted(self._home.memories.glob(f"*/{MANIFEST}")):
            memory = open_memory(manifest.parent.name, manifest.parent)
            if memory.manifest.learned or memory.name in stored:
                with memory_lock(memory):
                    latest = open_memory(memory.name, memory.folder)
                    _erase_from(latest, stored.get(memory.name, ()))

    def caches(self) -> Iterator[Path]:
        """List the files that hold a trace, of those that are made again when they are needed."""
        home, sentences = self._home, self._traces.sentences
        ids, written = self._traces.ids, sentences.written
        for path in folder_of(home).glob("lessons/*/*.parquet"):
            if _holds(path, "sha256", ids.__contains__):
                yield path
        # Examples hold what memories gave, and serve only those memories as they were.
        examples = checkpoint_folder(home).glob("examples-*/*")
        yield from (path for path in examples if path.name in ids or sentences.stored)
        if written:
            for path in checkpoint_folder(home).glob("text-*/*.parquet"):
                if _holds(path, "text", lambda text: sentence_key(text) in written):
                    yield path
            for path in home.root.glob("corpora/captions-*.txt"):
                lines = path.read_text(encoding="utf-8").splitlines()
                if not written.isdisjoint(map(sentence_key, lines)):
                    yield path

    def _shards(self) -> Iterator[tuple[str, Path]]:
        """The log of files comes first, which takes the photos out of every view."""
        tables = sorted(self._home.tables.glob("*/"), key=lambda one: one.name != FILE_LOG.name)
        for top in (*tables, self._home.vectors):
            if top.name not in _UNTOUCHED:
                for folder in (top, *sorted(top.glob("*/"))):
                    yield from ((top.name, path) for path in _store(folder).paths())

    def _erased(self, table: str, path: Path) -> tuple[pa.Table, int]:
        """Return a shard as it is to be, and how many of its rows go or change.

        It is read with the columns that it has, which a plug-in may no longer declare.
        """
        try:
            rows = pq.ParquetFile(path, page_checksum_verification=True).read()
        except (OSError, pa.ArrowException):
            if _store(path.parent).verify(path):
                raise
            return pa.table({}), 0  # It was merged, or is now set aside.
        gone = self._about(table, rows)
        rows = without(rows, gone)
        changed = np.zeros(len(rows), bool)
        if where(rows, "entry", self._traces.others_entries).any():
            before = rows.to_pylist()
            after = list(map(self._without_old_texts, before))
            changed |= [a != b for a, b in zip(after, before, strict=True)]
            rows = pa.Table.from_pylist(after, rows.schema)
        for at, field in enumerate(rows.schema):
            # Another photo may once have had one of their paths.
            if field.name not in ("path", "sidecar") and self._may_mention(rows[at]):
                before = rows[at].to_pylist()
                after = [self._blanked(value) for value in before]
                differs = np.array([a is not b for a, b in zip(after, before, strict=True)])
                if differs.any():
                    rows = rows.set_column(at, field, pa.array(after, field.type))
                    changed |= differs
        return rows, int(gone.sum() + changed.sum())

    def _about(self, table: str, rows: pa.Table) -> Mask:
        by_id = np.any([where(rows, name, self._ids) for name in IDS], axis=0)
        by_path = np.any([where(rows, name, self._paths) for name in PATHS], axis=0)
        if table != FILE_LOG.name:  # There, an earlier picture would seem to be back at the path.
            for name in {"sha256", "item"}.intersection(rows.column_names):
                by_path &= rows[name].is_null().to_numpy()
        about: Mask = by_id | by_path
        # What a person approved stays, and so does the note by which an export knows its text.
        if "entry" not in rows.column_names and table != SIDECARS.name:
            is_quoting = where(rows, "sha256", self._traces.sentences.quoting)
            about |= is_quoting & where(rows, "caption", self._quotes)
        return about

    def _without_old_texts(self, row: dict[str, Any]) -> dict[str, Any]:
        def stays(one: Any) -> bool:
            return (one["term"] if isinstance(one, dict) else one) not in self._traces.old_texts

        if row["entry"] not in self._traces.others_entries:
            return row
        return row | {name: [*filter(stays, row[name])] for name in _REMEMBERING if row.get(name)}

    def _may_mention(self, column: pa.ChunkedArray) -> bool:
        """A quick test, which spares most columns a walk through their values."""
        for texts in _texts(column):
            if pc.any(pc.is_in(texts, self._whole_cells.cast(texts.type))).as_py():
                return True
            likely = texts.filter(pc.match_substring_regex(texts, _MAY_MENTION)).unique()
            if any(self._blanked_within(text) != text for text in likely.to_pylist()):
                return True
        return False

    def _blanked_within(self, text: str) -> str:
        """One regular expression of all the parts would try each of them on every text."""
        at = 0
        while start := _START.search(text, at):
            at = start.start()
            for end in (at + length for length in self._lengths):
                if text[at:end] in self._parts and _END.match(text, end):
                    text = text[:at] + BLANK + text[end:]
                    break
            at += 1
        return text

    def _blanked(self, value: Any) -> Any:
        """Return the value itself if it mentions nothing. A list loses the members that do."""
        after: object
        if isinstance(value, list):
            after = [self._blanked(one) for one in value if not self._is_mention(one)]
        elif isinstance(value, dict):
            after = {name: self._blanked(one) for name, one in value.items()}
        elif isinstance(value, tuple):  # An entry of a map.
            after = tuple(map(self._blanked, value))
        elif not isinstance(value, str):
            return value
        elif value in self._mentions:  # Those that were equal stay so, and only those.
            after = f"{BLANK} {self._kept_out.digest(('blank', value))}"
        else:
            after = self._blanked_within(value) if re.search(_MAY_MENTION, value) else value
        return value if after == value else after

    def _is_mention(self, member: Any) -> bool:
        if not isinstance(member, dict):
            return isinstance(member, str) and member in self._mentions
        return member.get("text") in self._quotes or any(map(self._is_mention, member.values()))


def _erase_from(memory: StoredMemory, keys: Collection[int]) -> None:
    for path in memory.shards.paths():
        rows = pq.ParquetFile(path).read()
        if (gone := np.isin(rows["key"], np.array([*keys], np.uint64))).any():
            _replace(path, rows.filter(~gone))
    if not (memory.manifest.learned or memory.shards.names()):  # It is as if never built.
        memory = replace(memory, manifest=replace(memory.manifest, sentences=0, fingerprint=""))
    elif memory.manifest.fingerprint:
        memory = derive(memory)
    memory.save_manifest()
    for index in set(memory.folder.glob("index/*")) - {index_folder(memory)}:
        shutil.rmtree(index)


def damaged(home: Workspace) -> list[Path]:
    """List the shards that were set aside. They cannot be searched, so all of them go."""
    return _in_stores(home, f"*{DAMAGED}")


def half_written(home: Workspace) -> list[Path]:
    pattern = f".{'[0-9a-f]' * 32}.tmp"
    return [*home.root.glob(pattern), *_in_stores(home, pattern)]


def _in_stores(home: Workspace, pattern: str) -> list[Path]:
    """The user's own files may lie beside ours, photos among them."""
    return sorted(path for name in FOLDERS for path in (home.root / name).rglob(pattern))


def delete(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _store(folder: Path) -> ShardStore:
    return ShardStore(folder, pa.schema([]), ())


def _replace(path: Path, rows: pa.Table) -> None:
    if len(rows):
        size = pq.read_metadata(path).row_group(0).num_rows
        ShardStore(path.parent, rows.schema, (), size).write(rows, in_place_of=path)
    path.unlink()


def _texts(column: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    """Yield a column's texts, however deeply they lie in lists and structs."""
    kind = column.type
    if is_text(kind):
        yield column
    elif pa.types.is_struct(kind):
        for part in column.flatten():
            yield from _texts(part)
    elif pa.types.is_map(kind):
        yield from _texts(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    elif pa.types.is_dictionary(kind):
        yield from _texts(column.cast(kind.value_type))
    elif hasattr(kind, "value_type"):
        yield from _texts(pc.list_flatten(column))


def _holds(path: Path, column: str, test: Callable[[str], bool]) -> bool:
    try:
        return bool(where(pq.ParquetFile(path).read([column]), column, test).any())
    except (OSError, pa.ArrowException):
        return True
