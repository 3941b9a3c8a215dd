"""What the decoder is asked about a photo: with and without hints, and with which first words."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from PIL import Image

from ...configs.settings import Style
from ...language.answers import without_preamble
from ...language.articles import agree_articles
from ...language.fluency import DETERMINERS, FUNCTION_WORDS
from ...language.stems import stems
from ...language.words import pieces
from ...vocabularies.probes import BLANK, MONOCHROME
from ..glance import Glance
from ..meacap.context import Context
from .writer import PLAIN_OPENING, Limits, Request

_OPENINGS = {
    "cartoon": "A cartoon of",
    "diagram": "A diagram",
    "document": "A",
    "drawing": "A drawing of",
    "map": "A map",
    "painting": "A painting of",
    "photographic postcard": "A postcard of",
    "postcard": "A postcard",
    "poster": "A poster",
    "print (artwork)": "An illustration of",
    "screenshot": "A screenshot of",
}
_NEAR_BEST, _PRINTED_CHARACTERS = 0.01, 120
_FLAT, _ONE_TONE, _UNTINTED = 2.0, 3.5, 4.0
"""Spreads of luma and chroma, out of 255."""


@dataclass(frozen=True)
class Known:
    """All that is known of a photo before the decoder sees it."""

    picture: Image.Image
    context: Context
    glance: Glance
    printed: str = ""
    catalogued: str = ""

    @property
    def lesson(self) -> str:
        """The sentence in a user's memory that fits, if it is about as near as any sentence."""
        near = self.context.neighbours
        enough = max(near.cosines[0] - _NEAR_BEST, self.glance.chance + 0.05)
        return next((near.texts[at] for at in near.users() if near.cosines[at] >= enough), "")

    @property
    def taught(self) -> str:
        """What that sentence calls its subject: "a mine headframe"."""
        tokens = pieces(without_preamble(self.lesson))
        if "of" in tokens[:4] and {"postcard", "photograph", "photo", "view"} & {*tokens[:3]}:
            tokens = tokens[tokens.index("of") + 1 :]
        rest = tokens[1:] if tokens[:1] and tokens[0] in DETERMINERS else tokens
        name = list(takewhile(lambda word: word not in FUNCTION_WORDS, rest))[:4]
        while len(name) > 1 and name[-1].endswith(("ing", "ed")) and name[-1] != "building":
            name.pop()
        article = ["a"] if name and not name[-1].endswith("s") else []
        return agree_articles(" ".join([*article, *name]))

    @property
    def own_stems(self) -> set[str]:
        """What may be named."""
        return set(stems(" ".join([self.printed, self.catalogued, *self.glance.names])))


def limits(style: Style) -> Limits:
    return Limits(110, one_sentence=False) if style == "detailed" else Limits(26, one_sentence=True)


def requests(known: Known, style: Style, count: int) -> list[Request]:
    """The most useful come first."""
    how = "in three or four plain sentences" if style == "detailed" else "in one short sentence"
    plain, opening = f"Describe this image {how}.", _opening(known)
    names, concepts = known.glance.names, known.context.concepts.phrases
    told = ""
    if known.catalogued:
        told += f" Its catalogue entry is: {known.catalogued}."
    if known.printed:
        told += f' Text in it: "{" ".join(known.printed.split())[:_PRINTED_CHARACTERS]}".'
    hints = list(dict.fromkeys([*names[:2], *concepts[:1]]))
    asked = [
        Request(
            f"{plain} It may show: {', '.join(hints)}.{told}" if hints else plain + told, opening
        )
    ]
    if taught := known.taught:
        joined = (
            opening
            if opening.endswith(" of")
            else PLAIN_OPENING
            if opening == "A"
            else f"{opening} of"
        )
        asked.append(Request(plain, f"{joined} {taught}"))
    asked += [Request(plain, opening)]
    asked += [Request(f"Describe the {name} in this image {how}.", opening) for name in names[:1]]
    asked += [
        Request(plain, "A"),
        Request("Write a brief caption that says only what is visible.", opening),
    ]
    if concepts:
        asked.append(Request(f"{plain} It may show: {', '.join(concepts)}.", opening))
    asked += [Request(f"Describe the {name} in this image {how}.", opening) for name in names[1:4]]
    return list(dict.fromkeys(asked))[:count]


def blank_caption(known: Known) -> str:
    """Describe a picture of nothing, in which a decoder would find something."""
    luma = np.asarray(known.picture.convert("L").resize((128, 128), Image.Resampling.BOX))
    if luma.std() < _FLAT and np.ptp(luma) < 12 * _FLAT:
        shade = ("black", "grey", "grey", "white")[int(luma.mean()) // 64]
        return (
            f"A blank {shade} image."
            if _tint(known.picture)[1] < _UNTINTED
            else "A blank image of one colour."
        )
    return (
        "A blank page."
        if known.glance.medium is BLANK and luma.mean() > 128 and not known.printed
        else ""
    )


def _opening(known: Known) -> str:
    medium = known.glance.medium
    if medium is MONOCHROME:
        spread, tint, warm = _tint(known.picture)
        if spread < _ONE_TONE and (tint < _UNTINTED or warm):
            return f"A {'black-and-white' if tint < _UNTINTED else 'sepia'} photograph of"
    return _OPENINGS.get(medium.names[0], PLAIN_OPENING) if medium.names else "A"


def _tint(picture: Image.Image) -> tuple[float, float, bool]:
    """Return how much the hue varies, how strong its mean is, and whether that is warm."""
    small = picture.resize((32, 32), Image.Resampling.BOX).convert("YCbCr")
    chroma = np.asarray(small, np.float32).reshape(-1, 3)[:, 1:] - 128
    blue, red = chroma.mean(axis=0)
    return float(chroma.std(axis=0).max()), float(np.hypot(blue, red)), bool(red > 0 > blue)
