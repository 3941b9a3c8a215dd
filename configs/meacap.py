"""Settings for the captioners that use a memory. docs/settings.md explains each."""

from dataclasses import dataclass
from typing import Literal

from .section import Section, bounded


@dataclass(frozen=True)
class RetrievalSettings(Section):
    memory_size: int | None = bounded(None, ge=1)


@dataclass(frozen=True)
class ConsensusSettings(Section):
    neighbours: int = bounded(128, ge=1, le=1024)
    temperature: float = bounded(0.03, gt=0)
    own_vote: float = bounded(0.2, ge=0, le=1)


@dataclass(frozen=True)
class ConceptSettings(Section):
    enabled: bool = True
    parser: str = "builtin"
    retrieved: int = bounded(16, ge=1, le=256)
    temperature: float | None = bounded(0.015, gt=0)
    similarity: float = bounded(0.55, ge=0, le=1)
    min_share: float = bounded(0.4, ge=0, le=1)
    min_count: int | None = bounded(None, ge=1)
    clustering: Literal["head", "linked"] = "head"
    frequency: Literal["nodes", "text"] = "nodes"
    representative: Literal["frequent", "image"] = "frequent"
    order: Literal["position", "relations"] = "position"
    attributes: bool = True
    limit: int = bounded(4, ge=1, le=16)


@dataclass(frozen=True)
class FusionSettings(Section):
    mode: Literal["fast", "exact"] = "fast"
    candidates: int | None = bounded(None, ge=1, le=1000)
    fluency: float = bounded(0.1, ge=0)
    image: float | None = bounded(None, ge=0)
    memory: float = bounded(0.2, ge=0)
    memory_term: Literal["mean", "centroid"] = "mean"


@dataclass(frozen=True)
class CbartSettings(Section):
    rounds: int = bounded(10, ge=1, le=50)
    max_tokens: int = bounded(20, ge=2, le=60)
    min_tokens: int = bounded(5, ge=0, le=60)
    repetition_penalty: float = bounded(1.0, ge=1)
    guards: bool = True


@dataclass(frozen=True)
class TrainingFreeSettings(Section):
    prefix: str = "The image above depicts that"
    beams: int = bounded(8, ge=1, le=64)
    gap_words: int = bounded(5, ge=1, le=16)
    attested_bonus: float = bounded(4.0, ge=0)


@dataclass(frozen=True)
class InvLMSettings(Section):
    beams: int = bounded(5, ge=1, le=64)
    max_tokens: int = bounded(28, ge=2, le=64)
    length_penalty: float = bounded(1.0, ge=0)
    neighbours: int = bounded(64, ge=1, le=1024)
    temperature: float = bounded(0.01, gt=0)
    image_weight: float = bounded(0.7, ge=0)


@dataclass(frozen=True)
class PlusSettings(Section):
    beams: int = bounded(16, ge=1, le=64)
    retrieved: int = bounded(8, ge=0, le=1024)
    likelihood: float = bounded(0.6, ge=0)
    novelty: float = bounded(0.2, ge=0)
    retrieved_trust: float = bounded(0.85, ge=0)


@dataclass(frozen=True)
class MbrSettings(Section):
    beams: int = bounded(32, ge=1, le=64)
    neighbours: int = bounded(256, ge=1, le=1024)
    temperature: float = bounded(0.035, gt=0)
    likelihood: float = bounded(0.1, ge=0)
    novelty: float = bounded(0.05, ge=0)
    image: float = bounded(6.0, ge=0)
    samples: int = bounded(0, ge=0, le=1024)
    sample_share: float = bounded(0.1, ge=0, le=1)
    """How much of the vote the samples have. The retrieved sentences have the rest."""
    own_vote: float = bounded(0.2, ge=0, le=1)
