"""How well a sentence agrees with what the memory says about an image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..configs.meacap import ConsensusSettings
from ..errors import CutlineError
from .search import Memory, Neighbours


class Agreement:
    def __init__(self, memory: Memory, settings: ConsensusSettings) -> None:
        self._similarity = memory.similarity
        self._settings = settings
        self.neighbours = settings.neighbours

    def scores(self, candidates: Sequence[str], neighbours: Neighbours) -> NDArray[np.float64]:
        """Return each candidate's weighted mean similarity to the neighbours, from 0 to 1.

        A candidate that is itself a neighbour gets only `own_vote` of its agreement with itself.
        """
        voters = neighbours.top(self.neighbours)
        similarity = self._similarity.between(candidates, voters.texts)
        similarity[similarity > 0.999] = self._settings.own_vote
        return similarity @ voters.weights(self._settings.temperature)

    def confidence(self, text: str, neighbours: Neighbours) -> float:
        return round(float(np.sqrt(self.scores([text], neighbours)[0])), 4)


def quotable(neighbours: Neighbours) -> list[str]:
    """Return the neighbours that may stand as a caption: those not sampled from a decoder."""
    texts = [
        text for text, drawn in zip(neighbours.texts, neighbours.sampled, strict=True) if not drawn
    ]
    if not texts:
        raise CutlineError("The memory holds only sampled sentences. Add written ones to it.")
    return texts
