"""The vectors, memories and models that a benchmark needs, and whether stored ones will serve."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cutline.captioners.plan import plan_captioning
from cutline.configs.benchmark import TrainingSpec
from cutline.configs.load import as_json, flatten, load_settings, read_config
from cutline.configs.settings import Settings
from cutline.configs.training import (
    AdapterTraining,
    CbartTraining,
    InvLMTraining,
    NicTraining,
    ParserTraining,
)
from cutline.errors import UsageError
from cutline.evaluation.leaks import CORPORA
from cutline.formats.corpora import check_corpus, read_corpus
from cutline.formats.released_memory import is_released_memory
from cutline.hashing import digest
from cutline.memory.gather import corpus_keys, sentence_key, stored_keys
from cutline.models.hub import locate, weights_digest
from cutline.storage.atomic import write_text
from cutline.storage.memories import find_memory, list_memories
from cutline.storage.models import read_card
from cutline.storage.origins import Origin, address, record_origin
from cutline.storage.workspace import Workspace, check_name

from . import needs
from .needs import LOCAL, MEMORY, PRETRAINED, Need
from .plan import BenchmarkPlan

_TRAININGS = {
    "adapter": AdapterTraining,
    "cbart": CbartTraining,
    "invlm": InvLMTraining,
    "nic": NicTraining,
    "parser": ParserTraining,
}
ON_PHOTOS = ("adapter", "nic")
"""The kinds of model that are trained on one data set's photos."""

Corpus = tuple[Path, str | None]
"""A file, with the column that holds its sentences."""


