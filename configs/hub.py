"""Settings for `hf:MODEL`. docs/hub-models.md explains each."""

from dataclasses import dataclass

from .section import Section, bounded


@dataclass(frozen=True)
class HubSettings(Section):
    prompt: str | None = None
    """None asks a chat model for a short caption, and gives any other model no text."""
    max_tokens: int = bounded(30, ge=1, le=1024)
    beams: int = bounded(1, ge=1, le=32)
    one_sentence: bool = True
    tiles: bool = False
    """Whether a model that can also reads the picture in enlarged tiles, at many times the cost."""
