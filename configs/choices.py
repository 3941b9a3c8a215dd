"""The options that say how photos are captioned, for the command line, Python and deployments."""

# ruff: noqa: RUF009  `_option` makes a field.

from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Names = str | Sequence[str] | None
Overrides = Sequence[str] | Mapping[str, Any]


def _option(default: T, metavar: str | None, text: str, flag: str | None = None) -> T:
    return field(default=default, metadata={"metavar": metavar, "help": text, "flag": flag})


def flag_of(option: Field[Any]) -> str:
    return option.metadata["flag"] or f"--{option.name.replace('_', '-')}"


def is_repeated(option: Field[Any]) -> bool:
    return bool(option.type == Names or option.default == ())


@dataclass(frozen=True)
class Choices:
    """What the user asks for now. Whatever is left out stays as the archive or folder has it."""

    captioner: str | None = _option(None, "NAME", "The captioner. Default: meacap-plus.")
    memory: Names = _option(None, "NAME", "A memory. Default: starter.")
    model: Names = _option(
        None, "NAME", "A trained model or a pretrained decoder, by name or path."
    )
    config: str | Path | None = _option(
        None, "FILE", "A YAML file of settings, or a preset's name."
    )
    overrides: Overrides = _option((), "KEY=VALUE", "Change one setting.", "--set")
    quality: str | None = _option(None, "fast|good|best", "Speed against quality. Default: good.")
    style: str | None = _option(
        None, "short|alt|detailed", "A short caption, alt text or a paragraph. Default: short."
    )
    context: bool = _option(
        False, None, "Tell the captioner a photo's catalogued title, place and date."
    )
    keywords: Names = _option(
        None,
        "VOCABULARY",
        "Keywords from this vocabulary alone: general, tgm, or your own. Repeat it for several.",
    )
    ocr: bool = _option(
        False, None, "Read print at any quality, on every page. `good` reads first pages unasked."
    )
    ocr_all: bool = _option(False, None, "Read the text of every photo.")
    stages: Sequence[str] = _option((), "NAME", "Run this stage too.", "--stage")
    without: Sequence[str] = _option((), "STAGE", "Leave this stage out.")
    exclude: Names = _option(
        None, "GLOB", "Files or folders to leave out, such as drafts or '*.png'."
    )
    reset: bool = _option(
        False, None, "Start from the defaults, and not from what these photos were last given."
    )
