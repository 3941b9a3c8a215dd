"""Retrieval from memories, equation 1 of MeaCap, and how well a sentence agrees with its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from cutline import starter
from cutline.configs.meacap import ConsensusSettings
from cutline.errors import CutlineError
from cutline.language.particulars import common_words
from cutline.language.records import Scored
from cutline.storage.memories import FEWEST_FOR_STATISTICS, StoredMemory, open_memory
from cutline.vectors import Vectors, normalise

from .derive import Ridge, Searchable, Statistics, open_searchable
from .ngrams import Frequencies, NgramSimilarity, Usage

# Rescoring a few more than are wanted makes up for the index's rounding.
_SPARE = 16
_SPELLING_SAMPLE, _REMEMBERED = 20_000, 100_000


@dataclass(frozen=True)
class Neighbours:
    """One image's nearest sentences, nearest first."""

    texts: list[str]
    cosines: NDArray[np.float64]
    sampled: NDArray[np.bool_]
    vectors: Vectors
    places: Sequence[tuple[Searchable, int]]
    """Each one's memory, and its row there."""

    def users(self) -> list[int]:
        """Which of them come from a user's memory, if their names were taken out."""
        return [at for at, (part, _) in enumerate(self.places) if part.generalise]

    def top(self, count: int) -> "Neighbours":
        return Neighbours(
            self.texts[:count],
            self.cosines[:count],
            self.sampled[:count],
            self.vectors[:count],
            self.places[:count],
        )

    @cached_property
    def sentence_vectors(self) -> list[NDArray[np.int8] | None]:
        """Each one's stored Sentence-BERT vector, if it has one."""
        return [
            None if part.sentence_vectors is None else part.sentence_vectors[row : row + 1][0]
            for part, row in self.places
        ]

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.texts)

    def weights(self, temperature: float | None) -> NDArray[np.float64]:
        """Return softmax(cosines / temperature), or equal weights without a temperature."""
        shares: NDArray[np.float64] = np.exp(
            (self.cosines - self.cosines[0]) / (temperature or np.inf)
        )
        return shares / float(shares.sum())

    def evidence(self, count: int) -> tuple[Scored, ...]:
        written = (part.text["text"][row].as_py() for part, row in self.places[:count])
        pairs = zip(written, self.cosines.tolist(), strict=False)
        return tuple(Scored(text, round(cosine, 4)) for text, cosine in pairs)


class Memory:
    """Several memories, searched as one."""

    def __init__(self, parts: Sequence[Searchable], statistics: Sequence[Statistics]) -> None:
        self._parts = parts
        self._statistics = statistics

    @classmethod
    def open(
        cls,
        stored: Sequence[StoredMemory],
        size: int | None = None,
        device: str = "cpu",
        nameless: bool = False,
    ) -> "Memory":
        """Open memories that share their encoders, each cut to at most `size` sentences.

        If `nameless`, a user's sentences come back without their names, dates and numbers.
        """
        parts = [open_searchable(memory) for memory in stored]
        for at, memory in enumerate(stored):
            if nameless and memory.name != starter.NAME:
                sample = parts[at].text["text"][:_SPELLING_SAMPLE].to_pylist()
                generalise = lru_cache(_REMEMBERED)(common_words(sample).generalise)
                parts[at] = replace(parts[at], generalise=generalise)
        statistics = [part.statistics for part in parts]
        if sum(len(part.text) for part in parts) < FEWEST_FOR_STATISTICS:
            bundled = open_memory(starter.NAME, starter.MEMORY)
            if stored[0].manifest.spaces == bundled.manifest.spaces:
                statistics.append(Statistics.load(starter.MEMORY))
        cut = (part.first(size) if size else part for part in parts)
        return cls(
            [part.on(device, one) for part, one in zip(cut, stored, strict=True)], statistics
        )

    @cached_property
    def similarity(self) -> NgramSimilarity:
        return NgramSimilarity(Frequencies.combine([s.frequencies for s in self._statistics]))

    @property
    def ridge(self) -> Ridge:
        return max(self._statistics, key=lambda s: s.frequencies.sentences).ridge

    def retrieve(self, images: Vectors, count: int) -> list[Neighbours]:
        """Equation 1: for each of `images` [n, width], the sentences with the largest cosines."""
        found = [np.sort(part.index.search(images, count + _SPARE)) for part in self._parts]
        return [self._rank(image, rows, count) for image, *rows in zip(images, *found, strict=True)]

    def retrieve_quotable(self, images: Vectors, count: int) -> list[Neighbours]:
        """Like `retrieve`, but go further for an image whose sentences are all sampled ones."""
        found = self.retrieve(images, count)
        for at, image in enumerate(images):
            wider = count
            while found[at].sampled.all() and wider < sum(len(part.text) for part in self._parts):
                wider *= 4
                found[at] = self.retrieve(image[None], wider)[0]
        return found

    def _rank(self, image: Vectors, rows: Sequence[NDArray[np.int64]], count: int) -> Neighbours:
        """Score again in float64 and break ties by row, so that the batch cannot matter."""
        picked = list(zip(self._parts, rows, strict=True))
        tables = [part.text.take(at) for part, at in picked]
        texts = [text for table in tables for text in table["text"].to_pylist()]
        sampled = np.concatenate([table["sampled"].to_numpy() for table in tables])
        vectors = normalise(np.concatenate([part.vectors[at] for part, at in picked]))
        places = [(part, row) for part, at in picked for row in at.tolist()]
        cosines = vectors.astype(np.float64) @ image.astype(np.float64)
        first: dict[str, int] = {}
        for at in np.argsort(-cosines, kind="stable").tolist():
            generalise = places[at][0].generalise
            text = generalise(texts[at]) if generalise else texts[at]
            if text and first.setdefault(text, at) == at and len(first) == count:
                break
        first = first or {"A picture.": int(cosines.argmax())}  # Each was nothing but a name.
        order = list(first.values())
        return Neighbours(
            list(first),
            cosines[order],
            sampled[order],
            vectors[order],
            [places[at] for at in order],
        )


class Agreement:
    def __init__(self, memory: Memory, settings: ConsensusSettings) -> None:
        self._similarity = memory.similarity
        self._settings = settings
        self.neighbours = settings.neighbours

    def scores(
        self, candidates: Sequence[Sequence[str]], neighbours: Sequence[Neighbours]
    ) -> list[NDArray[np.float64]]:
        """For each image, its candidates' weighted mean similarity to its neighbours, from 0 to 1.

        A candidate that is itself a neighbour gets only `own_vote` of its agreement with itself.
        """
        settings, voters = self._settings, [found.top(self.neighbours) for found in neighbours]
        similarities = self._similarity.between_each(candidates, [found.texts for found in voters])
        return [
            np.where(block > 0.999, settings.own_vote, block) @ found.weights(settings.temperature)
            for block, found in zip(similarities, voters, strict=True)
        ]


def quotable(neighbours: Neighbours) -> list[str]:
    """Return the neighbours that may stand as a caption: those not sampled from a decoder."""
    texts = [
        text for text, drawn in zip(neighbours.texts, neighbours.sampled, strict=True) if not drawn
    ]
    if not texts:
        raise CutlineError("The memory holds only sampled sentences. Add written ones to it.")
    return texts
