"""The first half of every MeaCap captioner: retrieve sentences, and filter them into concepts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, repeat

import numpy as np

from cutline.captioners.base import CANDIDATES, Caption, Evidence, Scored
from cutline.captioners.plan import Plan
from cutline.language.blocking import block_list
from cutline.language.parsers import load_parser
from cutline.language.words import as_caption, restore_case
from cutline.memory.search import Agreement, Memory, Neighbours, quotable
from cutline.models.texts import load_sentence_encoder, load_text_encoder
from cutline.vectors import Vectors

from .concepts import ConceptFinder, Concepts

_REMEMBERED = 100_000


@dataclass(frozen=True)
class Context:
    """What is known about one image before its caption is written."""

    image: Vectors
    neighbours: Neighbours
    concepts: Concepts
    retrieved: int
    """How many of the neighbours the concepts came from."""

    def caption(self, text: str, candidates: Sequence[Scored]) -> Caption:
        """Write a sentence out as a caption, with its evidence."""
        near, concepts = self.neighbours, self.concepts
        evidence = Evidence(
            near.evidence(self.retrieved), concepts.triplets, concepts.phrases, tuple(candidates)
        )
        return Caption(as_caption(restore_case(text, near.texts)), None, evidence, near.texts)

    def best_of(self, ranking: Sequence[Scored]) -> Caption:
        """Without a candidate, the nearest written sentence stands in."""
        written = quotable(self.neighbours)
        caption = self.caption(ranking[0].text if ranking else written[0], ranking[:CANDIDATES])
        return replace(caption, fallbacks=written)


class ContextFinder:
    def __init__(self, plan: Plan, at_least: int = 0) -> None:
        assert plan.encoder is not None
        settings, self._spec = plan.settings, plan.encoder
        self._sentence_encoder = settings.encoder.sentences
        self._remembered: dict[str, Vectors] = {}
        self._blocked = block_list(plan.workspace) if plan.screened else None
        size, device = settings.retrieval.memory_size, self._spec.device
        self.memory = Memory.open(plan.memories, size, device, nameless=plan.screened)
        self.agreement = Agreement(self.memory, settings.consensus)
        self._retrieved = settings.concepts.retrieved
        self._count = max(self._retrieved, self.agreement.neighbours, at_least)
        parser = load_parser(settings.concepts.parser, device)
        self._concepts = ConceptFinder(
            settings.concepts, parser, self.cached_sentence_vectors, self.joint_vectors
        )

    def find(self, images: Vectors) -> list[Context]:
        neighbours = self.memory.retrieve_quotable(images, self._count)
        concepts = self._concepts.find(images, neighbours)
        if self._blocked:  # Or every candidate would be written around a guess.
            blocks = self._blocked.blocks
            concepts = [replace(c, phrases=tuple(filterfalse(blocks, c.phrases))) for c in concepts]
        return list(map(Context, images, neighbours, concepts, repeat(self._retrieved)))

    def joint_vectors(self, texts: Sequence[str]) -> Vectors:
        """Embed with the image-text encoder, which is loaded only if this is called."""
        return load_text_encoder(self._spec).embed(texts)

    def estimated_joint_vectors(self, texts: Sequence[str]) -> Vectors:
        """Estimate them from Sentence-BERT's, by the memory's ridge."""
        return self.memory.ridge.predict(self.sentence_vectors(texts))

    def sentence_vectors(self, texts: Sequence[str]) -> Vectors:
        """Embed with Sentence-BERT."""
        spec = self._spec
        return load_sentence_encoder(self._sentence_encoder, spec.device, spec.dtype).embed(texts)

    def cached_sentence_vectors(self, texts: Sequence[str]) -> Vectors:
        """Like `sentence_vectors`, for texts that recur between images."""
        if len(self._remembered) > _REMEMBERED:
            self._remembered = {}
        vectors = self._remembered
        if new := sorted({text for text in texts if text not in vectors}):
            vectors.update(zip(new, self.sentence_vectors(new), strict=True))
        return np.stack([vectors[text] for text in texts])
