"""`retrieval` (CLIPRe): the nearest sentence in the memory."""

from ..language.words import as_caption
from ..memory.agreement import Agreement, quotable
from ..memory.search import Memory, Neighbours
from .base import Caption, Evidence, ImageBatch
from .plan import Plan

SHOWN = 9
"""How many retrieved sentences the evidence keeps."""


class Retrieval:
    def __init__(self, plan: Plan) -> None:
        self._memory = Memory.open(plan.memories, plan.settings.retrieval.memory_size, plan.device)
        self._agreement = Agreement(self._memory, plan.settings.consensus)

    def caption(self, batch: ImageBatch) -> list[Caption]:
        found = self._memory.retrieve_quotable(batch.vectors, self._agreement.neighbours)
        return [self._choose(neighbours) for neighbours in found]

    def _choose(self, neighbours: Neighbours) -> Caption:
        text = quotable(neighbours)[0]
        confidence = self._agreement.confidence(text, neighbours)
        return Caption(as_caption(text), confidence, Evidence(neighbours.evidence(SHOWN)))
