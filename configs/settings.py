"""Everything that `--config` and `--set` can change about captioning."""

from dataclasses import dataclass, field
from typing import Literal

from .hub import HubSettings
from .meacap import (
    CbartSettings,
    ConceptSettings,
    ConsensusSettings,
    FusionSettings,
    InvLMSettings,
    PlusSettings,
    RetrievalSettings,
    TrainingFreeSettings,
)
from .nic import NicSettings
from .run import RunSettings
from .section import Section

Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]


@dataclass(frozen=True)
class EncoderSettings(Section):
    name: str = "google/siglip-base-patch16-224"
    sentences: str = "sentence-transformers/all-MiniLM-L6-v2"
    precision: Precision = "auto"
    """`auto` is float16 on a GPU and float32 on a CPU. `int8` is for the image tower alone."""


@dataclass(frozen=True)
class Settings(Section):
    captioner: str = "meacap-plus"
    memory: tuple[str, ...] = ("starter",)
    model: tuple[str, ...] = ()
    """Trained models, by name or path. Several make an ensemble; none means the default."""
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    retrieval: RetrievalSettings = field(default_factory=RetrievalSettings)
    consensus: ConsensusSettings = field(default_factory=ConsensusSettings)
    concepts: ConceptSettings = field(default_factory=ConceptSettings)
    fusion: FusionSettings = field(default_factory=FusionSettings)
    cbart: CbartSettings = field(default_factory=CbartSettings)
    tf: TrainingFreeSettings = field(default_factory=TrainingFreeSettings)
    invlm: InvLMSettings = field(default_factory=InvLMSettings)
    plus: PlusSettings = field(default_factory=PlusSettings)
    nic: NicSettings = field(default_factory=NicSettings)
    hub: HubSettings = field(default_factory=HubSettings)
    run: RunSettings = field(default_factory=RunSettings)
