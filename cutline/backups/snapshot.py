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
    def below(path: str) -> Iterator[str]:
        try:
            entries = [*os.scandir(home.root / path)]
        except NotADirectoryError:
            yield path
        except FileNotFoundError:
            return
        else:
            for entry in entries:
                if is_covered(inner := f"{path}/{entry.name}"):
                    yield from (
                        [inner] if entry.is_file() else below(inner) if entry.is_dir() else ()
                    )

    return sorted(path for top in COVERED for path in below(top))


@contextmanager
def snapshot(home: Workspace) -> Iterator[tuple[list[str], set[str]]]:
    """Yield its files, and the folders of memories that are being built or are not whole.

    Meanwhile merging is put off and memories hold still. Decisions wait only for the listing.
    """
    with ExitStack() as held:
        held.enter_context(home.lock("upkeep"))
        unready = set()
        for folder in home.memories.glob("[!.]*/"):
            if not _hold_if_whole(held, folder):
                unready.add(f"memories/{folder.name}")
        with people_lock(home):
            # Shards are now only added, so two equal listings show one moment.
            files = covered_files(home)
            for _ in range(_MOST_LISTINGS):
                if files == (files := covered_files(home)):
                    break
        yield files, unready


def _hold_if_whole(held: ExitStack, folder: Path) -> bool:
    with suppress(Timeout, CutlineError):
        if (folder / MANIFEST).exists():
            held.enter_context(memory_lock(open_memory(folder.name, folder)).acquire(timeout=0))
            memory = open_memory(folder.name, folder)
            return len(memory.shards.read(["key"])) == memory.manifest.sentences
    return False
