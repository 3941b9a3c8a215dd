"""Describes in a config the memories and models that it only names, from their stored origins."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import cast

from cutline.configs.benchmark import BenchmarkConfig, DatasetSpec, Kind, MemorySpec, TrainingSpec
from cutline.configs.load import flatten
from cutline.errors import CutlineError, UsageError
from cutline.evaluation.benchmarks.inputs import Inputs
from cutline.evaluation.benchmarks.needs import MEMORY, Need
from cutline.evaluation.benchmarks.plan import BenchmarkPlan, Datasets
from cutline.evaluation.leaks import CORPORA
from cutline.formats.locations import as_url
from cutline.formats.remote import local_copy
from cutline.memory.gather import corpus_keys, stored_keys
from cutline.storage.memories import StoredMemory, find_memory
from cutline.storage.models import read_card
from cutline.storage.origins import Origin, read_origins
from cutline.storage.workspace import Workspace

Confirm = Callable[[Need, Origin], object]
"""Raises `CutlineError` unless training with these arguments would give the stored model."""


class _Unknown(Exception):
    """Why it is not known how to make something."""


def describe_stored(
    plan: BenchmarkPlan, home: Workspace, confirm: Confirm
) -> tuple[BenchmarkPlan, Inputs, dict[Need, str]]:
    """Return the plan with all that can be described, its inputs, and why the rest cannot be."""
    seen, unknown = set[Need](), dict[Need, str]()
    while True:
        inputs, config = Inputs(plan, home), _Config(plan.config, home)
        if not (new := sorted({need for need in inputs.needs.values() if need.is_made} - seen)):
            return plan, inputs, unknown
        for need in new:
            try:
                if need.kind == MEMORY:
                    config.add_memory(find_memory(home, need.name), plan)
                else:
                    config.add_model(need, confirm)
            except _Unknown as why:
                unknown[need] = str(why)
        seen.update(new)
        if config.config.datasets != plan.config.datasets:
            plan = replace(plan, datasets=Datasets(config.config))
        plan = replace(plan, config=config.config)


class _Config:
    def __init__(self, config: BenchmarkConfig, home: Workspace) -> None:
        self.config, self._home = config, home

    def add_memory(self, memory: StoredMemory, plan: BenchmarkPlan) -> None:
        if memory.manifest.learned:
            raise _Unknown("It was learned from people's decisions, which no lock holds.")
        origins = read_origins(memory.folder)
        spec = self.config.memories.get(memory.name) or self._memory_spec(memory, origins)
        settings = flatten(origins[0].settings) if origins else {}
        for encoder in (plan.base.encoder, *(cell.settings.encoder for cell in plan.cells)):
            with suppress(UsageError):  # It may be a copy of one that has since moved.
                memory.require_encoders(encoder)
                settings |= {"encoder.name": encoder.name, "encoder.sentences": encoder.sentences}
                break
        spec = replace(spec, settings=flatten(spec.settings) | settings)
        self.config = replace(self.config, memories=self.config.memories | {memory.name: spec})

    def _memory_spec(self, memory: StoredMemory, origins: list[Origin]) -> MemorySpec:
        """A file that has gone does not matter, if the others hold its sentences."""
        corpora = {}
        for origin in origins:
            for source in origin.sources:
                with suppress(CutlineError):
                    corpus = local_copy(source), origin.column
                    corpora[corpus] = corpus_keys([corpus])
        if set().union(*corpora.values()) != stored_keys(memory):
            raise _Unknown(_why(origins, memory.manifest.sources, "memory build"))
        columns = tuple(column for _, column in corpora)
        sources = tuple(self._text(path) for path, _ in corpora)
        return MemorySpec(sources, columns if len(set(columns)) > 1 else columns[0])

    def add_model(self, model: Need, confirm: Confirm) -> None:
        folder, spec = model.folder(self._home), self.config.training(*model)
        card, origins = read_card(folder), read_origins(folder)
        why = _Unknown(_why(origins, card.sources if card else (), f"train {model.kind}"))
        if not origins:
            raise why
        origin = origins[-1]
        if spec is None and origin.start != model.name:
            try:
                confirm(model, origin)
            except CutlineError:
                raise why from None
            spec = TrainingSpec(self._sources(origin), origin.start, column=origin.column)
        if spec:
            kind, trainings = cast(Kind, model.kind), self.config.trainings
            spec = replace(spec, config=None, settings=origin.settings)
            own = trainings.get(kind, {}) | {model.name: spec}
            self.config = replace(self.config, trainings=trainings | {kind: own})
        if origin.start == model.name:
            raise _Unknown("It went on from an earlier model of its own name, which it replaced.")

    def _sources(self, origin: Origin) -> tuple[str, ...]:
        if origin.split:
            return (self._dataset(origin),)
        is_file = {name: bool(as_url(name) or Path(name).is_absolute()) for name in origin.sources}
        return tuple(self._text(local_copy(n)) if is_file[n] else n for n in origin.sources)

    def _text(self, file: Path) -> str:
        """A corpus that a benchmark took from a data set is that set, unless it has changed."""
        for origin in read_origins(file) if file.parent == self._home.root / CORPORA else ():
            with suppress(CutlineError):
                name = self._dataset(origin)
                captions = Datasets(self.config)[name].captions
                if file.read_text(encoding="utf-8") == "".join(f"{one}\n" for one in captions):
                    return name
        return str(file)

    def _dataset(self, origin: Origin) -> str:
        """Return its name in the config, which gains it if need be."""
        path, datasets = local_copy(origin.sources[0]), self.config.datasets
        images = origin.images and str(local_copy(origin.images))
        spec = DatasetSpec(str(path), str(origin.split), images)
        for name, own in datasets.items():
            if replace(own, vectors=None) == spec:
                return name
        names = (f"{path.name}-{spec.split}" + f"-{n}" * (n > 1) for n in count(1))
        name = next(n for n in names if n not in datasets and n not in self.config.memories)
        self.config = replace(self.config, datasets=datasets | {name: spec})
        return name


def _why(origins: list[Origin], sources: tuple[str, ...], command: str) -> str:
    named = f"What it was made from ({', '.join(sources) or 'unknown'})"
    cause = (
        "has moved or changed since, or is only partly on record"
        if origins
        else "is not on record, as it comes from an earlier Cutline or another workspace"
    )
    cure = f"Run its `cutline {command}` again, or describe it in the config, and write a new lock"
    return f"{named} {cause}. {cure}."
