"""A chat model with no adapter, served or on this machine: one prompt, and its answer whole."""

import math
import textwrap
from dataclasses import replace
from itertools import filterfalse

import regex
from PIL import Image, ImageOps

from cutline.captioners.base import ALT_LENGTH, Caption, ImageBatch
from cutline.captioners.hub import load_decoder
from cutline.captioners.judge import USUAL_LIKELIHOOD, Features
from cutline.captioners.plan import Plan
from cutline.configs.settings import Style
from cutline.errors import PhotoError
from cutline.language.answers import before_quotation, shortenings, whole_sentences
from cutline.language.fluency import FUNCTION_WORDS
from cutline.language.particulars import QUOTE
from cutline.language.stems import stems
from cutline.language.words import as_caption, words
from cutline.models.sharing import shared
from cutline.models.spec import encoder_spec
from cutline.models.texts import load_text_encoder

from . import smol
from .hints import HintedPhoto, HintFinder, Hints
from .served import ServedWriter
from .writer import OVERFLOW, Answer, Limits, Writer, without_thinking

_TASKS = {
    "short": "Describe this image in one sentence.",
    "alt": "Describe this image in one short sentence, as alt text of at most 16 words.",
    "detailed": "Describe this image in detail.",
}
_RULES = (
    "You write captions for an archive's catalogue, which tell a picture from similar ones. Name "
    "the main subject, and the medium unless it is a photograph. Quote a title or heading exactly. "
    "Say only what can be seen, and leave out what you are unsure of. Do not guess at dates, at "
    "who people are, or at their race, religion or health. Write one paragraph at most, "
    "of under 120 words, with no preamble and no markup."
)
_TOKENS, _SMALL_TOKENS = 300, 110
"""SmolVLM goes on until it is stopped, and ever more wrongly."""
_LEAST_SIDE, _SIDE, _PRINTED_CHARACTERS = 64, 1024, 500

_EMPHASIS = regex.compile(r"(?<![\w*])(\*{1,3}|__|`)(?=\S)(.+?)(?<=\S)\1(?![\w*])")
_LAYOUT = regex.compile(
    r"^(?:#+ .*|```.*|-{3,}|(?:Would you like|Do you want|Let me know) .*| *[-*>] )",
    regex.MULTILINE,
)
_PREAMBLE = regex.compile(
    r"""(?:
      (?!an?\ ).*:\ *\n  # A line that leads in, but not "A sign that reads:".
    | (?:sure|okay|certainly|of\ course)[,.!]
    | here(?:.s|\ is)\ [^:\n]*:
    | (?:caption|alt\ text|description|answer):
    | (?:sorry|i)\b[^.\n]*\b(?:identify|recogni[sz]e|who)\b[^.\n]*?(?:\bbut\b|\.(?:\ however,)?)
    | i\ can\ describe\ [^.:\n]*[.:]
    | in\ (?:this|the)\ (?:image|picture|photo)(?:,|\ (?=(?:i|we|an?|there)\ ))
    | (?:i|we)\ can\ see\b
    | (?:it|this|(?:this|the)\ (?:image|picture|photo))\ (?:shows|depicts)\b
    )\s*""",
    regex.IGNORECASE | regex.VERBOSE,
)
_GUESS = regex.compile(r"\b(?:likely|possibly|probably|suggest(?:s|ing)|could be|appears to)\b")
_REFUSAL = regex.compile(r"(?:sorry|as an ai|unfortunately)\b|i[ '\u2019]", regex.IGNORECASE)


