"""Settings for `cutline score` and `cutline ratings`. docs/metrics.md explains each."""

from dataclasses import dataclass, field

from .run import RunSettings
from .section import Section, bounded
from .settings import EncoderSettings, Precision


@dataclass(frozen=True)
class JudgeSettings(Section):
    """The image-text models that judge captions."""

    clip: str = "openai/clip-vit-base-patch32"
    siglip: str = EncoderSettings.name
    blip2: str = "Salesforce/blip2-itm-vit-g"
    precision: Precision = "auto"
    prefix: str = "A photo depicts "


@dataclass(frozen=True)
class SpiceSettings(Section):
    jars: str | None = None
    """The folder that holds Stanford CoreNLP 3.6.0 and its models."""
    java: str | None = None


@dataclass(frozen=True)
class BootstrapSettings(Section):
    resamples: int = bounded(1000, ge=100, le=100_000)
    seed: int = bounded(0, ge=0)


@dataclass(frozen=True)
class ScoreSettings(Section):
    metrics: tuple[str, ...] = ("standard",)
    parser: str = "builtin"
    encoder: JudgeSettings = field(default_factory=JudgeSettings)
    spice: SpiceSettings = field(default_factory=SpiceSettings)
    bootstrap: BootstrapSettings = field(default_factory=BootstrapSettings)
    run: RunSettings = field(default_factory=RunSettings)
