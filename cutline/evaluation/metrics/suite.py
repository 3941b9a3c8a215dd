"""Every metric behind one call: checks what is asked for, names its method, and measures it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cutline.configs.scoring import ScoreSettings
from cutline.errors import UsageError
from cutline.evaluation.samples import Sample
from cutline.hashing import digest
from cutline.models.devices import resolve_device, resolve_precision
from cutline.models.hub import locate
from cutline.models.spec import EncoderSpec
from cutline.storage.models import parser_revision
from cutline.vectors import Vectors

from .graphs import graph_metrics, spice
from .measurement import (
    COCO,
    GRAPH,
    IMAGE_METRICS,
    STYLE,
    TITLES,
    Measurement,
    UnavailableError,
    expand_metrics,
    mean_of,
)
from .text import measure_text

VERSION = 2
"""Raised whenever a change to a metric alters its values."""

ImageVectors = Callable[[Sequence[Sample], EncoderSpec], Vectors]


@dataclass(frozen=True)
class Suite:
    """The metrics to compute, with their models located and not yet loaded."""

    settings: ScoreSettings
    metrics: tuple[str, ...]
    encoders: Mapping[str, EncoderSpec]

    @classmethod
    def plan(cls, settings: ScoreSettings) -> "Suite":
        metrics = expand_metrics(settings.metrics)
        if not metrics:
            raise UsageError("No metric is named. Name one, such as cider.")
        encoders = {
            metric: _locate_encoder(metric, settings)
            for metric in metrics
            if metric in IMAGE_METRICS
        }
        if (suite := cls(settings, metrics, encoders)).parses:
            parser_revision(settings.parser)  # It refuses one that does not exist.
        return suite

    @property
    def parses(self) -> bool:
        return not set(GRAPH).isdisjoint(self.metrics)

    def method(self, metric: str) -> str:
        """Hash all that shapes a metric's value and interval, beside the samples themselves."""
        encoder, bootstrap = self.encoders.get(metric), self.settings.bootstrap
        return digest(
            [
                VERSION,
                [bootstrap.resamples, bootstrap.seed],
                encoder and [encoder.ingredients, self.settings.encoder.prefix],
                parser_revision(self.settings.parser) if metric in GRAPH else None,
            ]
        )

    def measure(
        self, samples: Sequence[Sample], metrics: Sequence[str], image_vectors: ImageVectors
    ) -> list[Measurement]:
        """Measure some of the planned metrics. One that cannot be computed gives its reason."""
        captions, references = [s.caption for s in samples], [s.references for s in samples]
        found = measure_text(captions, references, [m for m in metrics if m in COCO + STYLE])
        for metric in metrics:
            if metric not in found:
                try:
                    found |= {m.metric: m for m in self._by_model(metric, samples, image_vectors)}
                except UnavailableError as error:
                    found[metric] = Measurement(metric, reason=str(error))
        return [found[metric] for metric in metrics]

    def _by_model(
        self, metric: str, samples: Sequence[Sample], image_vectors: ImageVectors
    ) -> list[Measurement]:
        captions, references = [s.caption for s in samples], [s.references for s in samples]
        if metric == "spice":
            return [spice(captions, references, self.settings.spice)]
        if metric in GRAPH:
            from cutline.language.parsers import load_parser

            parser = load_parser(self.settings.parser, resolve_device(self.settings.run.device))
            return graph_metrics(captions, references, parser.parse, self.settings.parser)
        if absent := [sample.image for sample in samples if sample.path is None]:
            raise UnavailableError(
                f"{len(absent)} of the photos, such as {absent[0]}, were not found. "
                "Name their folder with --images."
            )
        from .similarity import blip2_scores, clip_scores

        encoder, prefix = self.encoders[metric], self.settings.encoder.prefix
        if metric == "blip2_s":
            return [mean_of(metric, blip2_scores(samples, encoder), encoder.name)]
        images = image_vectors(samples, encoder)
        values = clip_scores(samples, images, encoder, prefix, metric.startswith("ref"))
        return [mean_of(metric, values, encoder.name)]


def _locate_encoder(metric: str, settings: ScoreSettings) -> EncoderSpec:
    """Locate a metric's model, and refuse one of another kind, whose scores would mislead."""
    kind, device = IMAGE_METRICS[metric], resolve_device(settings.run.device)
    files = locate(getattr(settings.encoder, kind))
    config = json.loads((files.folder / "config.json").read_text(encoding="utf-8"))
    family = str(config.get("model_type")).replace("-", "")
    if family != kind:
        raise UsageError(
            f"{TITLES[metric]} needs a {kind} model, and {files.name} is a {family} model. "
            f"Change encoder.{kind}, or ask for another metric."
        )
    if kind == "blip2" and "Blip2ForImageTextRetrieval" not in config.get("architectures", ()):
        raise UsageError(f"{files.name} cannot match images to text. Use a blip2-itm model.")
    precision = resolve_precision(settings.encoder.precision, device)
    return EncoderSpec(files.name, files.folder, files.revision, family, precision, device)
