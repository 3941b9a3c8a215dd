"""Sends a value to another machine, with every file and folder that it holds the `Path` of.

Each node gets one copy, in a temporary folder that its workers share. Cutline's own files and
hub models are not sent: the node has the former, and downloads the latter.
"""

import io
import os
import pickle
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
from filelock import FileLock

import cutline
from cutline.captioners.plan import Plan
from cutline.errors import CutlineError
from cutline.keywords.store import folder_of
from cutline.language.blocking import SHIPPED
from cutline.memory.derive import index_folder, open_searchable
from cutline.models.hub import COPIES, PINNED, ModelFiles, locate
from cutline.models.spec import EncoderSpec
from cutline.storage.memories import StoredMemory
from cutline.storage.models import own_parser
from cutline.storage.workspace import Workspace

from .remote import Exchange

Place = tuple[str, ...]
"""How a worker finds a path: `package` or `sent` and a relative one, or `hub`, name and commit."""

_PACKAGE = Path(cutline.__file__).parent
_PREFIX = "cutline-inputs-"
_CHUNK_BYTES = 16 << 20


class Sender:
    def __init__(self, make: Callable[[], Any], home: Workspace | None, linked: bool) -> None:
        """A worker keeps what `make` returns there. If `linked`, it is on this machine."""
        pickler = _Pickler(buffer := io.BytesIO(), home)
        pickler.dump(make)
        self._files = {name: (path, _stamp(path)) for name, path in pickler.files.items()}
        self._contents = _Contents(buffer.getvalue(), pickler.models, pickler.variables)
        self._token, self._linked = uuid.uuid4().hex, linked

    def send(self) -> Exchange[None]:
        """Its calls are for a `Receiver`."""
        yield partial(Receiver.open, token=self._token, release=version("cutline"))
        if (yield Receiver.claim):
            for name, (path, stamp) in self._files.items():
                if self._linked:
                    yield partial(Receiver.link, name=name, original=path)
                else:
                    for data in _chunks(path, stamp):
                        yield partial(Receiver.append, name=name, data=data)
        yield partial(Receiver.unpack, contents=self._contents)


