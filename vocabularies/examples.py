"""Photos that people have given terms, from which similar photos learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..vectors import Vectors

_NEIGHBOURS = 48
_SHARPNESS, _RIDGE = 3.0, 0.3
_UNRELATED, _RELATED = 0.55, 0.7
_LEAST_VOTE = 0.02


@dataclass(frozen=True)
class Examples:
    sha256: Sequence[str]
    vectors: Vectors
    terms: Sequence[Sequence[int]]

    def votes(self, image: Vectors, sha256: str) -> dict[int, float]:
        """Return how strongly, from 0 to 1, the nearest examples speak for each of their terms.

        They are weighed by kernel ridge regression, so that ten alike count little more than one.
        """
        cosines = self.vectors @ image
        nearest = np.argpartition(-cosines, min(_NEIGHBOURS, len(cosines)) - 1)[:_NEIGHBOURS]
        # A person's own terms must not come back as the machine's.
        near = [at for at in sorted(nearest) if self.sha256[at] != sha256]
        trust = (cosines[near].max(initial=0) - _UNRELATED) / (_RELATED - _UNRELATED)
        if trust <= 0:
            return {}
        among = np.exp(_SHARPNESS * (self.vectors[near] @ self.vectors[near].T - 1))
        weights = np.linalg.solve(
            among + _RIDGE * np.eye(len(near)), np.exp(_SHARPNESS * (cosines[near] - 1))
        )
        votes: dict[int, float] = {}
        for at, weight in zip(near, (weights * min(trust, 1)).tolist(), strict=True):
            for term in self.terms[at]:
                votes[term] = votes.get(term, 0) + weight
        return {term: min(vote, 1) for term, vote in votes.items() if vote >= _LEAST_VOTE}
