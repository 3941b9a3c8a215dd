"""Text that was typed and not saved. It is kept in the workspace, so any tab on any port has it."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from cutline.hashing import digest
from cutline.storage.atomic import write_text
from cutline.storage.workspace import Workspace

DraftId = Annotated[str, Field(pattern="^[0-9a-f-]{1,64}$")]


class Draft(BaseModel):
    photo: str
    """A photo's id, or none for the grid's selection."""
    name: str
    field: Literal["caption", "alt-text", "keyword"]
    text: str
    at: int
    """When it was typed, in milliseconds."""
    aside: bool = False
    """Whether an alternative took its place in the field."""


class Drafts:
    """Each person has their own. A change is a new draft, so no tab writes over another's."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # A closing tab's last two requests may arrive in the wrong order.
        self._gone: deque[str] = deque(maxlen=10_000)

    def owner(self, person: str) -> str:
        """Tells a browser's unsent drafts from another person's, and another workspace's."""
        return digest({"workspace": self._workspace.root.as_uri(), "author": person})

    def read(self, person: str) -> dict[str, dict[str, object]]:
        return {path.stem: draft.model_dump() for path, draft in _read(self._folder(person))}

    def change(self, person: str, changes: Mapping[str, Draft | None]) -> None:
        """Write the new ones before deleting those that they replace, which are given as None.

        The caller holds `people_lock`.
        """
        folder = self._folder(person)
        for name, draft in changes.items():
            if draft and name not in self._gone:
                write_text(folder / f"{name}.json", draft.model_dump_json())
        for name in (name for name, draft in changes.items() if not draft):
            self._gone.append(name)
            (folder / f"{name}.json").unlink(missing_ok=True)

    def _folder(self, person: str) -> Path:
        return self._workspace.root / "drafts" / digest({"author": person})


def discard_drafts(workspace: Workspace, items: Collection[str]) -> None:
    """Delete everyone's drafts for these items. The caller holds `people_lock`."""
    for path, draft in _read(workspace.root / "drafts"):
        if draft.photo in items:
            path.unlink(missing_ok=True)


def _read(folder: Path) -> Iterator[tuple[Path, Draft]]:
    for path in folder.rglob("*.json"):
        with suppress(OSError, ValidationError):
            yield path, Draft.model_validate_json(path.read_bytes())