@dataclass(frozen=True)
class _Contents:
    pickled: bytes = field(repr=False)
    models: dict[str, Place]
    """By the name that the settings give it."""
    variables: dict[str, str] = field(repr=False)
    """A served model's key, which is read from the environment."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO, home: Workspace | None) -> None:
        super().__init__(buffer)
        self.files: dict[str, Path] = {}
        self.models: dict[str, Place] = {}
        self.variables: dict[str, str] = {}
        self._root = home.root if home else None
        self._places: dict[Path, Place | None] = {}
        if home:  # Of the workspace, models read these by name. The rest stays here.
            self._add_files(home.root / SHIPPED.name)
            self._add_files(folder_of(home) / "vectors")
            self._places[home.root] = ("sent", "workspace")

    def persistent_id(self, value: object) -> Place | None:
        """Pickle calls this for every object, before those that it holds."""
        if isinstance(value, Path):
            return self._place(value)
        if isinstance(value, ModelFiles | EncoderSpec):
            self._add_model(value.name, value.folder)
        elif isinstance(value, Plan):
            self._add_plan(value)
        elif isinstance(value, StoredMemory):
            self._add_index(value)
        return None

    def _add_plan(self, plan: Plan) -> None:
        settings = plan.settings
        if "parser" in plan.ingredients:
            sentences, parser = settings.encoder.sentences, settings.concepts.parser
            self._add_model(sentences, locate(sentences).folder)
            self._add_model(parser, own_parser(parser) or locate(parser).folder)
        if settings.api.url and (key := os.environ.get(settings.api.key_variable)):
            self.variables[settings.api.key_variable] = key

    def _add_index(self, memory: StoredMemory) -> None:
        """A memory is searched without its shards."""
        if memory.folder not in self._places and not memory.folder.is_relative_to(_PACKAGE):
            open_searchable(memory)  # It derives an index that is missing or damaged.
            self._places[memory.folder] = self._add_files(memory.folder, only=index_folder(memory))

    def _add_model(self, name: str, folder: Path) -> None:
        if place := self._place(folder):
            self.models[name] = place

    def _place(self, path: Path) -> Place | None:
        if path not in self._places:
            self._places[path] = self._find(path.expanduser().absolute())
        return self._places[path]

    def _find(self, path: Path) -> Place | None:
        if path.is_relative_to(_PACKAGE):
            return "package", path.relative_to(_PACKAGE).as_posix()
        if path.match("models--*/snapshots/*"):
            name = path.parents[1].name.removeprefix("models--").replace("--", "/")
            return "hub", name, path.name
        if self._root and self._root.is_relative_to(path.resolve()):
            return None  # It would take the whole workspace along, with its secrets.
        is_in_workspace = self._root and path.is_relative_to(self._root)
        return self._add_files(path) if is_in_workspace or path.exists() else None

    def _add_files(self, path: Path, only: Path | None = None) -> Place:
        there = Path(str(len(self._places)), path.name)
        if self._root and path.is_relative_to(self._root):
            there = "workspace" / path.relative_to(self._root)
        for file in _visible_files(only or path):
            self.files[(there / file.relative_to(path)).as_posix()] = file
        return "sent", there.as_posix()


def _visible_files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for inner in path.glob("[!.]*"):
            yield from _visible_files(inner)
    elif path.is_file():
        yield path


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def _chunks(path: Path, stamp: tuple[int, int] | None) -> Iterator[bytes]:
    """A node that joins late must get what the recipe was worked out from."""
    with suppress(FileNotFoundError), path.open("rb") as stream:
        yield stream.read(_CHUNK_BYTES)  # An empty file is sent too.
        yield from iter(partial(stream.read, _CHUNK_BYTES), b"")
    if _stamp(path) != stamp:
        raise CutlineError(
            f"{path} changed during the run, and a new worker needs it.\n"
            "Run this again: what was finished is kept."
        )


class Receiver:
    """A worker's end of a transfer. Of a node's workers, the first to claim it gets the files."""

    value: Any = None

    def open(self, token: str, release: str) -> None:
        if (own := version("cutline")) != release:
            raise CutlineError(f"A worker has Cutline {own}. Install {release} on every node.")
        self._folder = Path(tempfile.gettempdir(), f"{_PREFIX}{token}")
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._files, self._complete = self._folder / "files", self._folder / "complete"
        self._receiving = FileLock(self._folder / "receiving", thread_local=False)
        self._in_use = FileLock(self._folder / f"{uuid.uuid4().hex}.user", thread_local=False)
        self._in_use.acquire()
        for other in self._folder.parent.glob(f"{_PREFIX}*"):
            _remove_if_abandoned(other)

    def claim(self) -> bool:
        """Wait for any worker that is receiving the files, and say whether they are still due."""
        self._receiving.acquire()
        if not self._complete.exists():
            shutil.rmtree(self._files, ignore_errors=True)
        return not self._complete.exists()

    def append(self, name: str, data: bytes) -> None:
        try:
            with self._target(name).open("ab") as stream:
                stream.write(data)
        except OSError as error:
            raise CutlineError(
                f"A worker cannot keep the run's models in {self._folder.parent} "
                f"({error.strerror}). Free some space there, or start Ray with another $TMPDIR."
            ) from None

    def link(self, name: str, original: Path) -> None:
        self._target(name).symlink_to(original)

    def unpack(self, contents: _Contents) -> None:
        self._complete.touch()
        self._receiving.release()
        for variable, secret in contents.variables.items():
            os.environ.setdefault(variable, secret)
        for name, place in contents.models.items():
            folder = self._path(place)
            if place[:2] != ("hub", name):
                COPIES[name] = folder
        self.value = _Unpickler(contents.pickled, self._path).load()()

    def close(self) -> None:
        """The run is over, for all of this node's workers."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _target(self, name: str) -> Path:
        (path := self._files / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def _path(self, place: Place) -> Path:
        if place[0] == "hub":
            _, name, commit = place
            PINNED[name] = commit
            return locate(name).folder
        return (_PACKAGE if place[0] == "package" else self._files) / place[1]


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, path_of: Callable[[Place], Path]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._path_of = path_of

    def persistent_load(self, place: Place) -> Path:
        return self._path_of(place)


def _remove_if_abandoned(folder: Path) -> None:
    """A run that was killed leaves its folder, with locks that nobody holds."""
    with suppress(OSError):  # A lock is held, or the folder is another user's.
        users = list(folder.glob("*.user"))
        for user in users:
            with FileLock(user, timeout=0):
                pass
        if users:
            shutil.rmtree(folder)
