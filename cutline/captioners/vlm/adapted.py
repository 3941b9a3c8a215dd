"""`good` and `best`: the adapted decoder answers a few prompts, and the judge picks a caption.

A small decoder goes wrong in its last detail, so each answer also competes without each of its
details. The judge has learned from graded answers which to trust.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from cutline.captioners.base import ALT_LENGTH, Caption, ImageBatch, Scored
from cutline.captioners.judge import USUAL_LIKELIHOOD, Features
from cutline.captioners.plan import Plan
from cutline.errors import PhotoError
from cutline.language.answers import before_quotation
from cutline.language.fluency import DETERMINERS, FUNCTION_WORDS, PREPOSITIONS, is_sound
from cutline.language.particulars import QUOTE, as_read
from cutline.language.stems import stems
from cutline.language.words import words
from cutline.models.sharing import shared
from cutline.models.spec import encoder_spec
from cutline.models.texts import load_text_encoder

from . import smol
from .adapter import adapter_prompts
from .hints import MEDIUM_WORDS, HintedPhoto, HintFinder
from .writer import Answer, Limits

_LIMITS = Limits(tokens=48, one_sentence=False)
_JOINS = (PREPOSITIONS - {"of", "to"}) | {"with", "while", "down", "up"}
_PARTICIPLE = re.compile(
    r"(?!(?:build|paint|draw|ceil|cloth|letter|handwrit|writ|engrav|carv|rail|even|open)ing$)"
    r"(?:\w{3,}ing|\w{3,}ed|lying|seen|held|worn|strewn)"
)
_CAUTION = 1.5
"""A wrong caption costs this much, where a publishable one gains 1 and a thin one nothing."""


@dataclass(frozen=True)
class Candidate:
    text: str
    features: Features

    @property
    def confidence(self) -> float:
        return self.features.confidence("good")

    @property
    def is_bare(self) -> bool:
        """Whether it only names a subject. "A man." is safe, and of no use to anyone."""
        return _details(self.text) < 2

    @property
    def worth(self) -> float:
        return self.confidence - _CAUTION * self.features.confidence("wrong")


class AdaptedCaptioner:
    def __init__(self, plan: Plan) -> None:
        assert plan.encoder and plan.decoder
        vision, spec = plan.settings.vision, plan.encoder
        self.finder = HintFinder(plan)
        self._writer = shared(
            smol.SmolWriter,
            plan.decoder,
            plan.device,
            plan.precision,
            vision.tiles or 1,
            plan.adapter,
        )
        self._count, self._is_alt = vision.candidates, plan.settings.style == "alt"
        if plan.precision == "int8":
            spec = encoder_spec(spec.name, "quick", spec.device)
        self._texts = load_text_encoder(spec, quick=True)

    def caption(self, batch: ImageBatch) -> list[Caption | PhotoError]:
        photos = self.finder.find(batch)
        blanks = [photo.as_blank() for photo in photos]
        shown = [photo for photo, blank in zip(photos, blanks, strict=True) if not blank]
        captions = map(self._choose, shown, self.rate(shown, self.answer(shown)))
        return [blank or next(captions) for blank in blanks]

    def answer(self, photos: Sequence[HintedPhoto]) -> list[list[Answer]]:
        asked = [adapter_prompts(one.hints)[: self._count] for one in photos]
        return self._writer.write([one.picture for one in photos], asked, _LIMITS) if photos else []

    def rate(
        self, photos: Sequence[HintedPhoto], answers: Sequence[Sequence[Answer]]
    ) -> list[list[Candidate]]:
        """Return each photo's candidates, best first."""
        readings = [
            {text: one for one in reversed(own) for text in _readings(one, photo.hints.printed)}
            for photo, own in zip(photos, answers, strict=True)
        ]
        # "A postcard." says only the medium, and is still better than no caption.
        readings = [{text: own[text] for text in own if _details(text)} or own for own in readings]
        texts = sorted({text for own in readings for text in own})
        vectors = dict(zip(texts, self._texts.embed(texts), strict=True)) if texts else {}
        rated = []
        for photo, written, own in zip(photos, answers, readings, strict=True):
            cosines = {text: float(vectors[text] @ photo.context.image) for text in own}
            candidates = []
            for text, answer in own.items():
                others = [one.text for one in written if one is not answer]
                features = Features.of(text, others, cosines[text], photo.appearance)
                behind = 10 * (max(cosines.values()) - cosines[text])
                features = _as_written(replace(features, behind=behind), text, answer)
                candidates.append(Candidate(text, features))
            rated.append(sorted(candidates, key=lambda one: (one.is_bare, -one.worth)))
        return rated

    def _choose(self, photo: HintedPhoto, ranked: list[Candidate]) -> Caption | PhotoError:
        """Of the candidates, those in the words of the user's own memory come first."""
        if self._is_alt:
            ranked = [one for one in ranked if len(one.text) <= ALT_LENGTH]
        if not ranked:
            return PhotoError("no candidate was a sound sentence")
        users = set(stems(photo.hints.users_subject)) - FUNCTION_WORDS
        best, *others = sorted(ranked, key=lambda one: not users <= set(stems(one.text)))
        text = _with_lettering(best.text, photo.hints.printed) if self._is_alt else best.text
        return photo.caption(text, best.confidence, [Scored(o.text, o.confidence) for o in others])


