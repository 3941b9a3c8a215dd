"""Words of a sentence, and how a caption is written out."""

import re

_WORD = re.compile(r"[^\W_]+(?:['\u2019-][^\W_]+)*")
_SPACE_BEFORE_MARK = re.compile(r"\s+(?=[.,;:!?](?:\s|$)|'s\b|n't\b)")


def words(text: str) -> list[str]:
    """Split into lower-case words, dropping punctuation."""
    return _WORD.findall(_SPACE_BEFORE_MARK.sub("", text).lower())


def plain(text: str) -> str:
    """The form that language models read and write: lower case, with no final full stop."""
    return _SPACE_BEFORE_MARK.sub("", " ".join(text.lower().split())).strip(" .!")


def as_caption(text: str) -> str:
    """Capitalise a sentence, close up its punctuation and end it with a full stop."""
    tidy = _SPACE_BEFORE_MARK.sub("", " ".join(text.split())).strip(" ,;:")
    ending = "" if not tidy or tidy.endswith((".", "!", "?")) else "."
    return tidy[:1].upper() + tidy[1:] + ending
