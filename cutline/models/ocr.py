"""Reads print with RapidOCR, whose PP-OCR models come inside its package."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import accumulate

import numpy as np
from PIL import Image

from cutline.formats.text import clean_text

SIDE = 800
"""What to ask of `decode_image`, which leaves twice as much."""

_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
_LEAST_PIXELS, _MOST_PIXELS = 400_000, 3_000_000
_LEAST_SIDE, _MOST_SIDE = 32, 8000
_LEAST_SCORE = 0.7
_HEADING_LINES, _HEADING_CHARACTERS, _FIRST_LINES = 5, 90, 0.5


@dataclass(frozen=True)
class Reading:
    text: str
    """The lines of print, from the top down."""
    heading: str
    """The largest of them, in the same order."""
    certainty: float = 0.0
    """The reader's score, from 0 to 1, for the line with a word that it is least sure of."""


class TextReader:
    def __init__(self) -> None:
        # Neither ONNX Runtime nor OpenCV keeps to this limit unasked.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        if limit.isdecimal():
            os.environ.setdefault("OPENCV_FOR_THREADS_NUM", limit)
        # Given its models' paths, RapidOCR downloads nothing.
        from rapidocr import RapidOCR

        paths = {part: files("rapidocr") / "models" / name for part, name in _MODELS.items()}
        self._engine = RapidOCR(
            params={f"{part}.model_path": str(path) for part, path in paths.items()}
            | {
                "Global.log_level": "critical",
                "Global.text_score": _LEAST_SCORE,
                "Global.max_side_len": _MOST_SIDE,
                "Det.limit_side_len": _LEAST_SIDE,
                "EngineConfig.onnxruntime.intra_op_num_threads": (
                    int(limit) if limit.isdecimal() else -1
                ),
            }
        )

    def read(self, picture: Image.Image) -> Reading:
        pixels = picture.width * picture.height
        scale = math.sqrt(min(max(pixels, _LEAST_PIXELS), _MOST_PIXELS) / pixels)
        scale = min(scale, _MOST_SIDE / max(picture.size))
        width, height = (max(_LEAST_SIDE, round(side * scale)) for side in picture.size)
        found = self._engine(picture.resize((width, height), Image.Resampling.LANCZOS))
        lines = [clean_text(line) for line in getattr(found, "txts", None) or ()]
        # A lone letter or mark is most often a window or a branch.
        if sum(map(str.isalnum, "".join(lines))) < 2:
            return Reading("", "")
        sizes = np.linalg.norm(np.diff(found.boxes[:, :3], axis=1), axis=2).min(axis=1)
        scores = (score for line, score in zip(lines, found.scores, strict=True) if _has_word(line))
        return Reading("\n".join(lines), _heading(lines, sizes.tolist()), min(scores, default=0.0))


def _has_word(line: str) -> bool:
    return sum(map(str.isalpha, line)) > 2


def _heading(lines: Sequence[str], sizes: Sequence[float]) -> str:
    """The largest lines that hold a word. Of lines of much the same size, the first count most."""
    worded = [at for at, line in enumerate(lines) if _has_word(line)]
    worded.sort(key=lambda at: -sizes[at] * (1 + _FIRST_LINES / (1 + at)))
    lengths = accumulate(min(len(lines[at]), _HEADING_CHARACTERS) for at in worded[:_HEADING_LINES])
    kept = [at for at, total in zip(worded, lengths, strict=False) if total <= _HEADING_CHARACTERS]
    return "\n".join(lines[at][:_HEADING_CHARACTERS] for at in sorted(kept))
