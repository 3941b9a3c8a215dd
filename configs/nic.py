"""Settings for NIC."""

from dataclasses import dataclass

from .section import Section, bounded


@dataclass(frozen=True)
class NicSettings(Section):
    beams: int = bounded(3, ge=1, le=100)
