"""`meacap-plus`: InvLM's n-best list, chosen from by consensus with the memory."""

import numpy as np

from ...language.fluency import is_disfluent
from ...language.words import MAX_WORDS, words
from ...memory.agreement import quotable
from ..base import Scored, ranked
from ..plan import Plan
from .grounding import Grounds
from .invlm import InvLM


class Plus(InvLM):
    def _rank(self, proposals: list[Scored], grounds: Grounds) -> list[Scored]:
        """The nearest written sentences compete too, and win where they agree better."""
        settings = self._settings.plus
        nearest = quotable(grounds.neighbours)[: settings.retrieved]
        texts = [s.text for s in proposals] + [text for text in nearest if _is_caption(text)]
        if not texts:
            return []
        likelihoods = np.array([proposal.score for proposal in proposals])
        novel = np.array([grounds.neighbours.usage.novel_pairs(p.text) for p in proposals])
        trust = np.full(len(texts), settings.retrieved_trust)
        trust[: len(proposals)] = np.exp(
            settings.likelihood * (likelihoods - likelihoods[:1]) - settings.novelty * novel
        )
        agreement = self._grounding.agreement.scores(texts, grounds.neighbours)
        return ranked(texts, (trust * agreement).tolist())


def _is_caption(text: str) -> bool:
    return len(words(text)) <= MAX_WORDS and not is_disfluent(text)


def load(plan: Plan) -> Plus:
    return Plus(plan, plan.settings.plus.beams)
