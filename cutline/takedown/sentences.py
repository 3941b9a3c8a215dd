"""Finds what memories took from the photos' captions, and where other photos' rows quote it."""

from collections.abc import Collection
from dataclasses import dataclass, field

import pyarrow as pa

from cutline import starter
from cutline.language.answers import shortenings
from cutline.language.visible import split_medium, visible_part
from cutline.language.words import split_paragraph, split_sentences
from cutline.memory.gather import sentence_key
from cutline.memory.learning import learned_keys, wordings
from cutline.storage.database import query
from cutline.storage.memories import list_memories
from cutline.storage.workspace import Workspace

_RETRIEVED = "SELECT DISTINCT unnest(retrieved).text AS text FROM raw.results"
_QUOTING = """SELECT DISTINCT sha256, caption FROM (
    SELECT sha256, caption, unnest(retrieved).text AS text FROM raw.results
) SEMI JOIN quotes USING (text) WHERE caption IS NOT NULL"""


@dataclass(frozen=True)
class Sentences:
    written: set[int]
    """The keys of those that people wrote of these photos alone."""
    stored: dict[str, set[int]] = field(default_factory=dict)
    """By memory, the keys of the rows that go."""
    quotes: set[str] = field(default_factory=set)
    """As other photos' captions and evidence have them."""
    quoting: set[str] = field(default_factory=set)
    """The images that the machine gave one of them as its caption."""


def find_sentences(
    home: Workspace,
    hashes: Collection[str],
    described: Collection[str],
    texts: Collection[str],
    others_texts: Collection[str],
) -> Sentences:
    """`texts` are people's, of the images `described`. Other photos have `others_texts`."""
    written = {key for text in texts for key in _keys(text)}
    if written:
        written -= {key for text in others_texts for key in _keys(text)}
    memories = list_memories(home.root)
    if [memory.name for memory in memories] == [starter.NAME] or not (described or texts):
        return Sentences(written)
    stored, gone, staying = dict[str, set[int]](), set[str](), set[int]()
    for memory in memories:
        rows = memory.shards.read(["key", "text"]).to_pydict()
        held = dict(zip(rows["key"], rows["text"], strict=True))
        if memory.manifest.learned:
            own = {key for key, text in held.items() if _is_learned_from(described, key, text)}
            staying.update(_subject(held[key]) for key in held.keys() - own)
        else:
            own = set() if memory.name == starter.NAME else written & held.keys()
            staying.update(held.keys() - own)
        if own:
            gone.update(held[key] for key in own)
            stored[memory.name] = own
    # A memory has dropped what it learned from a caption that was corrected since.
    gone.update(one for own in wordings([*texts, *gone]) for one in own)
    forms = (shortenings(split_medium(visible_part(sentence))[1]) for sentence in gone)
    subjects = {*map(_subject, gone), *(sentence_key(one) for own in forms for one in own)}
    subjects -= staying

    def is_quote(text: str | None) -> bool:
        return bool(text and _subject(text) in subjects and sentence_key(text) not in staying)

    retrieved = query(home, _RETRIEVED)["text"].to_pylist() if subjects else []
    quotes = set(filter(is_quote, retrieved))
    rows = query(home, _QUOTING, quotes=pa.table({"text": pa.array(quotes, pa.string())}))
    quoting = [r for r in rows.to_pylist() if is_quote(r["caption"]) and r["sha256"] not in hashes]
    quotes.update(row["caption"] for row in quoting)
    return Sentences(written, stored, quotes, {row["sha256"] for row in quoting})


def _is_learned_from(images: Collection[str], key: int, text: str) -> bool:
    return any(key in learned_keys(sha256, text) for sha256 in images)


def _keys(text: str) -> list[int]:
    """As `cutline memory build` stores a text."""
    return [sentence_key(one) for one in (text, *split_paragraph(text))]


def _subject(text: str) -> int:
    """A learned sentence takes a caption's first place, behind that caption's medium."""
    return sentence_key(split_medium((split_sentences(text) or [""])[0])[1])