class Inputs:
    """What the config describes and its cells need. Any other name must be in the workspace."""

    def __init__(self, plan: BenchmarkPlan, home: Workspace) -> None:
        self._plan, self._config, self._home = plan, plan.config, home
        self._stored = {memory.name: memory for memory in list_memories(home.root)}
        self._adding: list[Need] = []
        self.vectors: dict[str, Path] = {}
        """Each file of image vectors, with the folder of the photos that it is checked on."""
        self.memories: dict[str, Settings] = {}
        self.models: dict[Need, tuple[TrainingSpec, dict[str, Any]]] = {}
        """Each after those that it is made with, and with its overrides."""
        self.needs: dict[Need, Need] = {}
        """All that is loaded, described or not: as it is named, and as that resolves."""
        for cell in plan.cells:
            if cell.imported is None or plan.suite.encoders:
                self._add_vectors(filter(None, [cell.declared, cell.row.train]))
            described = [self._add(need, cell.settings) for need in needs.of_cell(cell)]
            if cell.captions_photos and not any(described):
                plan_captioning(cell.settings, home, benchmark=True)
        for need in needs.of_suite(plan.suite):
            self._add(need, plan.base)

    def memory_files(self, name: str) -> list[Corpus]:
        """Sentences that come with their vectors are read first, so that they are not embedded."""
        spec = self._config.memories[name]
        files = [(Path(self._as_file(source)), column) for source, column in spec.corpora]
        if not (spec.vectors and Path(spec.vectors).is_file()):
            return files
        embedded = Path(spec.vectors), spec.corpora[0][1]
        if others := _keys([embedded]) - _keys(files):
            raise UsageError(
                f"{spec.vectors} holds {len(others):,} sentences that are not in the sources of "
                f"memory {name}.\nRemove its `vectors` from the config, or name those of the same "
                "text."
            )
        return [embedded, *files]

    def must_build(self, name: str, files: Sequence[Corpus], rebuild: bool) -> bool:
        """Refuse a stored memory with other sentences. `rebuild` lets it gain those it lacks."""
        if (memory := self._stored.get(name)) is None or not (held := stored_keys(memory)):
            return True
        memory.require_encoders(self.memories[name].encoder)
        wanted, finished = corpus_keys(files), bool(memory.manifest.fingerprint)
        surplus, lacking = len(held - wanted), len(wanted - held)
        if surplus or (lacking and finished and not rebuild):
            cure = "" if surplus else ", or pass --rebuild to add what it lacks"
            raise UsageError(
                f"Memory {name} is not the one that the config describes: it holds {surplus:,} "
                f"sentences that its sources do not, and lacks {lacking:,} of theirs.\n"
                f"Give it another name in the config{cure}."
            )
        return bool(lacking) or len(held) != memory.manifest.sentences or not finished

    def arguments(self, model: Need) -> Origin:
        """What its trainer is called with."""
        spec, overrides = self.models[model]
        if model.kind in ON_PHOTOS:
            data = self._config.datasets[spec.sources[0]]
            return Origin((data.path,), overrides, split=data.split, images=data.images)
        sources = (name if self._is_memory(name) else self._as_file(name) for name in spec.sources)
        return Origin(tuple(sources), overrides, spec.column, spec.start)

    def _add_vectors(self, datasets: Iterable[str]) -> None:
        for name in datasets:
            if (file := self._config.datasets[name].vectors) and Path(file).is_file():
                self.vectors[file] = self._plan.datasets[name].root
                self._add(Need(PRETRAINED, self._plan.base.encoder.name), self._plan.base)

    def _add(self, written: Need, settings: Settings) -> bool:
        """Return whether the config describes it."""
        need = self.needs[written] = needs.resolve(written, self._config, self._home)
        if need.kind == MEMORY:
            return self._add_memory(need.name, settings)
        if spec := self._config.training(*need):
            self._add_model(need, spec, settings)
        elif written.kind == "nic" and (need.is_made or need.kind == LOCAL):
            card = read_card(need.folder(self._home) if need.is_made else Path(need.name))
            if card and card.encoder:
                self._add(Need(PRETRAINED, card.encoder), settings)
        return spec is not None

    def _add_memory(self, name: str, settings: Settings) -> bool:
        if (spec := self._config.memories.get(name)) is None:
            find_memory(self._home, name)
        elif name not in self.memories:
            self._check_texts(spec.corpora)
            own = load_settings(Settings, None, spec.settings, settings)
            self.memories[check_name("memory", name)] = own
            for model in (own.encoder.name, own.encoder.sentences):
                self._add(Need(PRETRAINED, model), own)
        self._check_revisions(name)
        return spec is not None

    def _check_revisions(self, name: str) -> None:
        """Elsewhere a hub model is known by its name alone."""
        if memory := self._stored.get(name):
            made = memory.manifest
            weights = {made.encoder: made.encoder_weights}
            weights[made.sentence_encoder] = made.sentence_weights
            for model in weights.keys() & self._config.revisions.keys():
                if weights[model] not in ("", weights_digest(locate(model).folder)):
                    raise UsageError(
                        f"Memory {name} was built with another revision of {model} than the "
                        "config pins.\nGive it another name in the config, or use a new workspace."
                    )

    def _add_model(self, model: Need, spec: TrainingSpec, settings: Settings) -> None:
        if model in self._adding:
            raise UsageError(f"The {model} starts from itself, by way of others. Change a `start`.")
        if model in self.models:
            return
        check_name("model", model.name)
        kind, shared = _TRAININGS[model.kind], dict[str, Any]({"fit.device": settings.run.device})
        preset = flatten(read_config(spec.config)) if spec.config else {}
        if model.kind in ON_PHOTOS:
            shared["run.device"] = settings.run.device
        if hasattr(kind(), "encoder") and "encoder.name" not in preset:
            # A row's own precision must not decide the model that other rows share.
            shared |= flatten({"encoder": as_json(settings.encoder)})
            shared["encoder.precision"] = self._plan.base.encoder.precision
        overrides = preset | shared | flatten(spec.settings)
        if folder := self._plan.parsers.get(overrides.get("parser", "")):
            overrides["parser"] = folder
        self._adding.append(model)
        for need in [
            *self._sources(model, spec),
            *needs.of_training(load_settings(kind, None, overrides)),
        ]:
            self._add(need, settings)
        self.models[self._adding.pop()] = spec, overrides

    def _sources(self, model: Need, spec: TrainingSpec) -> list[Need]:
        """Check a training's files. Return its memories, and the model that it starts from."""
        if spec.start and model.kind not in ("cbart", "invlm"):
            raise UsageError(f"The {model} cannot go on from another. Remove its `start`.")
        if model.kind in ON_PHOTOS:
            if len(spec.sources) != 1:
                raise UsageError(f"Give the {model} one data set as its `sources`.")
            self._plan.datasets[spec.sources[0]]
            self._add_vectors(spec.sources)
            return []
        self._check_texts((name, spec.column) for name in spec.sources if not self._is_memory(name))
        memories = [Need(MEMORY, name) for name in filter(self._is_memory, spec.sources)]
        return memories + [Need(model.kind, name) for name in {spec.start} - {model.name} if name]

    def _is_memory(self, source: str) -> bool:
        return source in self._config.memories or source in self._stored

    def _check_texts(self, corpora: Iterable[tuple[str, str | None]]) -> None:
        for source, column in corpora:
            if source in self._config.datasets:
                self._plan.datasets[source]
            elif not is_released_memory(Path(source)):
                check_corpus(Path(source), column)

    def _as_file(self, source: str) -> str:
        """A data set's captions become a corpus file in the workspace."""
        if (spec := self._config.datasets.get(source)) is None:
            return source
        text = "".join(f"{caption}\n" for caption in self._plan.datasets[source].captions)
        target = self._home.create().root / CORPORA / f"captions-{digest(text)[:8]}.txt"
        write_text(target, text)
        record_origin(target, Origin((address(spec.path),), {}, split=spec.split))
        return str(target)


def _keys(corpora: Iterable[Corpus]) -> set[int]:
    batches = (batch for corpus in corpora for batch in read_corpus(*corpus))
    return {sentence_key(text) for batch in batches for text in batch.texts}
