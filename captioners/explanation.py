"""Says in plain words why a caption was chosen, from the evidence that was stored with it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..language.fluency import SMALL_WORDS
from ..language.words import words
from .base import Caption, Evidence, Scored

_FILLERS = frozenset(
    words(
        "above across along around behind from front have into near next over photo picture "
        "image shows showing some that there this through under very were which"
    )
)


def explain(caption: Caption, captioner: str | None = None, model: str | None = None) -> list[str]:
    """Return a few sentences. Each states only what the evidence shows."""
    evidence, own = caption.evidence, words(caption.text)
    nearest = [entry.text for entry in evidence.retrieved]
    said = []
    if any(words(text) == own for text in nearest):
        said.append(
            "It is quoted from the memory, where it is among the sentences nearest the photo."
        )
    elif captioner:
        with_model = f", with the model {model}" if model and model != captioner else ""
        said.append(f"The captioner {captioner} wrote it{with_model}.")
    if nearest and words(nearest[0]) != own:
        said.append(f"The sentence in the memory that best fits the photo is “{nearest[0]}”")
    if evidence.concepts:
        said.append(f"The nearest sentences point to {_listed(evidence.concepts)}.")
    if nearest and (alone := _unsupported(own, [*nearest, *evidence.concepts])):
        said.append(f"None of them mentions {_listed(alone)}, so check that in the picture.")
    if count := len(evidence.alternatives):
        said.append(f"It was chosen over {count} other candidate{'s' * (count > 1)}.")
    if caption.confidence is not None:
        level = ("low", "middling", "high")[min(2, max(0, int(caption.confidence * 3)))]
        said.append(f"Its confidence is {level}: {caption.confidence:.2f} on a scale of 0 to 1.")
    return said


def stored_caption(row: Mapping[str, Any]) -> Caption:
    """Rebuild what `explain` needs from a row of the view `evidence`."""
    retrieved, alternatives = (
        tuple(Scored(**entry) for entry in row[name] or ())
        for name in ("retrieved", "alternatives")
    )
    evidence = Evidence(retrieved, (), tuple(row["concepts"] or ()), alternatives)
    return Caption(row["caption"], row["confidence"], evidence)


def _unsupported(own: Sequence[str], sentences: Sequence[str]) -> list[str]:
    """Words are compared by their first letters, so that "runs" bears out "running"."""
    known = {word.removesuffix("s")[:4] for text in sentences for word in words(text)}
    telling = (word for word in own if len(word) > 3 and word not in SMALL_WORDS | _FILLERS)
    alone = [w for w in telling if not {w.removesuffix("s")[:4], w[:3]} & known]
    return list(dict.fromkeys(alone))[:4]


def _listed(items: Sequence[str]) -> str:
    *first, last = (f"“{item}”" for item in items)
    return f"{', '.join(first)} and {last}" if first else last
