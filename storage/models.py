"""Trained models: where they live, and the card that describes each."""

import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cutline import starter
from cutline.errors import CutlineError, UsageError, unknown_name
from cutline.hashing import folder_digest
from cutline.models.hub import as_folder, locate

from .workspace import Workspace

CARD = "card.json"


@dataclass(frozen=True)
class ModelCard:
    """What a trained model is and what made it."""

    kind: str
    recipe: str
    """A hash of the training data and settings: training again with the same does nothing."""
    settings: dict[str, Any]
    examples: int
    validation_loss: float
    encoder: str | None = None
    """The encoder whose vectors the model reads, if any."""
    sources: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)

    def summary(self, name: str) -> str:
        return (
            f"The {self.kind} model {name} has a validation loss of {self.validation_loss:.4f}, "
            f"after {self.examples:,} examples."
        )


def model_folder(workspace: Workspace, kind: str, name: str) -> Path:
    """Return where the workspace keeps a model of this name, whether or not it exists."""
    return workspace.models / kind / name


def checkpoint_folder(workspace: Workspace) -> Path:
    """Return where unfinished trainings keep their state."""
    return workspace.models / "checkpoints"


def find_model(workspace: Workspace, kind: str, name: str) -> Path:
    """Resolve `starter`, a name in the workspace, or a path to a model's folder or file."""
    known = {card.parent.name: card.parent for card in (workspace.models / kind).glob(f"*/{CARD}")}
    known = {name: folder for name, folder in known.items() if not name.startswith(".")}
    if (starter.MODELS / kind).is_dir():
        known[starter.NAME] = starter.MODELS / kind
    if name in known:
        return known[name]
    if name and Path(name).expanduser().exists():
        return Path(name).expanduser()
    raise unknown_name(f"{kind} model", name, known, f"`cutline train {kind} NAME` makes one.")


def own_parser(name: str) -> Path | None:
    """Return the folder of `builtin`, or of a parser that `cutline train parser` wrote."""
    folder = starter.MODELS / "parser" if name == "builtin" else as_folder(name)
    return folder if read_card(folder) else None


def parser_revision(name: str) -> str:
    return folder_digest(own) if (own := own_parser(name)) else locate(name).revision


def read_card(folder: Path) -> ModelCard | None:
    """Read a model's card. Checkpoints made elsewhere have none."""
    if not (folder / CARD).is_file():
        return None
    try:
        fields = json.loads((folder / CARD).read_text(encoding="utf-8"))
        return ModelCard(**{**fields, "sources": tuple(fields["sources"])})
    except (ValueError, TypeError, KeyError) as error:
        raise CutlineError(f"{folder / CARD} is damaged ({error}). Train it again.") from error


def refuse_to_replace(target: Path, settings: Any, sources: Sequence[str]) -> None:
    """If a benchmark's training would replace a model, stop and say how the two differ."""
    if (card := read_card(target)) is None:
        return
    had = {"sources": ", ".join(card.sources), **card.settings}
    wanted = {"sources": ", ".join(sources), **asdict(settings)}
    cause = "; ".join(_changes(had, wanted)) or (
        f"the content of {had['sources']} has changed, or a model that it was made with has"
    )
    raise UsageError(
        f"The {card.kind} model {target.name} is not the one that the config describes: {cause}.\n"
        "Give it another name in the config, or pass --rebuild to replace it."
    )


def _changes(had: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[str]:
    for key, value in wanted.items():
        if key in ("run", "device") or key not in had:  # Where a training ran does not shape it.
            continue
        if isinstance(value, Mapping):
            yield from (f"{key}.{change}" for change in _changes(had[key], value))
        elif had[key] != value:
            yield f"{key} was {had[key]}, not {value}"


@contextmanager
def publish_model(target: Path, card: ModelCard) -> Iterator[Path]:
    """Yield an empty folder to save into, which takes `target`'s place if the block succeeds."""
    staging = target.with_name(f".{uuid.uuid4().hex}.tmp")
    replaced = staging.with_suffix(".old")
    staging.mkdir(parents=True)
    try:
        yield staging
        (staging / CARD).write_text(json.dumps(asdict(card), indent=2) + "\n", encoding="utf-8")
        if target.exists():
            target.rename(replaced)
        staging.rename(target)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
