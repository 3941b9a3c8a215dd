"""A benchmark's config: data sets, memories, trainings and rows."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from cutline.errors import COPIED_FROM, UsageError
from cutline.formats.locations import as_url
from cutline.formats.remote import local_copy

from .load import flatten, read_config
from .section import Section

Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Values = dict[str, Any]
Kind = Literal["adapter", "cbart", "invlm", "nic", "parser"]
Change = Callable[[str, str], str | None]
"""Given a key and its text, returns the text that replaces it, or None to leave a setting out."""
S = TypeVar("S", bound=Section)
Spec = TypeVar("Spec", "BenchmarkConfig", "DatasetSpec", "MemorySpec", "RowSpec", "TrainingSpec")


@dataclass(frozen=True)
class DatasetSpec(Section):
    path: str
    """A folder, or its file of captions."""
    split: str = "test"
    """`all` is every photo. A data set without splits always comes whole."""
    images: str | None = None
    """The photos' folder, if they lie elsewhere."""
    vectors: str | None = None
    """The photos' vectors, imported if the file exists. It only saves time."""


@dataclass(frozen=True)
class MemorySpec(Section):
    sources: Annotated[Names, Field(min_length=1)]
    """Corpus files, or data sets of this config."""
    column: str | tuple[str | None, ...] | None = None
    """As `--column`, or a list with one for each source."""
    vectors: str | None = None
    """The same sentences with their vectors, read first if the file exists."""
    settings: Values = field(default_factory=dict)
    """As `--set`. The encoders are otherwise those of the first row that uses it."""

    def __post_init__(self) -> None:
        if isinstance(self.column, tuple) and len(self.column) != len(self.sources):
            raise ValueError("give one column, or one for each source")

    @property
    def corpora(self) -> list[tuple[str, str | None]]:
        """Each source, with its column."""
        each = self.column if isinstance(self.column, tuple) else [self.column] * len(self.sources)
        return list(zip(self.sources, each, strict=True))


@dataclass(frozen=True)
class TrainingSpec(Section):
    sources: Names
    """Corpus files, memories, or data sets of this config. NIC and an adapter take one data set."""
    start: str | None = None
    """As `--from`."""
    column: str | None = None
    """As `--column`."""
    config: str | None = None
    """As `--config`."""
    settings: Values = field(default_factory=dict)
    """As `--set`."""


@dataclass(frozen=True)
class RowSpec(Section):
    name: str | None = None
    """The default is its captioner, baseline or file."""
    captioner: str | None = None
    """As for `cutline caption`."""
    memory: Names = ()
    """As `--memory`."""
    model: Names = ()
    """As `--model`."""
    config: str | None = None
    """As `--config`."""
    settings: Values = field(default_factory=dict)
    """As `--set`."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = field(default_factory=dict)
    """Settings with lists of values. Each combination becomes a line."""
    baseline: Literal["random", "nearest", "human"] | None = None
    """A caption of any training photo, or of the closest. `human` scores each reference against its
    photo's others."""
    train: str | None = None
    """The data set from which the random and nearest baselines take their captions."""
    file: str | None = None
    """Captions made elsewhere or earlier. They stand in for `captioner`, if the file exists."""
    photos_per_second: Annotated[float, Field(gt=0)] | None = None
    """An imported row's speed, for the report."""
    datasets: Names = ()
    """The default is all but the training splits."""
    photos: Annotated[int, Field(ge=1)] | str | None = None
    """A subset: the data set's first so many photos, or those that a results file captions."""
    against: Names = ()
    """Rows from which its paired difference is wanted."""

    @property
    def label(self) -> str:
        return self.name or self.captioner or self.baseline or Path(self.file or "").stem


@dataclass(frozen=True)
class BenchmarkConfig(Section):
    datasets: Annotated[dict[str, DatasetSpec], Field(min_length=1)]
    """By name. Relative paths start from the config's folder, and $DATA is `--data`."""
    rows: Annotated[tuple[RowSpec, ...], Field(min_length=1)]
    """What is captioned and scored."""
    only: Names = ()
    """As `--only`."""
    name: str = ""
    """The name in SQL. The default is the file's."""
    memories: dict[str, MemorySpec] = field(default_factory=dict)
    """By name. One that no chosen row needs is not built."""
    trainings: dict[Kind, dict[str, TrainingSpec]] = field(default_factory=dict)
    """By kind (`adapter`, `cbart`, `invlm`, `nic` or `parser`), then by name. A row names an
    adapter in the setting `vision.adapter`, and a parser in `concepts.parser`."""
    revisions: dict[str, Annotated[str, Field(pattern="^[0-9a-f]{40}$")]] = field(
        default_factory=dict
    )
    """By a hub model's name, the commit to use."""
    config: str | None = None
    """A preset or file, for every row."""
    settings: Values = field(default_factory=dict)
    """Captioning settings, for every row."""
    scoring: Values = field(default_factory=dict)
    """The settings of `cutline score`."""
    columns: Names = ("bleu_1", "bleu_4", "meteor", "rouge_l", "cider", "disfluent")
    """The metrics in the table."""
    published: Names = ()
    """The papers' tables to print beneath: zero-shot, in-domain, cross-domain, invlm, ablation,
    nic-coco, nic-bleu-1, nic-ranking, nic-ratings."""
    notes: Names = ()
    """Lines for beneath the table."""
    seed: int = 0
    """For the baselines."""

    @property
    def paths(self) -> list[str]:
        """Every data set and source of text that it names."""
        trainings = [spec for own in self.trainings.values() for spec in own.values()]
        named = [spec.path for spec in self.datasets.values()]
        named += (file for spec in trainings for file in spec.sources)
        named += (file for m in self.memories.values() for file in (*m.sources, m.vectors or ""))
        return [path for path in named if Path(path).is_absolute()]

    def training(self, kind: str, name: str | None) -> TrainingSpec | None:
        return next((own.get(name or "") for k, own in self.trainings.items() if k == kind), None)


