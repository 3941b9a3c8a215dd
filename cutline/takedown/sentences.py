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
    written: list[int] = field(default_factory=list)
    """The keys of those that people wrote of these photos alone."""
    stored: dict[str, list[int]] = field(default_factory=dict)
    """By memory, the keys of the rows that go."""
    quotes: list[str] = field(default_factory=list)
    """As other photos' captions and evidence have them."""
    borrowers: list[str] = field(default_factory=list)
    """The images that the machine gave one of them as its caption."""


def find_sentences(
    home: Workspace,
    hashes: Collection[str],
    described: Collection[str],
    texts: Collection[str],
    standing: Collection[str],
) -> Sentences:
    """`texts` are people's, of the images `described`. Other photos have those `standing`."""
    written = {key for text in texts for key in _keys(text)}
    if written:
        written -= {key for text in standing for key in _keys(text)}
    if len(memories := list_memories(home.root)) == 1 or not (described or texts):
        return Sentences(sorted(written))
    stored, gone, staying = dict[str, list[int]](), set[str](), set[int]()
    for memory in memories:
        rows = memory.shards.read(["key", "text"]).to_pydict()
        held = dict(zip(rows["key"], rows["text"], strict=True))
        if memory.manifest.learned:
            own = {k for k, t in held.items() if any(k in learned_keys(h, t) for h in described)}
            staying.update(_subject(held[key]) for key in held.keys() - own)
        else:
            own = set() if memory.name == starter.NAME else written & held.keys()
            staying.update(held.keys() - own)
        gone.update(held[key] for key in own)
        stored |= {memory.name: sorted(own)} if own else {}
    # A memory has dropped what it learned from a caption that was corrected since.
    gone.update(one for own in wordings([*texts, *gone]) for one in own)
    forms = (shortenings(split_medium(visible_part(sentence))[1]) for sentence in gone)
    subjects = {*map(_subject, gone), *(sentence_key(one) for own in forms for one in own)}
    subjects -= staying

    def is_quote(text: str | None) -> bool:
        return bool(text and _subject(text) in subjects and sentence_key(text) not in staying)

    retrieved = query(home, _RETRIEVED)["text"].to_pylist() if subjects else []
    quotes = pa.table({"text": pa.array(filter(is_quote, retrieved), pa.string())})
    quoting = query(home, _QUOTING, quotes=quotes).to_pylist()
    quoting = [row for row in quoting if is_quote(row["caption"]) and row["sha256"] not in hashes]
    return Sentences(
        sorted(written),
        stored,
        sorted({*quotes["text"].to_pylist(), *(row["caption"] for row in quoting)}),
        sorted({row["sha256"] for row in quoting}),
    )


def _keys(text: str) -> list[int]:
    """As `cutline memory build` stores a text."""
    return [sentence_key(one) for one in (text, *split_paragraph(text))]


def _subject(text: str) -> int:
    """A learned sentence takes a caption's first place, behind that caption's medium."""
    return sentence_key(split_medium((split_sentences(text) or [""])[0])[1])
