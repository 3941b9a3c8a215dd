"""Resolves settings: defaults < what the archive or folder was last given < what is asked now.

A quality's preset fills in what all of them leave open. See `captioners/qualities.py`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cutline.archive.saved import Archive, Folders
from cutline.archive.sources import Source
from cutline.captioners.qualities import quality_of
from cutline.configs.choices import Choices
from cutline.configs.load import as_json, flatten, given_settings, load_settings, nest
from cutline.configs.plugins import STAGES, installed
from cutline.configs.settings import Settings
from cutline.errors import UsageError, unknown_name

from .captioning import captioning
from .stage import Stage
from .stages.keywords import is_named, vocabulary_stages

_GO_WITH_THE_CAPTIONER = ("model", "quality", "style")


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    chosen: dict[str, Any]
    """Only those that the user gave, now or earlier. This is what an archive or folder stores."""
    kept: dict[str, Any]
    """By dotted key, the earlier ones that still hold without having been given again."""


def resolve(choices: Choices, earlier: Mapping[str, Any] | None = None) -> Resolved:
    """Lay `choices` over the `earlier` ones, and both over the defaults."""
    flags = {name: getattr(choices, name) for name in ("captioner", "memory", "model")}
    flags |= {"quality": choices.quality, "style": choices.style, "run.exclude": choices.exclude}
    flags |= {"vision.context": choices.context or None, "text.all": choices.ocr_all or None}
    flags["vision.text"] = False if "text" in choices.without else None
    given = given_settings(Settings(), choices.config, choices.overrides, **flags)
    kept = flatten(earlier) if earlier and not choices.reset else {}
    if choices.ocr or choices.ocr_all:
        kept.pop("vision.text", None)
    captioner = kept.get("captioner", Settings.captioner)
    if given.get("captioner", captioner) != captioner:
        kept = {key: value for key, value in kept.items() if key not in _GO_WITH_THE_CAPTIONER}
    kept = {key: value for key, value in kept.items() if key not in given}
    try:
        settings = load_settings(Settings, None, kept | given)
        quality = quality_of(settings)
    except UsageError as error:  # An earlier choice may name a plug-in that has gone.
        raise UsageError(f"{error} {reminder(kept)}" if kept else str(error)) from None
    if choices.stages or choices.without or choices.keywords or choices.ocr or choices.ocr_all:
        kept.pop("stages", None)
        given["stages"] = stages = _stages(choices, settings)
        settings = replace(settings, stages=stages)
    if settings.quality and not quality:
        raise UsageError(f"{settings.captioner} has no --quality. meacap-plus and api:MODEL have.")
    values = flatten(as_json(settings)) | {"model": [*map(_findable, settings.model)]}
    chosen = nest({key: values[key] for key in kept | given})
    return Resolved(replace(settings, quality=quality), chosen, kept)


def remember(
    stages: Sequence[Stage],
    resolved: Resolved,
    archive: Archive | None,
    sources: Sequence[Source],
    is_limited: bool,
) -> bool:
    """Store a run's choices. An experiment changes no archive's, and `--limit` no folder's.

    Return whether its vocabularies are the only ones that the user wants for these photos.
    """
    caption = captioning(stages)
    home = caption.setup.workspace
    caption.choices.save(home)
    if archive:
        own = resolve(Choices(), archive.settings).settings
        if is_own := replace(resolved.settings, run=own.run) == own:
            archive.choose(home, {stage.name: stage.recipe for stage in stages})
        return is_own and not is_limited
    folders, names = Folders(home), [str(source) for source in sources]
    if is_limited:  # A folder's first run still counts, or the next would do its work again.
        names = [name for name in names if folders.choices(name) is None]
    were_chosen = any("stages" in (folders.choices(name) or ()) for name in names)
    folders.remember(names, resolved.chosen)
    return (were_chosen or "stages" in resolved.chosen) and not is_limited


def reminder(kept: Mapping[str, Any]) -> str:
    pairs = (f"{key.removeprefix('plugins.')}={_as_typed(value)}" for key, value in kept.items())
    return f"Kept from earlier: {' '.join(pairs)}. --reset starts from the defaults."


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


def _stages(choices: Choices, settings: Settings) -> tuple[str, ...]:
    """`--keywords` takes the place of the earlier vocabularies, whatever `--without` says."""
    stages = [
        one for one in settings.stages if not (choices.keywords and is_named(one, "keywords"))
    ]
    stages += [*choices.stages, *["text"] * (choices.ocr or choices.ocr_all)]
    for name in choices.without:
        kept = [stage for stage in stages if not is_named(stage, name)]
        if kept == stages and name.partition(":")[0] not in installed(STAGES):
            raise unknown_name("stage", name, stages)
        stages = kept
    return tuple(dict.fromkeys([*vocabulary_stages(choices.keywords), *stages]))


def _findable(model: str) -> str:
    """A later run may start in another folder."""
    return str(Path(model).resolve()) if "/" in model and Path(model).exists() else model
