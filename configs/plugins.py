"""Finds stages, and other packages' captioners, by name. Only the one asked for is imported."""

from importlib.metadata import EntryPoint, entry_points

CAPTIONERS, STAGES = "cutline.captioners", "cutline.stages"

BUILT_IN_STAGES = {
    "embedded": "cutline.pipeline.stages.embedded:Embedded",
    "embed": "cutline.pipeline.stages.embed:Embed",
    "caption": "cutline.pipeline.stages.caption:Captioning",
    "facts": "cutline.pipeline.stages.facts:Facts",
    "keywords": "cutline.pipeline.stages.keywords:Keywords",
    "text": "cutline.pipeline.stages.text:Text",
}


def installed(group: str) -> dict[str, EntryPoint]:
    own = BUILT_IN_STAGES if group == STAGES else {}
    found = {entry.name: entry for entry in entry_points(group=group)}
    return found | {name: EntryPoint(name, target, group) for name, target in own.items()}
