"""Fills a memory with people's captions, less their names, each beside its photo's vector."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import pyarrow as pa

from cutline.archive.sources import UNDER, under_label
from cutline.errors import UsageError
from cutline.language.particulars import common_words, named_pairs
from cutline.language.visible import visible_part
from cutline.language.words import split_sentences
from cutline.models.spec import EncoderSpec
from cutline.progress import progress
from cutline.storage.database import query
from cutline.storage.memories import LEARNED, MANIFEST, StoredMemory
from cutline.storage.vectors import archive_vectors
from cutline.storage.workspace import Workspace, check_name
from cutline.vectors import Vectors

from .gather import as_bytes

_AMONG = f"{UNDER} AND ($archive = '' OR archive = $archive)"
NOT_VISIBLE = "only names, numbers or history"
NOT_BORNE_OUT = "not recognised in the picture"
SHOWN = 5
"""How many examples of each kind a report gives."""
_FIRST_SENTENCES = 4


@dataclass(frozen=True)
class PhotoCaption:
    path: str
    sha256: str
    caption: str
    machine_caption: str | None
    title: str
    photo: Vectors


@dataclass(frozen=True)
class Photos:
    """Those of an archive, of a folder or of the whole workspace, with `encoder`'s vectors."""

    home: Workspace
    encoder: str
    archive: str | None
    under: str | Path | None

    def check_emptying(self, memory: str) -> None:
        """With nothing to learn from, a memory is emptied, but not by a mistyped folder."""
        if self.under and not self._rows(f"SELECT path FROM photos WHERE {_AMONG} LIMIT 1"):
            raise UsageError(f"No captioned photo lies under {self.under}. Check its spelling.")
        if not (self.home.memories / check_name("memory", memory) / MANIFEST).exists():
            raise UsageError(
                "There is no approved, edited or catalogue caption to learn from. Make some with "
                "`cutline review`, `cutline decide` or `cutline catalogue import`."
            )

    def accepted(self) -> list[PhotoCaption]:
        """Return the approved, edited and catalogue captions of those that are embedded."""
        rows = self._rows(
            "SELECT min(path) AS path, sha256, caption, min(machine_caption) AS machine_caption, "
            "coalesce(max(title), '') AS title "
            "FROM photos LEFT JOIN catalogue USING (path, sha256) "
            f"WHERE source IN ('review', 'catalogue') AND caption IS NOT NULL AND {_AMONG} "
            "GROUP BY sha256, caption ORDER BY path, caption"
        )
        if rows and not (found := self._with_vectors(rows)):
            raise UsageError(
                f"{self.encoder} has embedded none of the {len(rows):,} photos to learn from. "
                "Caption them with meacap-plus first, or name their encoder with "
                "--set encoder.name=NAME."
            )
        return found if rows else []

    def unreviewed(self, most: int) -> list[PhotoCaption]:
        """Return a fair sample of those whose caption is the machine's."""
        return self._with_vectors(
            self._rows(
                "SELECT DISTINCT ON (sha256) path, sha256, caption, machine_caption, '' AS title "
                f"FROM photos WHERE source = 'machine' AND {_AMONG} "
                f"ORDER BY sha256, path LIMIT {most:d}"
            )
        )

    def _rows(self, sql: str) -> list[dict[str, Any]]:
        if not self.home.marker.exists():
            return []
        among = {"under": under_label(self.under), "archive": self.archive or ""}
        return list(query(self.home, sql, among).to_pylist())

    def _with_vectors(self, rows: list[dict[str, Any]]) -> list[PhotoCaption]:
        vectors: dict[str, Vectors] = {}
        for space in archive_vectors(self.home) if rows else ():
            if space.encoder == self.encoder:
                vectors = space.get([row["sha256"] for row in rows]) | vectors
        embedded = (row for row in rows if row["sha256"] in vectors)
        return [PhotoCaption(**row, photo=vectors[row["sha256"]]) for row in embedded]


@dataclass(frozen=True)
class LearnedSentence:
    key: int
    text: str
    photo: Vectors


@dataclass(frozen=True)
class LeftOut:
    path: str
    caption: str
    reason: str


@dataclass(frozen=True)
class CaptionPreview:
    path: str
    before: str
    after: str


