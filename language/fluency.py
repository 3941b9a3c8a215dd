"""The rule that says when a caption stutters or stops short."""

from collections.abc import Sequence
from itertools import pairwise

from .words import words

ARTICLES = frozenset({"a", "an", "the"})
SMALL_WORDS = ARTICLES | {
    *("and", "of", "in", "on", "with", "at", "to", "is", "are", "for", "by", "while"),
    *("his", "her", "their", "its"),
}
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
