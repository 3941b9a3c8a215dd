"""`meacap-tf`: MeaCap with a language model that was never tuned on captions."""

from ...language.subwords import Subwords
from ..plan import Plan
from .cbart import Cbart
from .infill import Infiller
from .tot import Filling, Writer


class TrainingFree(Filling):
    """A general-purpose CBART refines as usual. A stock BART fills whole gaps, as it was taught."""

    def _make_writer(self, model: Cbart, subwords: Subwords) -> Writer:
        if model.has_actions:
            return super()._make_writer(model, subwords)
        return Infiller(model, subwords, self._fusion, self._settings.tf)


def load(plan: Plan) -> TrainingFree:
    return TrainingFree(plan, Cbart.load(plan.models[0]), plan.settings.tf.prefix)
