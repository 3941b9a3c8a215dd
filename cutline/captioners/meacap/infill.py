"""Fills the gaps between concepts with a stock BART, which needs no training at all.

BART was pretrained to restore a masked span, not one token, so each gap is filled whole, left to
right. A beam search proposes fillings, and the fusion score picks one. BART has never read a
caption, so it may use only small words and words of the retrieved sentences.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor

from cutline.captioners.search import Hypothesis, beam_search
from cutline.configs.meacap import TrainingFreeSettings
from cutline.language.fluency import SMALL_WORDS, is_unfinished, stutters, trim_ending
from cutline.language.subwords import BEGIN, END, PAD, Subwords
from cutline.language.words import pieces, words

from .cbart import Cbart
from .decoder import pad
from .fusion import Fusion, MaskCandidates, Target

_STOP = 0
_FULL_STOP = "."


@dataclass
class Outline:
    """A sentence that is written up to its next gap."""

    target: Target
    ahead: list[list[str]]
    """The concepts still to place, then the full stop."""
    written: list[str] = field(default_factory=list)

    def text(self, filling: Sequence[str] = ()) -> str:
        return " ".join([*self.written, *filling, *(w for words in self.ahead[:-1] for w in words)])


@dataclass(frozen=True)
class Gap:
    source: list[int]
    forced: list[int]
    """What the decoder has already written."""
    words: list[str]
    """The word that ends the gap, then those that may fill it."""
    ids: list[int]
    attested: Tensor
    """[words, words]: which word follows which in the memory. Row 0 is the word before the gap."""


class GapStepper:
    """Steps through gaps whose forced starts are equally long. Tokens index each gap's `words`."""

    def __init__(self, model: Cbart, gaps: Sequence[Gap], bonus: float) -> None:
        self._model, device = model, model.device
        self._forced = torch.tensor([gap.forced for gap in gaps], device=device)
        source = pad([gap.source for gap in gaps], device)
        self._states, self._visible = model.encode(source), source != PAD
        self._ids = pad([gap.ids for gap in gaps], device)
        self._embeddings = model.model.shared(self._ids)
        width = self._ids.shape[1]
        bonuses = torch.full((len(gaps), width, width), -torch.inf)
        for row, gap in enumerate(gaps):
            bonuses[row, : len(gap.ids), : len(gap.ids)] = bonus * gap.attested
        self._bonus = bonuses.to(device)
        self._gaps = torch.arange(len(gaps), device=device)
        self._cache = None

    def start(self) -> Tensor:
        return self._step(self._forced, torch.zeros_like(self._gaps))

    def advance(self, rows: Tensor, tokens: Tensor) -> Tensor:
        assert self._cache is not None
        self._gaps = self._gaps[rows]
        self._cache.reorder_cache(rows)
        return self._step(self._ids[self._gaps, tokens][:, None], tokens)

    def _step(self, ids: Tensor, last: Tensor) -> Tensor:
        decoded = self._model.model.decoder(
            input_ids=ids,
            encoder_hidden_states=self._states[self._gaps],
            encoder_attention_mask=self._visible[self._gaps],
            cache=self._cache,
            use_cache=True,
        )
        self._cache = decoded.cache
        logits = torch.einsum(
            "nd,nwd->nw", decoded.last_hidden_state[:, -1], self._embeddings[self._gaps]
        )
        return (logits + self._bonus[self._gaps, last]).log_softmax(dim=1)


