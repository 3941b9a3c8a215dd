"""A stage and a captioner as another package would write them."""

import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from PIL import ImageStat

from cutline.captioners.base import Caption
from cutline.captioners.registry import Registration
from cutline.configs.section import Section, bounded
from cutline.pipeline.stage import Reads, Stage, stage_table


@dataclass(frozen=True)
class ToneSettings(Section):
    gain: float = bounded(1.0, gt=0)


class Tone(Stage):
    """Reads the picture and the caption together. It fails on the hash in $TONE_FAILS_ON."""

    table = stage_table("tones", [("brightness", pa.float64()), ("label", pa.string())])
    settings = ToneSettings
    reads = Reads(picture=64, stages=("caption",))

    def load(self):
        return lambda photos: [self.row(photo) for photo in photos]

    def row(self, photo):
        if photo.sha256 == os.environ.get("TONE_FAILS_ON"):
            raise ValueError("too odd")
        mean = ImageStat.Stat(photo.picture.convert("L")).mean[0]
        return {"brightness": mean * self.options.gain, "label": photo.rows["caption"]["caption"]}


@dataclass(frozen=True)
class StampSettings(Section):
    file: Path | None = None
    api_key: str = ""


class Stamp(Stage):
    """Gives every photo the text of a file, and the length of its key."""

    table = stage_table("stamps", [("text", pa.string())])
    settings = StampSettings

    def load(self):
        text = f"{self.options.file.read_text()} {len(self.options.api_key)}"
        return lambda photos: [{"text": text} for _ in photos]


@dataclass(frozen=True)
class ParrotSettings(Section):
    word: str = "hello"
    api_key: str = ""


class Parrot:
    def __init__(self, plan):
        self.word = plan.options.word

    def caption(self, batch):
        return [Caption(self.word, 0.5) for _ in batch.sha256]


PARROT = Registration("plugged:Parrot", settings=ParrotSettings)


def install(folder: Path) -> Path:
    """Write what pip would for a package with these two entry points."""
    (info := folder / "plugged-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugged\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[cutline.stages]\ntone = plugged:Tone\n[cutline.captioners]\nparrot = plugged:PARROT\n"
    )
    return folder