def read_benchmark(path: Path, data: str | Path | None) -> BenchmarkConfig:
    """Read a config, and make its paths absolute. They start from its folder, or from `$DATA`."""
    config = parse_config(BenchmarkConfig, read_config(path), path)
    root = data or os.environ.get("CUTLINE_DATA")

    def locate(written: str) -> Path:
        if re.match(r"\$DATA\b", written):
            if not root:
                raise UsageError(f"{path} reads from $DATA. Name that folder with --data.")
            folder = as_url(root) or Path(root).expanduser().absolute()
            written = f"{folder}{written.removeprefix('$DATA')}"
        if as_url(written):
            return Path(written)
        beside = Path(COPIED_FROM.get(str(path), path.absolute())).parent
        return Path(os.path.normpath(beside / Path(written).expanduser()))

    def resolve(written: str) -> str:
        return str(local_copy(locate(written)))

    def file_or_name(written: str) -> str:
        if written.startswith("$") or as_url(written):
            return resolve(written)
        with suppress(UsageError):
            is_declared = written in config.datasets or written in config.memories
            if not is_declared and Path(file := resolve(written)).is_file():
                return file
        return written

    def absolute(key: str, written: str) -> str:
        if key in (".config", ".model", ".trainings.sources"):
            return file_or_name(written)
        if key == ".memories.sources" and written in config.datasets:
            return written
        is_file = key.startswith(".") and key not in (".captioner", ".start")
        return resolve(written) if is_file or re.match(r"\$DATA(/|\Z)", written) else written

    return replace(with_texts(config, absolute), name=config.name or path.stem)


def parse_config(
    kind: type[S],
    values: Mapping[str, Any],
    source: object,
    cure: str = "docs/reference/settings.md lists the keys.",
) -> S:
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = min(error.errors(), key=lambda e: e["type"] != "unexpected_keyword_argument")
        place = ".".join(str(at + 1 if isinstance(at, int) else at) for at in first["loc"])
        cause = {"unexpected_keyword_argument": "is no known key", "missing": "is missing"}.get(
            first["type"], f"is wrong ({first['msg']})"
        )
        raise UsageError(f"{source}: {place} {cause}. {cure}") from None


def with_texts(config: BenchmarkConfig, change: Change) -> BenchmarkConfig:
    """Apply `change` to every setting, and to each field that may name a file or a model.

    A field's key starts with a dot, as `.path` does.
    """

    def changed(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            each = [changed(key, one) for one in value]
            return None if each.count(None) > value.count(None) else type(value)(each)
        if isinstance(value, Mapping):
            return {inner: changed(f"{key}.{inner}", one) for inner, one in value.items()}
        if not isinstance(value, str):
            return value
        prefix = "hf:" if key.endswith("captioner") and value.startswith("hf:") else ""
        text = change(key, value.removeprefix(prefix))
        return None if text is None else prefix + text

    def settings(values: Values) -> Values:
        pairs = ((key, old, changed(key, old)) for key, old in flatten(values).items())
        return {key: new for key, old, new in pairs if new is not None or old is None}

    def spec(own: Spec, *keys: str) -> Spec:
        names = {key.rpartition(".")[2]: f".{key}" for key in keys}
        fields = {name: changed(key, getattr(own, name)) for name, key in names.items()}
        if not isinstance(own, DatasetSpec):
            fields["settings"] = settings(own.settings)
        return replace(own, **fields)

    def row(own: RowSpec) -> RowSpec:
        grid = {key: changed(key, values) for key, values in own.grid.items()}
        return replace(spec(own, "captioner", "model", "config", "file", "photos"), grid=grid)

    return replace(
        spec(config, "config"),
        datasets={n: spec(s, "path", "images", "vectors") for n, s in config.datasets.items()},
        memories={n: spec(s, "memories.sources", "vectors") for n, s in config.memories.items()},
        trainings={
            kind: {n: spec(s, "trainings.sources", "start", "config") for n, s in own.items()}
            for kind, own in config.trainings.items()
        },
        scoring=settings(config.scoring),
        rows=tuple(map(row, config.rows)),
    )