class ChatCaptioner:
    def __init__(self, plan: Plan) -> None:
        assert plan.encoder
        settings, spec, files = plan.settings, plan.encoder, plan.decoder
        self._style, tiles = settings.style, settings.vision.tiles or 1
        self._finder, self._side = HintFinder(plan), _SIDE * tiles
        self._is_small = False
        """SmolVLM follows no rules, and makes names and quotations up."""
        self._writer: Writer
        self._limits = Limits(_TOKENS, one_sentence=False)
        if files is None:
            self._writer = shared(
                ServedWriter, settings.captioner.removeprefix("api:"), settings.api
            )
        elif smol.is_smol(files.folder):
            self._writer = shared(smol.SmolWriter, files, plan.device, plan.precision, tiles)
            self._is_small, self._limits = True, Limits(_SMALL_TOKENS, self._style != "detailed")
        else:
            self._writer = shared(load_decoder, plan)
        self._trusts_reading = settings.vision.trust_names or not self._is_small
        if plan.precision in ("int8", ""):
            spec = encoder_spec(spec.name, "quick", spec.device)
        self._texts = load_text_encoder(spec, quick=True)

    def caption(self, batch: ImageBatch) -> list[Caption | PhotoError]:
        photos = self._finder.find(batch)
        blanks = [photo.as_blank() for photo in photos]
        shown = [photo for photo, blank in zip(photos, blanks, strict=True) if not blank]
        pictures = [_fitted(photo.picture, self._side) for photo in shown]
        asked = [[prompt(photo.hints, self._style, self._is_small)] for photo in shown]
        written = self._writer.write(pictures, asked, self._limits) if shown else []
        captions = map(self._caption, shown, written)
        return [blank or next(captions) for blank in blanks]

    def features(self, photo: HintedPhoto, text: str, answer: Answer) -> Features:
        """What the judge rates a caption by. A server need not tell its log-probabilities."""
        cosine = float(self._texts.embed([text])[0] @ photo.context.image)
        likelihood = 0 if answer.likelihood is None else answer.likelihood - USUAL_LIKELIHOOD
        return replace(Features.of(text, [], cosine, photo.appearance), likelihood=likelihood)

    def _caption(
        self, photo: HintedPhoto, written: list[Answer] | PhotoError
    ) -> Caption | PhotoError:
        if isinstance(written, PhotoError):
            return written
        (answer,) = written
        if math.isnan(answer.likelihood or 0):
            return PhotoError(OVERFLOW)
        sentences = reply_sentences(answer, self._style)
        if sentences and _REFUSAL.match(sentences[0]):
            return PhotoError(f"the model refused: {sentences[0][:200]}")
        if self._is_small:
            sentences = list(map(_without_guess, sentences))
        if not self._trusts_reading:
            sentences = [_without_misreading(one, photo.hints.printed) for one in sentences]
        text = as_caption(" ".join(dict.fromkeys(sentences)))
        if len(words(text)) < 2:
            return PhotoError(f"the model's reply holds no caption: {answer.text[:200]!r}")
        text = _as_alt_text(text, sentences[0]) if self._style == "alt" else text
        caption = photo.caption(text, self.features(photo, text, answer).confidence("chat"), [])
        return caption if self._is_small else _with_own_names(caption)


def prompt(hints: Hints, style: Style, is_small: bool) -> str:
    """No hint holds another photo's name, since a memory's sentences have lost theirs."""
    printed = " ".join(hints.printed.split())[:_PRINTED_CHARACTERS]
    known = {
        "It may show, though this can be wrong": ", ".join(hints.concepts),
        "This archive calls a similar subject": hints.users_subject,
        "Text in it, as a machine read it": printed,
        "Its catalogue entry is": hints.catalogued,
    }
    notes = [f"{label}: {text}." for label, text in known.items() if text]
    return "\n".join([*([] if is_small else [_RULES]), *notes, _TASKS[style]])


def reply_sentences(answer: Answer, style: Style) -> list[str]:
    """Return a reply's whole sentences, less its thinking, its markup and its preamble."""
    text = _LAYOUT.sub("", _EMPHASIS.sub(r"\2", without_thinking(answer.text))).strip()
    while preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    if style != "detailed":  # Later paragraphs are remarks on the caption.
        text = regex.split(r"(?<!:)\n\s*\n", text)[0]
    if wrapped := regex.fullmatch(r'["\u201c]([^"\u201c]*)["\u201d]', text):
        text = wrapped[1]
    return whole_sentences(text, answer.finished, one_sentence=False)


def _fitted(picture: Image.Image, side: int) -> Image.Image:
    """Some models crash on a side that is shorter than their patches."""
    if (scale := side / max(picture.size)) < 1:
        picture = picture.resize([math.ceil(own * scale) for own in picture.size])
    width, height = picture.size
    return ImageOps.pad(picture, (max(width, _LEAST_SIDE), max(height, _LEAST_SIDE)))


def _without_guess(sentence: str) -> str:
    """Keep the clauses before a guess, if there are any."""
    return next(filterfalse(_GUESS.search, shortenings(sentence)), "")


def _without_misreading(sentence: str, printed: str) -> str:
    for quote in QUOTE.finditer(sentence):
        if not set(stems(quote[0])) <= set(stems(printed)):
            return before_quotation(sentence, quote.start())
    return sentence


def _as_alt_text(text: str, first_sentence: str) -> str:
    cuts = (text, *shortenings(as_caption(first_sentence)))
    fitting = next((cut for cut in cuts if len(cut) < ALT_LENGTH), "")
    return fitting or textwrap.shorten(text, ALT_LENGTH - 1, placeholder="\u2026")


def _with_own_names(caption: Caption) -> Caption:
    """Let the screen pass what the model recognised or read, but for the memory's own names."""
    retrieved = set(stems(" ".join(one.text for one in caption.evidence.retrieved)))
    others = retrieved - set(stems(" ".join(caption.verified))) - FUNCTION_WORDS
    own = " ".join(word for word in caption.text.split() if others.isdisjoint(stems(word)))
    return replace(caption, verified=[*caption.verified, own])
