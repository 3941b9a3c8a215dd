"""Settings of `cutline train nic` and `cutline analyse`. docs/nic.md explains each."""

from dataclasses import dataclass, field

from .nic import NetworkSettings, NicSettings
from .run import RunSettings
from .section import Section, bounded
from .settings import EncoderSettings
from .training import FitSettings


@dataclass(frozen=True)
class NicTraining(Section):
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    min_count: int = bounded(5, ge=1)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    fit: FitSettings = field(
        default=FitSettings(epochs=3, batch_size=256, learning_rate=6e-3, validations=3)
    )
    run: RunSettings = field(default_factory=RunSettings)
    """How photos without a stored vector are embedded."""


@dataclass(frozen=True)
class NicAnalysis(Section):
    queries: int | None = bounded(None, ge=1)
    """How many photos, with their captions, are ranking queries. All are always candidates."""
    prior_photos: int = bounded(100, ge=1)
    """How many training photos estimate p(S), by which annotation divides p(S|I)."""
    n_best: int = bounded(15, ge=2, le=100)
    n_best_beams: int = bounded(20, ge=2, le=100)
    neighbours: int = bounded(5, ge=1, le=100)
    metrics: tuple[str, ...] = ("bleu_1", "bleu_4", "rouge_l", "cider")
    """What the baselines are scored by."""
    seed: int = bounded(0, ge=0)
    nic: NicSettings = field(default_factory=NicSettings)
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    run: RunSettings = field(default_factory=RunSettings)
