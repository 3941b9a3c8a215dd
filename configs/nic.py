"""Settings for NIC's decoding and its network. docs/nic.md explains each."""

from dataclasses import dataclass
from typing import Literal

from .section import Section, bounded


@dataclass(frozen=True)
class NicSettings(Section):
    decoding: Literal["beam", "sample"] = "beam"
    beams: int = bounded(7, ge=1, le=100)
    length_penalty: float = bounded(0.6, ge=0, le=2)
    """Hypotheses are ranked by log-probability / length ** length_penalty."""
    max_tokens: int = bounded(24, ge=1, le=64)
    guards: bool = True
    """Ban stutters, and endings on a small word."""
    temperature: float = bounded(1.0, gt=0)
    seed: int = bounded(0, ge=0)


@dataclass(frozen=True)
class NetworkSettings(Section):
    width: int = bounded(512, ge=4, le=4096)
    cell: Literal["standard", "paper"] = "standard"
    """The paper's cell has no tanh on its output."""
    tied: bool = True
    """Whether the softmax shares the word embeddings."""
    dropout: float = bounded(0.3, ge=0, lt=1)
    image_dropout: float = bounded(0.4, ge=0, lt=1)
