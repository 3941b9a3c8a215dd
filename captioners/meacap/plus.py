"""`meacap-plus`: InvLM's n-best list, chosen from by consensus with the memory."""

from ...language.fluency import is_disfluent
from ...memory.agreement import quotable
from ..base import Scored, ranked
from ..plan import Plan
from .grounding import Grounds
from .invlm import InvLM


class Plus(InvLM):
    def _rank(self, proposals: list[Scored], grounds: Grounds) -> list[Scored]:
        """The nearest written sentences compete too, and win where they agree better."""
        nearest = quotable(grounds.neighbours)[: self._settings.plus.retrieved]
        texts = [s.text for s in proposals] + [text for text in nearest if not is_disfluent(text)]
        if not texts:
            return []
        return ranked(texts, self._grounding.agreement.scores(texts, grounds.neighbours).tolist())


def load(plan: Plan) -> Plus:
    return Plus(plan, plan.settings.plus.beams)
