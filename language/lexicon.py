"""Tells common words from names, by how a memory and the starter spell them."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import pyarrow.parquet as pq
import regex

from .. import starter
from .particulars import capitalised_inside

_LOWER_CASE = regex.compile(r"(?<![\w'-])\p{Ll}[\p{Ll}-]*(?![\w'])")


def common_words(texts: Iterable[str]) -> set[str]:
    """Return everyday words and those that `texts` write in lower case, less their names."""
    lower, upper = Counter[str](), Counter[str]()
    for text in texts:
        lower.update(_LOWER_CASE.findall(text))
        upper.update(capitalised_inside(text))
    names = {word for word in upper if not lower[word]}
    return (_everyday() | set(lower)) - names


@cache
def _everyday() -> set[str]:
    written = pq.read_table(starter.SENTENCES, columns=["text"], filters=[("sampled", "=", False)])
    terms = pq.read_table(starter.GENERAL, columns=["label"])
    texts = [*written[0].to_pylist(), *terms[0].to_pylist()]
    return {word for text in texts for word in _LOWER_CASE.findall(text)}
