"""`consensus`: the retrieved sentence that agrees best with the other retrieved ones."""

from ..language.words import as_caption
from ..memory.agreement import quotable
from ..memory.search import Neighbours
from .base import Caption, Evidence, ranked
from .retrieval import SHOWN, Retrieval


class Consensus(Retrieval):
    def _choose(self, neighbours: Neighbours) -> Caption:
        candidates = quotable(neighbours)
        best, *others = ranked(candidates, self._agreement.scores(candidates, neighbours).tolist())
        evidence = Evidence(neighbours.evidence(SHOWN), alternatives=tuple(others[:SHOWN]))
        return Caption(
            as_caption(best.text), self._agreement.confidence(best.text, neighbours), evidence
        )
