"""Learns a memory: people's captions -> sentences without names -> shards -> FAISS indexes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..archive.accepted import accepted_captions
from ..archive.saved import find_archive
from ..captioners.registry import find_captioner
from ..encoders.spec import EncoderSpec
from ..errors import UsageError
from ..memory.derive import memory_lock
from ..memory.gather import stored_keys
from ..memory.learning import Lesson, drop_outdated, in_shards, lessons_of
from ..pipeline.archives import set_archive
from ..pipeline.choices import Choices, standing_settings
from ..progress import progress
from ..storage.memories import StoredMemory
from ..storage.workspace import Workspace
from ..tasks.memory import embed_lessons, index_memory
from .engine.runtime import flow
from .memory import as_stored, prepare_memory


@dataclass(frozen=True)
class Learned:
    name: str
    captions: int
    """How many there were to learn from."""
    sentences: int
    added: int
    dropped: int
    archive: str | None

    def __str__(self) -> str:
        use = f"Use it with --memory {self.name},starter."
        return (
            f"Memory {self.name} holds {self.sentences:,} sentences from {self.captions:,} "
            f"captions: {self.added:,} added, {self.dropped:,} dropped. "
            + (f"The archive {self.archive} uses it from its next run." if self.archive else use)
        )


def learn(
    name: str,
    archive: str | None = None,
    under: str | Path | None = None,
    workspace: str | Path | None = None,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> Learned:
    """Make the memory `name` hold the approved, edited and catalogue captions as they now are.

    With `archive`, learn from that saved archive's photos, and add the memory to its settings.
    """
    home = Workspace.open(workspace)
    standing = standing_settings(home, find_archive(home, archive) if archive else None)
    if archive and not find_captioner(standing.captioner).memory:
        raise UsageError(f"The archive {archive} has {standing.captioner}, which takes no memory.")
    settings = Choices(config=config, overrides=overrides).over(standing)
    accepted = accepted_captions(home, settings.encoder.name, archive, under)
    captions = [(one.sha256, one.caption, one.photo) for one in accepted]
    if not (lessons := lessons_of(captions, [one.title for one in accepted])):
        raise UsageError(
            "These captions hold only names, dates and numbers, which are not learned."
        )
    added, dropped = _learn(*prepare_memory(home, name, settings, learned=True), lessons)
    if archive and name not in standing.memory:
        set_archive(archive, workspace=home.root, memory=[name, *standing.memory])
    return Learned(name, len(accepted), len(lessons), added, dropped, archive)


@flow("learn")
def _learn(memory: StoredMemory, spec: EncoderSpec, lessons: Sequence[Lesson]) -> tuple[int, int]:
    """Embed the lessons that the memory lacks, drop those that are outdated, and index it."""
    with memory_lock(memory):
        (memory := as_stored(memory)).save_manifest()
        stored = stored_keys(memory)
        fresh = [lesson for lesson in lessons if lesson.key not in stored]
        with progress("Embedding sentences", len(fresh)) as advance:
            for shard in in_shards(fresh):
                advance(embed_lessons(memory, shard, spec))
        dropped = drop_outdated(memory, lessons)
        index_memory(memory, ())
    return len(fresh), dropped
