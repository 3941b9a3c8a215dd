"""Turns what a user searches for into patterns that DuckDB and Python read alike."""

import re
import unicodedata
from collections.abc import Mapping

import regex

from ..language.stems import stem

MAX_WORDS = 32

_WORD = regex.compile(r"[\p{L}\p{N}]+")
_MARKS = regex.compile(r"\p{M}")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]")
_SMALL = frozenset("a an the and of in on at to with by for is are".split())  # noqa: SIM905
_EDGE = r"[^\p{L}\p{N}]"


def word_patterns(text: str) -> list[str]:
    """Each matches one word, whole, in the singular or the plural, in text that is `folded`."""
    words = list(dict.fromkeys(_WORD.findall(re.sub(r"['\u2019]s\b", "", folded(text)))))
    return [_pattern(word) for word in ([w for w in words if w not in _SMALL] or words)[:MAX_WORDS]]


def words_in(patterns: list[str], written: Mapping[str, str]) -> str:
    """Name the fields that hold any of the words."""
    wanted = regex.compile("|".join(patterns))
    return ", ".join(name for name, text in written.items() if wanted.search(folded(text)))


def folded(text: str) -> str:
    """The same as SQL's `lower(strip_accents(text))`."""
    return unicodedata.normalize("NFC", _MARKS.sub("", unicodedata.normalize("NFD", text))).lower()


def _pattern(word: str) -> str:
    if _UNSPACED.search(word):
        return word
    root = stem(word)
    guesses = [root + ending for ending in ("", "s", "e", "es")]
    guesses += [root[:-1] + ending for ending in ("ies", "ie", "ves")]
    guesses += [root[:-2] + "en", root[:-2] + "ves", root + "ren"]
    forms = dict.fromkeys([word, *(guess for guess in guesses if stem(guess) == root)])
    return f"(?:^|{_EDGE})(?:{'|'.join(forms)})(?:$|{_EDGE})"
