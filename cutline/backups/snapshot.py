"""Finds the files that make up a workspace at one moment, while others go on writing to it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from cutline.archive.items import people_lock
from cutline.errors import CutlineError
from cutline.memory.derive import memory_lock
from cutline.storage.memories import MANIFEST, open_memory
from cutline.storage.workspace import Workspace

from .destination import COVERED, is_covered

_MOST_LISTINGS = 10


def covered_files(home: Workspace) -> list[str]:
    return sorted(path for top in COVERED for path in _files_at(home, top))


def _files_at(home: Workspace, path: str) -> Iterator[str]:
    try:
        entries = [*os.scandir(home.root / path)]
    except NotADirectoryError:
        yield path
        return
    except FileNotFoundError:
        return
    for entry in entries:
        if is_covered(inner := f"{path}/{entry.name}"):
            if entry.is_file():
                yield inner
            elif entry.is_dir():
                yield from _files_at(home, inner)


@contextmanager
def snapshot(home: Workspace) -> Iterator[tuple[list[str], set[str]]]:
    """Yield its files, and the folders of memories that are being built or are not whole.

    Meanwhile merging is put off and memories hold still. Decisions wait only for the listing.
    """
    with ExitStack() as held:
        held.enter_context(home.lock("upkeep"))
        incomplete = set()
        for folder in home.memories.glob("[!.]*/"):
            if not _hold_if_whole(held, folder):
                incomplete.add(f"memories/{folder.name}")
        with people_lock(home):
            # Shards are now only added, so two equal listings show one moment.
            files = covered_files(home)
            for _ in range(_MOST_LISTINGS):
                before, files = files, covered_files(home)
                if files == before:
                    break
        yield files, incomplete


def _hold_if_whole(held: ExitStack, folder: Path) -> bool:
    with suppress(Timeout, CutlineError):
        if (folder / MANIFEST).exists():
            held.enter_context(memory_lock(open_memory(folder.name, folder)).acquire(timeout=0))
            memory = open_memory(folder.name, folder)
            return len(memory.shards.read(["key"])) == memory.manifest.sentences
    return False
