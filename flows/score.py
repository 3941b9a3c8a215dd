"""Scores a run, a file of captions or rated captions: samples -> measurements -> DuckDB."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cutline.archive.listing import Listing, list_sources
from cutline.archive.sources import Source
from cutline.configs.load import load_settings
from cutline.configs.run import RunSettings
from cutline.configs.scoring import ScoreSettings
from cutline.errors import UsageError
from cutline.evaluation.leaks import LeakCheck
from cutline.evaluation.metrics.measurement import UnavailableError
from cutline.evaluation.metrics.suite import Suite
from cutline.evaluation.ratings import RatedCaptions, RatingStudy
from cutline.evaluation.runs import find_run_or_file, read_run, register_run
from cutline.evaluation.samples import (
    CaptionMatches,
    Sample,
    match_captions,
    match_samples,
    packed_photos,
    read_candidates,
    with_packed,
    with_photos,
)
from cutline.evaluation.scores import Measured, Scoring, measure_missing, save_scoring
from cutline.formats.datasets import ALL, load_dataset
from cutline.formats.locations import split_member
from cutline.formats.remote import local_copy, origin
from cutline.models.spec import EncoderSpec
from cutline.storage.database import refresh
from cutline.storage.vectors import VectorStore
from cutline.storage.workspace import Workspace
from cutline.tasks.runtime import task
from cutline.vectors import Vectors

from .engine.display import name_run, publish
from .engine.runtime import flow
from .vectors import embed_listing


def score(
    candidates: str | Path,
    references: str | Path,
    split: str = ALL,
    images: str | Path | None = None,
    name: str | None = None,
    dataset: str | None = None,
    metrics: Sequence[str] = (),
    *,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workspace: str | Path | None = None,
) -> Scoring:
    """Score a run, by its id or name, or a file of captions, stored as the captioner `name`."""
    home, file = Workspace.open(workspace), local_copy(candidates)
    settings = load_settings(ScoreSettings, config, overrides, metrics=metrics)
    packed = packed_photos(images)
    data = load_dataset(references, split, None if packed else images)
    suite = Suite.plan(settings)
    dataset = dataset or (data.name if data.split == ALL else f"{data.name}-{data.split}")
    if run_id := find_run_or_file(home, str(candidates), file):
        samples, speed = read_run(home, run_id)
        if not samples:
            raise UsageError(f"Run {run_id} has no captions. Score another run.")
        matches = match_samples(f"run {run_id}", samples, data)
        scored = data.only(sample.image for sample in matches.samples)
        notes = LeakCheck(home, dataset, scored).of_run(run_id)
        return _score(home, run_id, dataset, matches, suite, speed, notes)
    captions = read_candidates(file, data)
    matches = match_captions(file, captions, data)
    # A folder is searched for photos only if the user has pointed to it, or a metric needs them.
    if not packed and (images is not None or Path(references).is_dir() or suite.encoders):
        matches = replace(matches, samples=with_photos(matches.samples, data))
    if packed or suite.encoders:
        matches = replace(matches, samples=with_packed(matches.samples, packed or data.root))
    run_id = register_run(home, "imported", name or file.stem, origin(file), captions)
    return _score(home, run_id, dataset, matches, suite, None, ())


@flow("score")
def _score(
    home: Workspace,
    run_id: str,
    dataset: str,
    matches: CaptionMatches,
    suite: Suite,
    speed: float | None,
    notes: Sequence[str],
) -> Scoring:
    """Measure what is not stored yet, and load it into DuckDB."""
    name_run(f"{run_id} on {dataset}", run_id=run_id, dataset=dataset, metrics=suite.metrics)
    measured = measure(home, matches.samples, suite)
    scoring = save_scoring(home, run_id, dataset, matches, measured, speed, notes)
    refresh(home)
    publish("scores", *scoring.tables())
    return scoring


def import_ratings(
    file: str | Path,
    references: str | Path,
    images: str | Path | None = None,
    name: str | None = None,
    metrics: Sequence[str] = (),
    *,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workspace: str | Path | None = None,
) -> RatingStudy:
    """Store the ratings in `file` as the study `name`, with its summaries and correlations."""
    settings = load_settings(ScoreSettings, config, overrides, metrics=metrics)
    if settings.metrics == ScoreSettings.metrics:
        settings = replace(settings, metrics=("coco",))
    home, path = Workspace.open(workspace), local_copy(file)
    data = load_dataset(references, ALL, images)
    rated, suite = RatedCaptions(path, data), Suite.plan(settings)
    samples = tuple(Sample(r.image, r.caption, tuple(data.references[r.image])) for r in rated.fair)
    samples = with_photos(samples, data) if suite.encoders else samples
    return _rate(home, name or path.stem, rated, samples, suite)


@flow("ratings")
def _rate(
    home: Workspace, name: str, rated: RatedCaptions, samples: Sequence[Sample], suite: Suite
) -> RatingStudy:
    """Score the rated captions, and rank them against the ratings."""
    name_run(name, captions=len(samples), metrics=suite.metrics)
    study = rated.save_study(home, name, measure(home, samples, suite), suite.settings.bootstrap)
    refresh(home)
    return study


def measure(home: Workspace, samples: Sequence[Sample], suite: Suite) -> Measured:
    """One task takes all the samples, since CIDEr weighs words by the whole set."""
    vectors = partial(_sample_vectors, home, suite.settings.run)
    return task(measure_missing)(
        home, samples, suite, lambda metrics: suite.measure(samples, metrics, vectors)
    )


def _sample_vectors(
    home: Workspace, run: RunSettings, samples: Sequence[Sample], encoder: EncoderSpec
) -> Vectors:
    """Return each sample's image vector, embedding the photos that have none."""
    found = VectorStore.of(home, encoder).get(str(sample.sha256) for sample in samples)
    if lacking := {str(sample.path) for sample in samples if sample.sha256 not in found}:
        files = sorted({split_member(path)[0] for path in lacking})
        listed = list_sources(Source("file", file) for file in files).files
        wanted = {path: stamp for path, stamp in listed.items() if path in lacking}
        embed_listing(Listing(wanted), encoder, home, run)
        found = VectorStore.of(home, encoder).get(str(sample.sha256) for sample in samples)
    if absent := [sample.path for sample in samples if sample.sha256 not in found]:
        raise UnavailableError(f"{len(absent)} photos, such as {absent[0]}, cannot be embedded.")
    return np.stack([found[str(sample.sha256)] for sample in samples])