def _readings(answer: Answer, printed: str) -> Iterator[str]:
    """Yield an answer and its shortenings. A quotation stands only as OCR read it."""
    if not math.isfinite(answer.likelihood or 0):  # Half precision overflowed.
        return
    whole = bare = answer.text
    if quote := QUOTE.search(whole):
        bare = before_quotation(whole, quote.start())
        if answer.finished and (quoted := as_read(whole, printed)) and is_sound(quoted):
            yield quoted
    uncut = [bare] if answer.finished or quote else []
    yield from filter(is_sound, dict.fromkeys(uncut + _beginnings(bare)))


def _beginnings(sentence: str) -> list[str]:
    """Cut before each detail. The adapter adds them by a preposition, a participle or "and"."""
    tokens, cuts = sentence.split(), []
    for at in range(len(tokens) - 2, 1, -1):
        last, word, following = tokens[at - 1 : at + 2]
        kept = " ".join(tokens[:at]).rstrip(",")
        # "In red and blue" has one detail, and "a cup and a spoon" two.
        opens = (
            word in _JOINS
            or (word == "and" and following in DETERMINERS and not re.search(",| between ", kept))
            or (_PARTICIPLE.fullmatch(word) and following in DETERMINERS | _JOINS)
        )
        if opens and not (last in FUNCTION_WORDS | _JOINS or _PARTICIPLE.fullmatch(last)):
            cuts.append(f"{kept}.")
    return cuts


def _as_written(features: Features, text: str, answer: Answer) -> Features:
    """Add what the decoder's own doubts say of the tokens that `text` keeps."""
    ends = accumulate(len(piece) for piece, _ in answer.tokens)
    scores = [
        score for end, (_, score) in zip(ends, answer.tokens, strict=True) if end <= len(text)
    ]
    return replace(
        features,
        likelihood=(answer.likelihood or 0) - USUAL_LIKELIHOOD,
        surprise=-sum(scores) / 10,
        least_likely=min(scores, default=0),
        details=math.log(max(_details(text), 1)),
        quotes='"' in text,
    )


def _details(text: str) -> int:
    return len(set(words(text)) - FUNCTION_WORDS - MEDIUM_WORDS)


def _with_lettering(text: str, printed: str) -> str:
    lettering = " ".join(printed.replace('"', "").split()).rstrip(".")
    longer = f'{text} It reads "{lettering}".'
    return longer if lettering and '"' not in text and len(longer) <= ALT_LENGTH else text