class Infiller:
    def __init__(
        self, model: Cbart, subwords: Subwords, fusion: Fusion, settings: TrainingFreeSettings
    ) -> None:
        self._model = model
        self._subwords = subwords
        self._fusion = fusion
        self._settings = settings
        self._full_stop = subwords.spellings.index(_FULL_STOP)

    @torch.inference_mode()
    def write(
        self, prefix: str, concepts: Sequence[Sequence[str]], targets: Sequence[Target]
    ) -> list[str]:
        """Return each image's sentence, without the prefix."""
        outlines = [
            Outline(target, [*filter(None, map(pieces, found)), [_FULL_STOP]])
            for found, target in zip(concepts, targets, strict=True)
        ]
        while active := [outline for outline in outlines if outline.ahead]:
            gaps = [self._gap(prefix, outline) for outline in active]
            options = list(map(_fluent_fillings, active, gaps, self._search(gaps)))
            choices = [
                MaskCandidates(
                    outline.target, [outline.text(f) for f, _ in found], [p for _, p in found]
                )
                for outline, found in zip(active, options, strict=True)
            ]
            for outline, found, best in zip(
                active, options, self._fusion.choose(choices), strict=True
            ):
                outline.written += found[best][0] + outline.ahead.pop(0)
        return [trim_ending(" ".join(outline.written)) for outline in outlines]

    def _gap(self, prefix: str, outline: Outline) -> Gap:
        subwords = self._subwords
        start = [BEGIN, *subwords.encode([*prefix.split(), *outline.written])]
        ahead = [*map(subwords.encode, outline.ahead[:-1]), [self._full_stop]]
        source = [*start, *(token for ids in ahead for token in (subwords.mask, *ids)), END]

        retrieved = [["", *words(text), _FULL_STOP] for text in outline.target.texts]
        used = set(words(outline.text())) - SMALL_WORDS
        offered = SMALL_WORDS.union(*(sentence[1:-1] for sentence in retrieved)) - used
        free = sorted(w for w in offered - {outline.ahead[0][0]} if len(subwords.word(w)) == 1)
        pairs = {pair for sentence in retrieved for pair in pairwise(sentence)}
        before, after = ["", *outline.written][-1:] + free, outline.ahead[0][:1] + free
        attested = torch.tensor([[(left, right) in pairs for right in after] for left in before])
        return Gap(source, [END, *start], after, [ahead[0][0], *subwords.encode(free)], attested)

    def _search(self, gaps: Sequence[Gap]) -> list[list[Hypothesis]]:
        by_length: dict[int, list[int]] = defaultdict(list)
        for at, gap in enumerate(gaps):
            by_length[len(gap.forced)].append(at)
        found: dict[int, list[Hypothesis]] = {}
        for group in by_length.values():
            stepper = GapStepper(
                self._model, [gaps[at] for at in group], self._settings.attested_bonus
            )
            searched = beam_search(
                stepper,
                beams=self._settings.beams,
                max_tokens=self._settings.gap_words,
                stop=_STOP,
                logit_filter=lambda history, log_probs: log_probs.scatter(1, history, -torch.inf),
            )
            found.update(zip(group, searched, strict=True))
        return [found[at] for at in range(len(gaps))]


def _fluent_fillings(
    outline: Outline, gap: Gap, found: Sequence[Hypothesis]
) -> list[tuple[list[str], float]]:
    """Return the fillings that neither stutter nor leave the sentence hanging, with chances.

    The fusion score is blind to grammar, so it gets only those that depart least from the memory's.
    """
    shares = torch.tensor([one.log_probability for one in found]).softmax(dim=0).tolist()
    fillings = [
        ([gap.words[token] for token in one.tokens], p)
        for one, p in zip(found, shares, strict=True)
    ]

    def fluent(filling: list[str]) -> bool:
        # After "depicts that", BART likes to skip the article. A sentence must start as they do.
        if (
            not outline.written
            and not gap.attested[0, gap.words.index(filling[0]) if filling else _STOP]
        ):
            return False
        text = outline.text(filling)
        return not (stutters(words(text)) or (len(outline.ahead) == 1 and is_unfinished(text)))

    def unheard(filling: list[str]) -> int:
        text = " ".join([*outline.written, *filling, *outline.ahead[0]])
        return outline.target.usage.novel_runs(text, 3, ended=len(outline.ahead) == 1)

    options = [option for option in fillings if fluent(option[0])] or [([], 1.0)]
    counts = [unheard(filling) for filling, _ in options]
    fewest = min(counts)
    return [option for option, count in zip(options, counts, strict=True) if count == fewest]
