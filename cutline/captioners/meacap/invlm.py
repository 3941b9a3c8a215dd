"""`meacap-invlm`: the concepts prompt a decoder that inverts the text encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from cutline.captioners.base import Caption, ImageBatch, Scored
from cutline.captioners.plan import Plan
from cutline.captioners.search import Hypothesis, beam_search, sample
from cutline.configs.meacap import InvLMSettings
from cutline.language.fluency import agree_articles, is_sound
from cutline.language.subwords import END, Subwords
from cutline.language.words import pieces, words
from cutline.models.images import image_centre
from cutline.models.sharing import shared
from cutline.vectors import Vectors, normalise

from .context import Context, ContextFinder
from .decoder import Decoder, DecoderStepper, FluencyGuard, encode_prompt

Prompts = Sequence[Sequence[int]]


class _Searcher:
    """The part of `OwnInverter` that runs on the device."""

    def __init__(self, folder: Path, settings: InvLMSettings, device: str) -> None:
        self._settings, self._device = settings, device
        self._model = Decoder.load(folder).to(device)
        self._guard = FluencyGuard(Subwords.load(folder), device)

    def text_centre(self) -> Vectors:
        return self._model.text_mean.cpu().numpy()

    def search(self, vectors: Vectors, prompts: Prompts, beams: int) -> list[list[Hypothesis]]:
        return beam_search(
            self._stepper(vectors, prompts),
            beams=beams,
            max_tokens=self._settings.max_tokens,
            stop=END,
            length_penalty=self._settings.length_penalty,
            logit_filter=self._guard,
        )

    def sample(self, vectors: Vectors, prompts: Prompts, seed: int) -> list[Hypothesis]:
        shape = len(prompts), self._settings.max_tokens
        uniforms = torch.from_numpy(np.random.default_rng(seed).integers(1, 2**16, shape)) / 2**16
        stepper = self._stepper(vectors, prompts)
        return sample(stepper, uniforms=uniforms, stop=END, logit_filter=self._guard)

    def _stepper(self, vectors: Vectors, prompts: Prompts) -> DecoderStepper:
        return DecoderStepper(self._model, torch.from_numpy(vectors).to(self._device), prompts)


class OwnInverter:
    """Our own decoder, which `cutline train invlm` makes."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        assert plan.encoder is not None
        self._settings = plan.settings.invlm
        self._searcher = shared(_Searcher, folder, self._settings, plan.encoder.device)
        self._subwords, self._text_centre = Subwords.load(folder), self._searcher.text_centre()
        self._image_centre = image_centre(plan.encoder)

    def propose(self, contexts: Sequence[Context], beams: int) -> list[list[Scored]]:
        """Return each image's n-best list, scored by mean log-probability."""
        vectors = np.stack([self._as_text_vector(one) for one in contexts])
        searched = self._searcher.search(vectors, list(map(self._prompt, contexts)), beams)
        return [
            [one for one in self._scored(found, context) if self.is_attested(one.text, context)]
            for context, found in zip(contexts, searched, strict=True)
        ]

    def sample(self, context: Context, count: int, seed: int) -> list[Scored]:
        """Every other sample goes without the concepts. None is checked."""
        prompts = [[] if at % 2 else self._prompt(context) for at in range(count)]
        vectors = np.stack([self._as_text_vector(context)] * count)
        return self._scored(self._searcher.sample(vectors, prompts, seed), context)

    def is_attested(self, text: str, context: Context) -> bool:
        """A word put together from pieces may be invented, unless the memory has it too."""
        usage = context.neighbours.usage
        real = (word in usage.words or len(self._subwords.word(word)) == 1 for word in words(text))
        return all(real) and not usage.repeats_oddly(text)

    def _prompt(self, context: Context) -> list[int]:
        return encode_prompt(self._subwords, list(map(pieces, context.concepts.phrases)))

    def _scored(self, found: Sequence[Hypothesis], context: Context) -> list[Scored]:
        pairs, penalty = context.neighbours.usage.pairs, self._settings.length_penalty
        texts = (agree_articles(self._subwords.decode(one.tokens), pairs) for one in found)
        return list(map(Scored, texts, (round(one.score(penalty), 4) for one in found)))

    def _as_text_vector(self, context: Context) -> Vectors:
        """Cross the gap between images and text: the image, plus its projection onto the memory."""
        settings = self._settings
        nearest = context.neighbours.top(settings.neighbours)
        projection = normalise(nearest.weights(settings.temperature) @ nearest.vectors)
        own = normalise(context.image - self._image_centre)
        return normalise(settings.image_weight * own + normalise(projection - self._text_centre))


class ViecapInverter:
    """The decoder that ViECap's authors released, which reads the image's vector as it is."""

    def __init__(self, plan: Plan, path: Path) -> None:
        from .viecap import load_viecap

        assert plan.encoder is not None
        self._model = shared(load_viecap, path, plan.encoder.device)
        self._max_tokens = plan.settings.invlm.max_tokens

    def propose(self, contexts: Sequence[Context], beams: int) -> list[list[Scored]]:
        vectors = torch.from_numpy(np.stack([one.image for one in contexts]))
        concepts = [one.concepts.phrases for one in contexts]
        return self._model.generate(vectors, concepts, beams, self._max_tokens)


def load_inverter(plan: Plan) -> OwnInverter | ViecapInverter:
    (model,) = plan.models
    return ViecapInverter(plan, model) if model.is_file() else OwnInverter(plan, model)


def trust(
    proposals: Sequence[Scored], context: Context, likelihood: float, novelty: float
) -> NDArray[np.float64]:
    """From 0 to 1: less for being unlikely, and for each pair of words that the memory lacks."""
    scores = np.array([one.score for one in proposals])
    novel = np.array([context.neighbours.usage.novel_pairs(one.text) for one in proposals])
    return np.asarray(np.exp(likelihood * (scores - scores.max(initial=-np.inf)) - novelty * novel))


class InvLM:
    def __init__(self, plan: Plan) -> None:
        self._inverter = load_inverter(plan)
        self._finder = ContextFinder(plan, plan.settings.invlm.neighbours)
        self._beams = plan.settings.invlm.beams

    def caption(self, batch: ImageBatch) -> list[Caption]:
        contexts = self._finder.find(batch.vectors)
        proposed = self._inverter.propose(contexts, self._beams)
        return [
            context.best_of([one for one in own if is_sound(one.text)])
            for context, own in zip(contexts, proposed, strict=True)
        ]
