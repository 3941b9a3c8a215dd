"""CIDEr-like similarity between sentences, with document frequencies from a memory."""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..encoders.vectors import Vectors
from ..language.words import words

ORDERS = 4
_LENGTH_SIGMA = 6.0

Hashes = NDArray[np.uint32]


@dataclass(frozen=True)
class Frequencies:
    """In how many of `sentences` each n-gram occurs. Those that occur once are left out."""

    sentences: int
    hashes: Hashes
    counts: NDArray[np.uint32]

    @classmethod
    def count(cls, texts: Sequence[str]) -> "Frequencies":
        found = (gram for text in texts for grams in _ngrams(words(text)) for gram in grams)
        hashes, counts = np.unique(np.fromiter(found, np.uint32), return_counts=True)
        return cls(len(texts), hashes[counts > 1], counts[counts > 1].astype(np.uint32))

    @classmethod
    def combine(cls, parts: Sequence["Frequencies"]) -> "Frequencies":
        hashes, places = np.unique(np.concatenate([p.hashes for p in parts]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([p.counts for p in parts]))
        return cls(sum(part.sentences for part in parts), hashes, counts.astype(np.uint32))

    def idf(self, hashes: Hashes) -> NDArray[np.float64]:
        counts = np.ones(len(hashes))
        if len(self.hashes):
            places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
            counts = np.where(self.hashes[places] == hashes, self.counts[places], counts)
        return np.log((self.sentences + 1) / counts)


@dataclass(frozen=True)
class _Bag:
    hashes: Hashes
    weights: Vectors
    """tf-idf, scaled so that each order's part is equally long, and the whole has length 1."""
    length: int


class NgramSimilarity:
    def __init__(self, frequencies: Frequencies) -> None:
        self._frequencies = frequencies
        self._bag = lru_cache(maxsize=100_000)(self._make_bag)

    def between(self, candidates: Sequence[str], references: Sequence[str]) -> NDArray[np.float64]:
        """Return [candidates, references]: the mean tf-idf cosine over 1- to 4-grams, from 0 to 1.

        As in CIDEr-D, it shrinks as the two sentences' lengths move apart.
        """
        bags = [self._bag(text) for text in (*candidates, *references)]
        grams, columns = np.unique(np.concatenate([b.hashes for b in bags]), return_inverse=True)
        starts = np.cumsum([0, *(len(bag.hashes) for bag in bags)])
        weights = np.concatenate([bag.weights for bag in bags], dtype=np.float64)
        matrix = csr_array((weights, columns, starts), shape=(len(bags), len(grams)))
        lengths, split = np.array([bag.length for bag in bags]), len(candidates)
        apart = lengths[:split, None] - lengths[None, split:]
        cosines: NDArray[np.float64] = (matrix[:split] @ matrix[split:].T).toarray()
        return np.asarray(cosines * np.exp(-(apart**2) / (2 * _LENGTH_SIGMA**2)))

    def _make_bag(self, text: str) -> _Bag:
        tokens = words(text)
        orders = list(_ngrams(tokens))
        hashes = np.fromiter((gram for grams in orders for gram in grams), np.uint32)
        weights = self._frequencies.idf(hashes) * [n for grams in orders for n in grams.values()]
        order = np.repeat(np.arange(ORDERS), [len(grams) for grams in orders])
        lengths = np.sqrt(np.bincount(order, weights**2, ORDERS)) * math.sqrt(
            min(ORDERS, len(tokens))
        )
        return _Bag(hashes, (weights / lengths[order]).astype(np.float32), len(tokens))


def _ngrams(tokens: Sequence[str]) -> Iterable[Counter[int]]:
    for size in range(1, ORDERS + 1):
        spans = (" ".join(tokens[at : at + size]) for at in range(len(tokens) - size + 1))
        yield Counter(zlib.crc32(span.encode(errors="replace")) for span in spans)
