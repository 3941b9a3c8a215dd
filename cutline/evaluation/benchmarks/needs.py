"""Which memories and models a benchmark's row or a training loads, and where each comes from."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from cutline import starter
from cutline.captioners.qualities import DECODER, SEEING, quality_of, split_models
from cutline.captioners.registry import find_captioner
from cutline.configs.benchmark import BenchmarkConfig
from cutline.configs.training import AdapterTraining
from cutline.evaluation.metrics.measurement import IMAGE_METRICS
from cutline.evaluation.metrics.suite import Suite
from cutline.storage.models import find_model
from cutline.storage.workspace import Workspace

from .plan import Cell

MEMORY, PRETRAINED = "memory", "pretrained"
STARTER, HUB, LOCAL = "starter", "hub", "local"


class Need(NamedTuple):
    kind: str
    """`memory`, `pretrained`, or a kind of trained model. `resolve` gives three more."""
    name: str

    def __str__(self) -> str:
        return f"memory {self.name}" if self.kind == MEMORY else f"{self.kind} model {self.name}"

    @property
    def is_made(self) -> bool:
        """Whether, once resolved, it is built or trained in a workspace."""
        return self.kind not in (STARTER, HUB, LOCAL)

    def folder(self, home: Workspace) -> Path:
        return (home.memories if self.kind == MEMORY else home.models / self.kind) / self.name


def resolve(need: Need, config: BenchmarkConfig, home: Workspace) -> Need:
    """Return a memory or trained model by its name, or the starter's, the hub's or a local one."""
    kind, name = need
    if kind != PRETRAINED and name == ("builtin" if kind == "parser" else starter.NAME):
        return Need(STARTER, kind)
    if kind == MEMORY or config.training(kind, name):
        return need
    is_stored = kind not in (PRETRAINED, "parser") and "/" not in name
    path = find_model(home, kind, name) if is_stored else Path(name).expanduser()
    if (path := Path(os.path.abspath(path))).parent == home.models / kind:  # noqa: PTH100
        return Need(kind, path.name)
    return Need(LOCAL, str(path)) if path.exists() else Need(HUB, name)


def of_cell(cell: Cell) -> list[Need]:
    settings = cell.settings
    if not cell.captions_photos:
        is_nearest = cell.row.baseline == "nearest" and cell.imported is None
        return [Need(PRETRAINED, settings.encoder.name)] * is_nearest
    captioner, pretrained = find_captioner(settings.captioner), list[str]()
    if settings.captioner.startswith("hf:"):
        pretrained.append(settings.captioner.removeprefix("hf:"))
    if captioner.memory:
        pretrained += [settings.encoder.name, settings.encoder.sentences]
    elif captioner.model != "nic" and (captioner.vectors or not captioner.pictures):
        pretrained.append(settings.encoder.name)  # NIC reads the encoder that it was trained on.
    if quality_of(settings) in SEEING and not settings.captioner.startswith("api:"):
        pretrained += split_models(settings)[1] or [DECODER]
    needs = [Need(MEMORY, name) for name in cell.memories]
    needs += [Need("parser", settings.concepts.parser)] * ("concepts" in captioner.sections)
    needs += (Need(*model) for model in cell.models)
    plugins = (value for own in settings.plugins.values() for value in own.values())
    pretrained += (v for v in plugins if isinstance(v, str) and v[:1] == "/" and Path(v).exists())
    return [*needs, *(Need(PRETRAINED, name) for name in pretrained)]


def of_training(settings: Any) -> list[Need]:
    """What a training loads beside its sources and the model that it starts from."""
    pretrained = [getattr(settings, key, None) for key in ("word_vectors", "decoder")]
    pretrained += [settings.encoder.name] if hasattr(settings, "encoder") else []
    needs = [Need(PRETRAINED, name) for name in pretrained if name]
    if isinstance(settings, AdapterTraining):
        needs.append(Need(PRETRAINED, settings.encoder.sentences))
        needs += (Need(MEMORY, name) for name in settings.memory)
    return needs + ([Need("parser", settings.parser)] if hasattr(settings, "parser") else [])


def of_suite(suite: Suite) -> list[Need]:
    names = (getattr(suite.settings.encoder, IMAGE_METRICS[metric]) for metric in suite.encoders)
    needs = [Need(PRETRAINED, name) for name in names]
    return needs + [Need("parser", suite.settings.parser)] * suite.parses
