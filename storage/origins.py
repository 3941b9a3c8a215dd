"""What each memory and trained model was made from, so that a lock file can say how to make it."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cutline.errors import for_the_user
from cutline.formats.locations import as_url

from .atomic import write_text


@dataclass(frozen=True)
class Origin:
    """The arguments of one `cutline memory build` or `cutline train`."""

    sources: tuple[str, ...]
    """Corpus files and memories, or one data set."""
    settings: dict[str, Any]
    column: str | None = None
    start: str | None = None
    split: str | None = None
    """Only a data set has one."""
    images: str | None = None


def address(path: str | Path) -> str:
    """Name an input so that it is found from any working folder. A copy is named by its URL."""
    return for_the_user(as_url(path) or str(Path(path).expanduser().absolute()))


def read_origins(made: Path) -> list[Origin]:
    """Those of a memory's or model's folder, or of a corpus file. Earlier releases kept none."""
    try:
        found = [Origin(**fields) for fields in json.loads(_file(made).read_bytes())]
    except (FileNotFoundError, ValueError, TypeError):
        return []
    return [replace(origin, sources=tuple(origin.sources)) for origin in found]


def record_origin(made: Path, origin: Origin, adds: bool = False) -> None:
    """A memory `adds` to what it was made from before."""
    if origin not in (earlier := read_origins(made)):
        kept = [*earlier, origin] if adds else [origin]
        write_text(_file(made), json.dumps(list(map(asdict, kept)), indent=2) + "\n")


def _file(made: Path) -> Path:
    # In a folder of its own, since the files beside a model's weights are part of its hash.
    return made / "origin" / "origin.json" if made.is_dir() else made.with_suffix(".json")
