"""Trains every kind of model. Each resumes, and does nothing if it is already done.

Without `overwrite`, another model of the same name is not replaced.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cutline.captioners.nic.data import NicVocabulary
from cutline.configs.choices import Overrides
from cutline.configs.load import as_json, load_settings
from cutline.configs.run import RunSettings
from cutline.configs.training import (
    TUNING,
    TUNING_BART,
    AdapterTraining,
    CbartTraining,
    InvLMTraining,
    NicTraining,
    ParserTraining,
)
from cutline.errors import UsageError
from cutline.formats.corpora import check_corpus
from cutline.hashing import digest, file_sha256
from cutline.memory.gather import check_sources
from cutline.models.devices import resolve_device
from cutline.models.spec import encoder_spec
from cutline.pipeline.examples import read_examples
from cutline.progress import notice
from cutline.storage.memories import Manifest, StoredMemory
from cutline.storage.models import ModelCard, checkpoint_folder, model_folder, read_card
from cutline.storage.origins import Origin, address, record_origin
from cutline.storage.workspace import Workspace, check_name
from cutline.tasks.train import fit_adapter, fit_cbart, fit_invlm, fit_nic, fit_parser
from cutline.training.job import TrainingJob, check_reads, find_start, plan_job
from cutline.training.nic import hold_out_photos, nic_recipe, open_split, validation_split
from cutline.training.text import TrainingText, find_sources, read_scene_graphs, texts_with_vectors

from .engine.display import name_run, publish
from .engine.runtime import flow
from .memory import embed_corpora
from .vectors import embed_dataset


def train_cbart(
    name: str,
    sources: Sequence[str | Path],
    start: str | None = None,
    column: str | None = None,
    *,
    overwrite: bool = True,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> ModelCard:
    """Train CBART on corpus files or memories, from scratch or from the model `start`."""
    home = Workspace.open(workspace)
    origin = find_start("cbart", start, home) if start else None
    base = CbartTraining(fit=TUNING if read_card(origin) else TUNING_BART) if origin else None
    settings = load_settings(CbartTraining, config, overrides, base)
    text = TrainingText(find_sources(sources, home), column)
    for path in text.files:
        check_corpus(path, column)
    job = plan_job("cbart", name, text, settings, home, origin)
    made_from = _origin(job, text, start)
    return _train(job, made_from, home, overwrite, lambda: fit_cbart(job, text.sentences()))


def train_invlm(
    name: str,
    sources: Sequence[str | Path],
    start: str | None = None,
    column: str | None = None,
    *,
    overwrite: bool = True,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> ModelCard:
    """Train InvLM on corpus files or memories, from scratch or from the model `start`."""
    home = Workspace.open(workspace)
    origin = find_start("invlm", start, home) if start else None
    base = InvLMTraining(fit=TUNING) if origin else None
    settings = load_settings(InvLMTraining, config, overrides, base)
    encoder = settings.encoder
    text = TrainingText(find_sources(sources, home), column, encoder)
    for memory in text.memories:
        memory.require_encoders(encoder)
    if origin:
        check_reads(origin, encoder.name)
    if text.files:
        check_sources(text.files, column, encoder)
    job = plan_job("invlm", name, text, settings, home, origin)
    spec = encoder_spec(encoder.name, encoder.precision, settings.fit.device)

    def embed_and_fit() -> ModelCard:
        # Named for the text alone, so that an interrupted or retuned training uses it again.
        folder = job.checkpoints / f"text-{text.recipe}"
        scratch = StoredMemory("", folder, Manifest(encoder.name, encoder.sentences))
        embed_corpora(scratch, text.files, column, spec, sentence_encoder=None)
        card = fit_invlm(job, *texts_with_vectors([*text.memories, scratch]))
        shutil.rmtree(folder, ignore_errors=True)
        return card

    return _train(job, _origin(job, text, start), home, overwrite, embed_and_fit)


def train_parser(
    name: str,
    sources: Sequence[str | Path],
    *,
    overwrite: bool = True,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> ModelCard:
    """Train a parser like the built-in one, on tables of captions and their scene graphs."""
    settings, home = load_settings(ParserTraining, config, overrides), Workspace.open(workspace)
    text = TrainingText(find_sources(sources, home))
    if not (graphs := [pair for path in text.files for pair in read_scene_graphs(path)]):
        raise UsageError("A memory holds no scene graphs. Name a table of them.")
    job = plan_job("parser", name, text, settings, home, None)
    card = _train(job, _origin(job, text), home, overwrite, lambda: fit_parser(job, graphs))
    notice(f"Use it with --set concepts.parser={job.target}")
    return card


def train_adapter(
    name: str,
    dataset: str | Path,
    *,
    split: str = "train",
    images: str | Path | None = None,
    overwrite: bool = True,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> ModelCard:
    """Teach the decoder of `good` the style of some captioned photos."""
    settings, home = load_settings(AdapterTraining, config, overrides), Workspace.open(workspace)
    target = model_folder(home, "adapter", check_name("model", name))
    data = open_split(dataset, split, images)
    shaping = asdict(replace(settings, fit=replace(settings.fit, device=""), run=RunSettings()))
    recipe = digest([shaping, [(file_sha256(one.path), one.captions) for one in data.photos]])
    sources = [f"{data.name}:{data.split}"]
    job = TrainingJob("adapter", settings, sources, recipe, target, checkpoint_folder(home))
    return _train(
        job,
        _photos_origin(job, dataset, split, images),
        home,
        overwrite,
        lambda: fit_adapter(job, read_examples(settings, data.photos, home)),
    )


def _origin(job: TrainingJob[Any], text: TrainingText, start: str | None = None) -> Origin:
    sources = (address(one) if isinstance(one, Path) else one.name for one in text.sources)
    start = address(start) if start and Path(start).expanduser() == job.start else start
    return Origin(tuple(sources), as_json(job.settings), text.column, start)


def _photos_origin(
    job: TrainingJob[Any], dataset: str | Path, split: str, images: str | Path | None
) -> Origin:
    folder = address(images) if images else None
    return Origin((address(dataset),), as_json(job.settings), split=split, images=folder)


def _train(
    job: TrainingJob[Any],
    origin: Origin,
    home: Workspace,
    overwrite: bool,
    fit: Callable[[], ModelCard],
) -> ModelCard:
    @flow(f"train-{job.kind}")
    def train() -> ModelCard:
        """Train a model, going on from its last checkpoint."""
        name_run(job.target.name, sources=job.sources, settings=as_json(job.settings))
        card = fit()
        publish("training-summary", card.summary(job.target.name))
        return card

    if card := job.finished(overwrite):
        notice("This model is already trained, on the same text with the same settings.")
    else:
        resolve_device(job.settings.fit.device)
        home.create()
        card = train()
    record_origin(job.target, origin)
    return card


@dataclass(frozen=True)
class TrainedNic:
    folder: Path
    card: ModelCard
    reused: bool
    unreadable: int
    """How many photos were left out because they could not be read."""


def train_nic(
    name: str,
    dataset: str | Path,
    *,
    split: str = "train",
    images: str | Path | None = None,
    encoder: str | None = None,
    overwrite: bool = True,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> TrainedNic:
    """Train NIC on a data set or on captioned photos, unless `name` is already that model."""
    home = Workspace.open(workspace)
    target = model_folder(home, "nic", check_name("model", name))
    settings = load_settings(NicTraining, config, overrides, None, **{"encoder.name": encoder})
    resolve_device(settings.fit.device)
    training = open_split(dataset, split, images)
    captions = (text for photo in training.photos for text in photo.captions)
    NicVocabulary.of(captions, settings.min_count)  # Refuses too few words before any is embedded.
    splits = [*filter(None, [training, validation_split(training, dataset)])]
    # The card must find a local encoder again from any working directory.
    if (local := Path(settings.encoder.name).expanduser()).is_dir():
        settings = replace(settings, encoder=replace(settings.encoder, name=str(local.absolute())))
    spec = encoder_spec(settings.encoder.name, settings.encoder.precision, settings.run)
    home.create()

    @flow("train-nic")
    def embed_and_fit() -> TrainedNic:
        """Embed the photos that have no vector yet, then fit the LSTM."""
        name_run(name, dataset=dataset, split=split, settings=as_json(settings))
        embedded = [embed_dataset(part, spec, home, settings.run) for part in splits]
        unreadable, sets = sum(one.unreadable for one in embedded), [one.photos for one in embedded]
        if len(sets) == 1:
            sets = [*hold_out_photos(sets[0])]
        sources, recipe = [f"{training.name}:{training.split}"], nic_recipe(settings, spec, *sets)
        job = TrainingJob("nic", settings, sources, recipe, target, checkpoint_folder(home))
        if not (card := (earlier := job.finished(overwrite))):
            card = fit_nic(job, *sets)
            publish("training-summary", card.summary(name))
        record_origin(target, _photos_origin(job, dataset, split, images))
        return TrainedNic(target, card, earlier is not None, unreadable)

    return embed_and_fit()