@dataclass(frozen=True)
class Learned:
    name: str
    captions: int
    """How many there were to learn from."""
    sentences: int
    added: int
    dropped: int
    archive: str | None
    left_out: tuple[LeftOut, ...]
    preview: tuple[CaptionPreview, ...]
    """Some unreviewed captions that the memory will change."""

    def __str__(self) -> str:
        return self.report()

    def report(self, all_left_out: bool = False) -> str:
        use = f"Use it with --memory {self.name},starter."
        lines = [
            f"Memory {self.name} holds {self.sentences:,} sentences from {self.captions:,} "
            f"captions: {self.added:,} added, {self.dropped:,} dropped. "
            + (f"The archive {self.archive} uses it from its next run." if self.archive else use)
        ]
        for reason in (NOT_VISIBLE, NOT_BORNE_OUT):
            own = [one for one in self.left_out if one.reason == reason]
            shown = own if all_left_out else own[:SHOWN]
            lines += [f"\nLeft out, as {reason}: {len(own):,}"] if own else []
            lines += [f"  {one.path}: {shorten(one.caption, 100)}" for one in shown]
            lines += ["  --left-out lists them all."] if len(shown) < len(own) else []
        if self.preview:
            lines.append("\nSome captions that it will change:")
        elif self.sentences:
            lines.append("\nIt changes none of the unreviewed captions that it was tried on.")
        for one in self.preview:
            lines += [f"  {one.path}", f"    before: {one.before}", f"    after:  {one.after}"]
        return "\n".join(lines)


def choose_sentences(
    accepted: Sequence[PhotoCaption],
    stored: set[int],
    describing: Callable[[Sequence[str], Vectors, str | None], str],
) -> tuple[list[LearnedSentence], tuple[LeftOut, ...]]:
    """Take from each caption the sentence that describes its picture. A stored one has passed."""
    chosen, left_out = {}, []
    worded = wordings([one.caption for one in accepted], [one.title for one in accepted])
    with progress("Checking captions", len(accepted)) as advance:
        for one, sentences in zip(accepted, worded, strict=True):
            passed = (text for text in sentences if _key(one.sha256, text) in stored)
            if text := next(passed, "") or describing(sentences, one.photo, one.machine_caption):
                key = _key(one.sha256, text)
                chosen[key] = LearnedSentence(key, text, one.photo)
            else:
                reason = NOT_BORNE_OUT if sentences else NOT_VISIBLE
                left_out.append(LeftOut(one.path, one.caption, reason))
            advance(1)
    return list(chosen.values()), tuple(left_out)


def wordings(captions: Sequence[str], titles: Sequence[str] = ()) -> list[list[str]]:
    """For each caption, its sentences that could be said of another photo, less their names.

    The catalogue's `titles` show which ordinary words are names here.
    """
    common = common_words(captions)
    common = replace(common, pairs={*common.pairs, *chain(*map(named_pairs, titles))})
    found = []
    for caption in captions:
        general = split_sentences(common.generalise(" ".join(caption.split())))
        whole = [one for one in general[:_FIRST_SENTENCES] if _keeps_its_start(one, caption)]
        found.append([*filter(None, map(visible_part, whole))])
    return found


def _keeps_its_start(sentence: str, caption: str) -> bool:
    """Without its name, "Silver King 300 level pump" starts in the middle of a phrase."""
    first = sentence.split()[0].rstrip(".,:")
    return first in ("A", "An") or first in caption or caption.lstrip().startswith(first.lower())


def _key(sha256: str, text: str, person: bytes = b"borne out") -> int:
    """`person` sets these apart from an earlier release's, which no picture had to bear out."""
    hashed = hashlib.blake2b(f"{sha256}{text}".encode(), digest_size=8, person=person)
    return int.from_bytes(hashed.digest())


def learned_keys(sha256: str, text: str) -> tuple[int, int]:
    """The keys under which any release may have stored an image's sentence."""
    return _key(sha256, text), _key(sha256, text, b"")


def drop_outdated(memory: StoredMemory, learned: Sequence[LearnedSentence]) -> int:
    """Remove the rows of captions that have since been changed or rejected, and count them."""
    wanted, dropped = {one.key for one in learned}, 0
    for path in memory.shards.paths():
        if (rows := memory.shards.read_shard(path)) is None:
            continue
        kept = rows.filter(pa.array(key in wanted for key in rows["key"].to_pylist()))
        if len(kept) < len(rows):
            if len(kept):
                memory.shards.write(kept)
            path.unlink()
            dropped += len(rows) - len(kept)
    return dropped


def embed_learned(
    memory: StoredMemory, learned: Sequence[LearnedSentence], spec: EncoderSpec
) -> int:
    from cutline.models.texts import load_sentence_encoder, load_text_encoder

    texts = sorted({one.text for one in learned})
    places = {text: at for at, text in enumerate(texts)}
    order = [places[one.text] for one in learned]
    sentences = load_sentence_encoder(memory.manifest.sentence_encoder, spec.device, spec.dtype)
    columns = [
        [one.key for one in learned],
        [one.text for one in learned],
        [False] * len(learned),
        *(
            as_bytes(encoder.embed(texts)[order])
            for encoder in (load_text_encoder(spec), sentences)
        ),
        as_bytes(np.stack([one.photo for one in learned])),
    ]
    memory.shards.write(pa.table(columns, schema=LEARNED))
    return len(learned)
