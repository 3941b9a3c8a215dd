"""A NIC model and a data set -> the paper's analyses and baselines -> tables for SQL."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from cutline.captioners.plan import Plan, plan_captioning
from cutline.configs.load import as_json, load_settings
from cutline.configs.settings import Settings
from cutline.configs.training import NicAnalysis
from cutline.errors import unknown_name
from cutline.evaluation.metrics.measurement import COCO
from cutline.formats.datasets import ALL, Dataset
from cutline.hashing import digest
from cutline.storage.database import refresh
from cutline.storage.schema.scores import NIC_ANALYSES
from cutline.storage.workspace import Workspace
from cutline.tasks.runtime import task
from cutline.training.nic import hold_out_photos, open_split

from .engine.display import name_run
from .engine.runtime import flow
from .vectors import embed_dataset

ANALYSES = {
    "perplexity": (),
    "novelty": ("nic", "n_best", "n_best_beams"),
    "neighbours": ("neighbours",),
    "random": ("metrics", "seed"),
    "nearest": ("metrics", "seed"),
    "human": ("metrics", "nic"),
    "ranking": ("queries", "prior_photos", "seed"),
}
"""Each analysis, with the settings that shape it. The slowest comes last."""

_NEED_TRAINING_PHOTOS = {"random", "nearest", "ranking"}


def analyse(
    model: str | Sequence[str],
    dataset: str | Path,
    *,
    split: str = "test",
    images: str | Path | None = None,
    only: Sequence[str] = (),
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workspace: str | Path | None = None,
) -> pa.Table:
    """Run the analyses that are not stored yet, and return the figures of all that were asked for.

    A data set that is not split is tested on the photos that training holds out.
    """
    home = Workspace.open(workspace)
    wanted = [name.strip() for names in only for name in names.split(",")] or list(ANALYSES)
    settings = load_settings(NicAnalysis, config, overrides)
    for kind, given, valid in (
        ("analysis", wanted, list(ANALYSES)),
        ("metric", settings.metrics, list(COCO)),
    ):
        if wrong := [name for name in given if name not in valid]:
            raise unknown_name(kind, wrong[0], valid)
    shared = {key: as_json(settings)[key] for key in ("nic", "encoder", "run")}
    plan = plan_captioning(
        load_settings(Settings, None, shared, captioner="nic", model=model), home
    )
    tested = training = open_split(dataset, split, images)
    if tested.split != ALL and _NEED_TRAINING_PHOTOS.intersection(wanted):
        training = open_split(dataset, "train", images)
    ordered = [name for name in ANALYSES if name in wanted]
    return _analyse(plan, tested, training, ordered, settings, home.create())


@flow("analyse-nic")
def _analyse(
    plan: Plan,
    tested: Dataset,
    training: Dataset,
    analyses: Sequence[str],
    settings: NicAnalysis,
    workspace: Workspace,
) -> pa.Table:
    """Store each analysis as it finishes, so that an interrupted run loses one at most."""
    from cutline.evaluation.nic.analyses import NicAnalyses

    name_run(f"{plan.model_label} on {tested.name}", only=analyses, settings=as_json(settings))
    assert plan.encoder is not None
    known = photos = embed_dataset(tested, plan.encoder, workspace, settings.run).photos
    if tested.split == ALL:
        known, photos = hold_out_photos(photos)
    elif training is not tested:
        known = embed_dataset(training, plan.encoder, workspace, settings.run).photos
    analysed = NicAnalyses(plan.models, photos, known, settings)
    model = [plan.model_label, plan.ingredients["models"], plan.ingredients["version"]]
    tables = [NIC_ANALYSES.schema.empty_table()]
    for name in analyses:
        shaping = {key: as_json(settings)[key] for key in ANALYSES[name]}
        if name == "neighbours":
            task(analysed.store_neighbours)(plan.model_label, digest([model, shaping]), workspace)
            continue
        labels = {"model": plan.model_label, "dataset": tested.name, "split": tested.split}
        labels |= {"analysis": name, "settings": json.dumps(shaping)}
        data = [photos.fingerprint, name in _NEED_TRAINING_PHOTOS and known.fingerprint]
        labels["recipe"] = digest([labels, model, plan.ingredients["encoder"], data])
        tables.append(task(analysed.figures)(labels, workspace))
    refresh(workspace)
    return pa.concat_tables(tables)
