"""Words of a sentence, and how a caption is written out."""

import unicodedata
from collections.abc import Iterable, Sequence

import regex

MAX_WORDS = 30
"""Text longer than this is no caption."""

_LETTERS = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*"
_JOINER = r"(?:['\u2019&-]|(?<=\d)\.(?=\d))"
_WORD = regex.compile(f"{_LETTERS}(?:{_JOINER}{_LETTERS})*")
_PIECE = regex.compile(_WORD.pattern + "|,")
_SPACE_BEFORE_MARK = regex.compile(r" (?=[.,;:!?](?: |$)|'s\b|n't\b)")
_ENDED = regex.compile(r"[\p{Sentence_Terminal}\u2026][\p{Pf}\p{Pe}\"']*$")
_BETWEEN_SENTENCES = regex.compile(r"(?<=[\p{Ll}\p{N}]{2}[.!?]|\S{2}[;!?]) +")
_BEFORE_CAPITAL = regex.compile(r"[.!?:] ")
_NEVER_A_NAME = frozenset({"a", "an", "the", "and", "of", "in", "on", "with", "at", "to", "is"})


def words(text: str) -> list[str]:
    """Split into lower-case words, dropping punctuation."""
    return list(_WORD.findall(_closed_up(text).lower()))


def pieces(text: str) -> list[str]:
    """Split into lower-case words and commas: what our models read and write."""
    return list(_PIECE.findall(_closed_up(text).lower()))


def split_paragraph(text: str) -> list[str]:
    """Split text that is too long for a caption into its sentences."""
    return list(_BETWEEN_SENTENCES.split(text)) if text.count(" ") >= MAX_WORDS else [text]


def find_phrase(phrase: Sequence[str], sentence: Sequence[str], start: int = 0) -> int | None:
    """Return where a run of words first occurs in a sentence, at or after `start`."""
    wanted, size = list(phrase), len(phrase)
    places = range(start, len(sentence) - size + 1) if size else ()
    return next((at for at in places if list(sentence[at : at + size]) == wanted), None)


def as_caption(text: str) -> str:
    """Capitalise a sentence, close up its punctuation and end it with a full stop."""
    tidy = _closed_up(text).strip(" ,;:")
    if tidy.partition(" ")[0].islower():
        tidy = tidy[0].upper() + tidy[1:]
    return tidy if not tidy or _ENDED.search(tidy) else f"{tidy}."


def restore_case(text: str, examples: Iterable[str]) -> str:
    """Spell names as `examples` always do: "eiffel tower" becomes "Eiffel Tower"."""
    spellings: dict[str, set[str]] = {}
    for sentence in _BEFORE_CAPITAL.split(". ".join(examples)):
        first, *rest = _WORD.findall(sentence) or [""]
        # A title in capitals, or a sentence's first capital, says nothing about a word.
        if any(word.islower() and word not in _NEVER_A_NAME for word in rest):
            for word in rest if first[1:] == first[1:].lower() else [first, *rest]:
                spellings.setdefault(word.lower(), set()).add(word)
    names = {
        w: forms.pop()
        for w, forms in spellings.items()
        if len(forms) == 1 and w not in _NEVER_A_NAME
    }
    return str(_WORD.sub(lambda found: names.get(found[0], found[0]), text))


def _closed_up(text: str) -> str:
    return str(_SPACE_BEFORE_MARK.sub("", " ".join(unicodedata.normalize("NFC", text).split())))
