"""Words of a sentence, and how a caption is written out."""

import re
from collections.abc import Iterable, Sequence

_WORD = re.compile(r"[^\W_]+(?:['\u2019-][^\W_]+)*")
_PIECE = re.compile(_WORD.pattern + "|,")
_SPACE_BEFORE_MARK = re.compile(r"\s+(?=[.,;:!?](?:\s|$)|'s\b|n't\b)")


def words(text: str) -> list[str]:
    """Split into lower-case words, dropping punctuation."""
    return _WORD.findall(_SPACE_BEFORE_MARK.sub("", text).lower())


def pieces(text: str) -> list[str]:
    """Split into lower-case words and commas: what our models read and write."""
    return _PIECE.findall(_SPACE_BEFORE_MARK.sub("", text).lower())


def find_phrase(phrase: Sequence[str], sentence: Sequence[str], start: int = 0) -> int | None:
    """Return where a run of words first occurs in a sentence, at or after `start`."""
    wanted, size = list(phrase), len(phrase)
    places = range(start, len(sentence) - size + 1) if size else ()
    return next((at for at in places if list(sentence[at : at + size]) == wanted), None)


def as_caption(text: str) -> str:
    """Capitalise a sentence, close up its punctuation and end it with a full stop."""
    tidy = _SPACE_BEFORE_MARK.sub("", " ".join(text.split())).strip(" ,;:")
    ending = "" if not tidy or tidy.endswith((".", "!", "?")) else "."
    return tidy[:1].upper() + tidy[1:] + ending


def restore_case(text: str, examples: Iterable[str]) -> str:
    """Spell names as `examples` always do: "eiffel tower" becomes "Eiffel Tower"."""
    spellings: dict[str, set[str]] = {}
    for example in examples:
        first, *rest = _WORD.findall(example) or [""]
        # A heading in capitals, or a sentence's first capital, says nothing about a word.
        if any(word.islower() for word in rest):
            for word in rest if first[1:] == first[1:].lower() else [first, *rest]:
                spellings.setdefault(word.lower(), set()).add(word)
    names = {word: forms.pop() for word, forms in spellings.items() if len(forms) == 1}
    return _WORD.sub(lambda found: names.get(found[0], found[0]), text)
