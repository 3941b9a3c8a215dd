"""Takes out of a config what belongs to one machine, and puts in what belongs to another.

A lock calls every file `$DATA/NAME`. It holds no address, no program's path and no variable.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cutline.errors import UsageError, for_the_user
from cutline.formats.locations import as_url
from cutline.formats.remote import local_copy

DATA = "$DATA"

_NEVER_HELD = re.compile(r"run\.ray|api\.(url|key_variable)|spice\.\w+")
_FREE_TEXT = re.compile(r".*\.(prompt|prefix|extra_body)")
_OF_A_MACHINE = re.compile(r"[/\\~$]|.*:[/\\]|(.*[/\\])?\.\.?([/\\]|\Z)", re.DOTALL)


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").removeprefix("plugins.")


def is_of_the_run(key: str) -> bool:
    """Whether a setting says how and where a run goes, which each machine decides for itself."""
    return key.startswith("run.") or key == "fit.device" or bool(_NEVER_HELD.fullmatch(key))


def is_of_a_machine(key: str, text: str) -> bool:
    """Whether a value is a path, an address or a variable, or says where photos and keys go."""
    if _NEVER_HELD.fullmatch(plain_key(key)):
        return True
    return not _FREE_TEXT.fullmatch(key) and bool(_OF_A_MACHINE.match(text.strip()))


def as_folder(location: str | Path) -> Path:
    """A URL becomes a `Path` too, so that both are joined and compared alike."""
    return Path(as_url(location) or os.path.abspath(Path(location).expanduser()))  # noqa: PTH100


def data_folder(data: str | Path | None) -> Path | None:
    if data and not as_url(data) and not as_folder(data).is_dir():
        raise UsageError(f"--data {data} is no folder. Check the path.")
    return as_folder(given) if (given := data or os.environ.get("CUTLINE_DATA")) else None


class FileNames:
    """Gives each file the name by which a lock knows it."""

    def __init__(self, data: Path | None, folders: Sequence[Path]) -> None:
        """A name is the path below `data`, else below one of `folders`, else its last part."""
        self._data, self._folders = data, folders
        self.names: dict[str, str] = {}
        """By the file's path on this machine."""
        self.outside: dict[str, Path] = {}
        """By each name that does not start from `data`, the folder that it does start from."""

    def name(self, file: str) -> str:
        if file in self.names:
            return self.names[file]
        path = as_folder(for_the_user(file))
        if self._data and path.is_relative_to(self._data):
            root = self._data
        else:
            root = next((one for one in self._folders if one in path.parents), path.parent)
        while root.name and self._is_taken(path.relative_to(root), root):
            root = root.parent
        name = self.names[file] = Path(DATA, path.relative_to(root)).as_posix()
        if root != self._data:
            self.outside[name] = root
        return name

    def _is_taken(self, name: Path, root: Path) -> bool:
        others = {self._data, *self.outside.values()} - {root}
        is_hidden = root != self._data and any((one / name).exists() for one in others if one)
        return is_hidden or Path(DATA, name).as_posix() in self.names.values()

    def find(self, name: str) -> str:
        """Return the path of a lock's file, or raise `FileNotFoundError`."""
        below = Path(name).relative_to(DATA)
        # `$DATA` itself is found in any folder that exists, so the lock's own comes last.
        folders = self._folders if below.parts else self._folders[::-1]
        for folder in filter(None, [self._data, *folders]):
            with suppress(UsageError):
                if (path := local_copy(folder / below)).exists():
                    self.names[str(path)] = name
                    if folder != self._data:
                        self.outside[name] = folder
                    return str(path)
        raise FileNotFoundError(name)

    @property
    def searched(self) -> list[Path]:
        return [*dict.fromkeys(filter(None, [self._data, *self._folders]))]

    def near(self, output: Path) -> dict[Path, str]:
        """The folders that can be named from the lock's without telling where either lies."""

        def is_near(root: Path) -> bool:
            is_nested = root in output.parents or output in root.parents
            return root.is_absolute() and (is_nested or root.parts[:3] == output.parts[:3])

        roots = (root for root in self.outside.values() if root == output or is_near(root))
        return {root: Path(os.path.relpath(root, output)).as_posix() for root in roots}
