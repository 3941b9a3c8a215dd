"""The rule that says when a caption stutters or stops short."""

from collections.abc import Sequence
from itertools import pairwise

from .words import words

ARTICLES = frozenset({"a", "an", "the"})
SMALL_WORDS = ARTICLES | {
    *("and", "of", "in", "on", "with", "at", "to", "is", "are", "for", "by", "while"),
    *("his", "her", "their", "its"),
}
DANGLING = SMALL_WORDS | {
    *("as", "from", "into", "onto", "or", "that", "has", "have", "who", "near", "next"),
    *("beside", "toward", "towards", "against", "wearing", "holding", "some", "very"),
}
"""Words that no caption ends on. The guards use them; `is_disfluent` does not."""
_LINKS = frozenset({"and", "with", "on", "in"})


def stutters(tokens: Sequence[str]) -> bool:
    """A word twice in a row, a pair of content words twice, or "a bed and a bed"."""
    pairs = list(pairwise(tokens))
    if any(first == second for first, second in pairs):
        return True
    content = [pair for pair in pairs if SMALL_WORDS.isdisjoint(pair)]
    if len(set(content)) < len(content):
        return True
    return any(
        tokens[at + 1] == tokens[at + 4]
        and tokens[at + 2] in _LINKS
        and tokens[at] in ARTICLES
        and tokens[at + 3] in ARTICLES
        for at in range(len(tokens) - 4)
    )


def is_disfluent(caption: str) -> bool:
    """Whether a caption stutters or ends on a small word."""
    tokens = words(caption)
    return stutters(tokens) or (bool(tokens) and tokens[-1] in SMALL_WORDS)


def is_unfinished(text: str) -> bool:
    """Whether a sentence is empty or ends on a word that calls for more."""
    tokens = words(text)
    return not tokens or tokens[-1] in DANGLING


def trim_ending(text: str) -> str:
    """Drop the words that leave a sentence hanging."""
    kept = text.split()
    while kept and is_unfinished(kept[-1]):
        kept.pop()
    return " ".join(kept)
