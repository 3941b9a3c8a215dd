"""Fills a memory with people's captions, less their names, each beside its photo's vector."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from ..encoders.spec import EncoderSpec
from ..language.lexicon import common_words
from ..language.particulars import named_pairs
from ..language.sentences import split_sentences
from ..language.words import MAX_WORDS, words
from ..storage.memories import LEARNED, StoredMemory
from ..vectors import Vectors
from .gather import as_bytes

_SHARD = 512


@dataclass(frozen=True)
class Lesson:
    key: int
    text: str
    photo: Vectors


def lessons_of(
    captions: Sequence[tuple[str, str, Vectors]], titles: Sequence[str] = ()
) -> list[Lesson]:
    """Take (hash, caption, vector). A caption that is nothing but names teaches nothing.

    The catalogue's `titles` show which ordinary words are names here.
    """
    common, lessons = common_words(caption for _, caption, _ in captions), {}
    common = replace(common, pairs={*common.pairs, *chain(*map(named_pairs, titles))})
    for sha256, caption, photo in captions:
        sentences = split_sentences(common.generalise(" ".join(caption.split())))
        # Later sentences tell the history, which cannot be seen in another photo.
        if text := next((one for one in sentences if 0 < len(words(one)) <= 2 * MAX_WORDS), ""):
            hashed = hashlib.blake2b(f"{sha256}{text}".encode(), digest_size=8).digest()
            lessons[hashed] = Lesson(int.from_bytes(hashed), text, photo)
    return list(lessons.values())


def drop_outdated(memory: StoredMemory, lessons: Sequence[Lesson]) -> int:
    """Remove the rows of captions that have since been changed or rejected, and count them."""
    wanted, dropped = {lesson.key for lesson in lessons}, 0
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


def in_shards(lessons: Sequence[Lesson]) -> Iterator[Sequence[Lesson]]:
    return (lessons[at : at + _SHARD] for at in range(0, len(lessons), _SHARD))


def store_lessons(memory: StoredMemory, lessons: Sequence[Lesson], spec: EncoderSpec) -> int:
    from ..encoders.texts import load_sentence_encoder, load_text_encoder

    texts = sorted({lesson.text for lesson in lessons})
    places = {text: at for at, text in enumerate(texts)}
    order = [places[lesson.text] for lesson in lessons]
    sentences = load_sentence_encoder(memory.manifest.sentence_encoder, spec.device, spec.dtype)
    columns = [
        [lesson.key for lesson in lessons],
        [lesson.text for lesson in lessons],
        [False] * len(lessons),
        *(as_bytes(one.embed(texts)[order]) for one in (load_text_encoder(spec), sentences)),
        as_bytes(np.stack([lesson.photo for lesson in lessons])),
    ]
    memory.shards.write(pa.table(columns, schema=LEARNED))
    return len(lessons)
