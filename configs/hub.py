"""Settings for `hf:MODEL`."""

from dataclasses import dataclass

from .section import Section, bounded


@dataclass(frozen=True)
class HubSettings(Section):
    max_tokens: int = bounded(30, ge=1, le=1024)
