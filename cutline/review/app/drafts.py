"""Text that was typed and not saved. It is kept in the workspace, so any tab on any port has it."""

from collections import deque
from collections.abc import Mapping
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
    """A photo's id, or none for the grid's selection. A takedown finds its drafts by this."""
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
        found = {}
        for path in self._folder(person).glob("*.json"):
            with suppress(OSError, ValidationError):
                found[path.stem] = Draft.model_validate_json(path.read_bytes()).model_dump()
        return found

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
