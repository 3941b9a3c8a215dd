"""The interface of a stage: something computed from a photo, and stored under a recipe.

A stage knows nothing of Prefect, Ray, shards or progress. docs/architecture.md has an example.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar

from cutline.configs.section import NoSettings, Section, json_fields
from cutline.configs.settings import Settings
from cutline.errors import PhotoError, UsageError
from cutline.hashing import digest
from cutline.models.spec import EncoderSpec, encoder_spec
from cutline.storage.shards import ShardStore
from cutline.storage.tables import Table, stage_table
from cutline.storage.workspace import Workspace

if TYPE_CHECKING:
    from PIL.Image import Image

    from cutline.storage.runs import Run

__all__ = ["Compute", "Photo", "Reads", "Row", "Setup", "Stage", "stage_table"]

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Reads:
    """What a stage needs of each photo. A file is opened only if some stage needs it."""

    data: bool = False
    """The file's bytes."""
    picture: int | None = None
    """The picture, upright and in sRGB. A large one is shrunk, but to no less than this side."""
    fit: Callable[[Image], Image] | None = None
    """Brings the picture to a model's size, on the threads that decode. It must pickle."""
    stages: tuple[str, ...] = ()
    """Other stages' rows. They join the run, and a photo on which one fails is passed over."""
    optional: tuple[str, ...] = ()
    """Other stages' rows, if the run has those stages and they did not fail."""


@dataclass(frozen=True)
class Photo:
    sha256: str
    data: bytes = b""
    picture: Image | None = None
    """Shared with other stages: copy it before drawing on it."""
    rows: Mapping[str, Row] = field(default_factory=dict)
    """By stage."""
    path: str = ""
    """One of the files that hold it."""


Compute = Callable[[Sequence[Photo]], Sequence[Row | PhotoError]]
"""Gives each photo one row, which does not depend on the other photos. A missing column is null.

If it raises, each photo is tried alone. A `CutlineError` stops the run and blames no photo.
"""


@dataclass(frozen=True)
class Setup:
    """What a stage is made from."""

    name: str
    """As the user wrote it, such as `keywords:tgm`."""
    settings: Settings
    workspace: Workspace
    stages: Mapping[str, Stage]
    """The run's stages by name. Those that this one reads are there once it has been made."""
    exact: bool = True
    """Whether only the rows of the very recipe serve, as in a benchmark."""

    @property
    def argument(self) -> str:
        return self.name.partition(":")[2]

    @cached_property
    def encoder(self) -> EncoderSpec:
        """The encoder of the run's vectors."""
        wanted = self.settings.encoder
        return encoder_spec(wanted.name, wanted.precision, self.settings.run)


class Stage(ABC):
    """Making one checks names and loads nothing. It pickles; `load` returns what holds weights.

    `load` may run on another machine, which is sent each file or folder that the stage or its
    settings hold the `Path` of. The workspace's tables are not there, so read those beforehand.
    """

    table: ClassVar[Table | None] = None
    """From `stage_table`. A stage that keeps its rows outside SQL has a `store` of its own."""
    settings: ClassVar[type[Section]] = NoSettings
    """A frozen dataclass, whose fields users set with `--set NAME.FIELD=VALUE`."""
    version: ClassVar[int] = 1
    """Raised whenever a change to the code alters rows."""
    reads = Reads()
    accepted: Sequence[str] = ()
    """Other recipes whose rows serve as well as its own, best first. Set it before the run."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.name = setup, setup.name
        self.options: Any = setup.settings.of_plugin(self.name.partition(":")[0], self.settings)

    @abstractmethod
    def load(self) -> Compute:
        """Load models. This is called once in a process, and only if there is work to do."""

    def ingredients(self) -> Mapping[str, object]:
        """What shapes the rows beside the settings and the inputs, such as a model's revision."""
        return {}

    def blank(self, like: Photo) -> Photo | None:
        """An input that cannot be at fault. If even that fails, the stage is broken."""
        return None

    def finish(self, run: Run) -> str | None:
        """Called when an archive's run has stored its rows. What it returns joins the summary."""
        return None

    @property
    def inputs(self) -> list[Stage]:
        names = (*self.reads.stages, *self.reads.optional)
        return [self.setup.stages[name] for name in names if name in self.setup.stages]

    def recipe_from(self, inputs: Sequence[str]) -> str:
        """The recipe of a row that is made from rows of these recipes, one for each input."""
        options = asdict(self.options, dict_factory=json_fields)
        return digest([self.name, self.version, options, self.ingredients(), inputs])

    @cached_property
    def recipe(self) -> str:
        return self.recipe_from([stage.recipe for stage in self.inputs])

    @cached_property
    def recipes_by_inputs(self) -> dict[tuple[str, ...], str]:
        """A row is stored under the recipes that it was made from, and so never goes stale."""
        mixtures = product(*(stage.recipes for stage in self.inputs))
        return {inputs: self.recipe_from(inputs) for inputs in mixtures}

    @cached_property
    def recipes(self) -> list[str]:
        """All whose rows a run may read or write, best first. The first is `recipe`."""
        return list(dict.fromkeys([*self.recipes_by_inputs.values(), *self.accepted]))

    def store(self, recipe: str) -> ShardStore:
        if self.table is None:
            raise UsageError(f"The stage {self.name} has no table. Give it a `stage_table`.")
        return self.table.store(self.setup.workspace, recipe)
